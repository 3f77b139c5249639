use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use execgate_policy::UndoSettings;

use super::*;

fn writer(state: &Path, max_bytes: u64) -> HistoryWriter {
    let settings = UndoSettings {
        max_bytes: Some(max_bytes),
        ..UndoSettings::default()
    };
    HistoryWriter::new(state, None, Path::new("/w")).bounded_by(&settings)
}

fn add(writer: &HistoryWriter, key: usize, bytes: usize) {
    let (command, pid) = ("x".repeat(bytes), None);
    writer.add(
        Some(&key.to_string()),
        Happening::Start(CommandStart { command, pid }),
    );
}

fn read(state: &Path) -> (Vec<usize>, Vec<String>) {
    let (mut reader, mut keys) = (HistoryReader::open(state).unwrap(), Vec::new());
    let take = |record: HistoryRecord| keys.push(record.key.unwrap().parse().unwrap());
    reader.read(|_| true, take).unwrap();
    (keys, reader.faults().collect())
}

fn current(state: &Path) -> File {
    let path = folder(state).join(CURRENT);
    File::options().append(true).open(path).unwrap()
}

#[test]
fn past_the_size_the_oldest_records_go() {
    let state = tempfile::tempdir().unwrap();
    let writer = writer(state.path(), 1 << 20);
    (0..1000).for_each(|key| add(&writer, key, 4000));
    let files = fs::read_dir(folder(state.path())).unwrap();
    let bytes: u64 = files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!((800_000..(1 << 20) + 5000).contains(&bytes), "{bytes}");
    let (keys, _) = read(state.path());
    assert_eq!(keys, (keys[0]..1000).collect::<Vec<_>>());
}

#[test]
fn past_keep_days_records_go() {
    for (days, kept) in [(6, vec![0, 1]), (8, vec![1])] {
        let state = tempfile::tempdir().unwrap();
        let writer = writer(state.path(), u64::MAX);
        add(&writer, 0, 1);
        let then = SystemTime::now() - Duration::from_hours(24 * days);
        current(state.path()).set_modified(then).unwrap();
        add(&writer, 1, 1);
        assert_eq!(read(state.path()).0, kept);
    }
}

#[test]
fn writers_at_once_lose_nothing_across_files() {
    let state = tempfile::tempdir().unwrap();
    let writer = &writer(state.path(), 2 << 20);
    std::thread::scope(|scope| {
        for first in 0..4 {
            scope.spawn(move || {
                (first..400)
                    .step_by(4)
                    .for_each(|key| add(writer, key, 2000))
            });
        }
    });
    let (mut keys, faults) = read(state.path());
    keys.sort_unstable();
    assert_eq!((keys, faults), ((0..400).collect(), Vec::new()));
}

#[test]
fn torn_and_newer_lines_are_named_and_cost_no_other() {
    let state = tempfile::tempdir().unwrap();
    let writer = writer(state.path(), u64::MAX);
    add(&writer, 0, 1);
    let foreign = b"{\"version\":9,\"workspace\":\"/w\"}\n{\"version\":1,\"ti";
    current(state.path()).write_all(foreign).unwrap();
    add(&writer, 1, 1);
    let (keys, faults) = read(state.path());
    assert_eq!(keys, [0, 1]);
    assert!(faults[0].contains("cut short") && faults[1].contains("newer execgate"));
}
