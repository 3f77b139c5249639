use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};

use execgate_gate::decide::{DecidedAt, ExecFacts, Origin};
use execgate_policy::AuditSettings;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tempfile::{TempDir, tempdir};

use super::*;

fn entry(argv: &[&str]) -> AuditEntry {
    let scope = EntryContext {
        task: None,
        policy: "hash".into(),
        workspace: "/project".into(),
    };
    let argv: Vec<_> = argv.iter().map(|word| word.to_string()).collect();
    AuditEntry::new(&scope, DecidedAt::Exec, &argv, &Origin::default())
}

fn writer(path: &Path, max_bytes: u64, keep: u32) -> AuditWriter {
    let settings = AuditSettings {
        max_bytes,
        keep,
        ..AuditSettings::default()
    };
    AuditWriter::new(path, &settings)
}

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let log = folder.path().join("audit.jsonl");
    (folder, log)
}

fn drain(reader: &mut AuditReader) -> Vec<String> {
    reader.refresh().unwrap();
    let entries = std::iter::from_fn(|| reader.next_entry().unwrap());
    entries.map(|entry| entry.argv[0].clone()).collect()
}

fn programs(log: &Path) -> Vec<String> {
    drain(&mut AuditReader::open(log).unwrap())
}

#[test]
fn concurrent_writers_lose_and_mix_nothing_across_rotations() {
    let (folder, log) = scratch();
    std::thread::scope(|scope| {
        for id in 0..8 {
            let mut writer = writer(&log, 200_000, 99);
            scope.spawn(move || {
                for n in 0..100 {
                    let mut entry = entry(&[&format!("{id}-{n}"), &"x".repeat(5000)]);
                    writer.append(&mut entry).unwrap();
                }
            });
        }
    });
    let mut logged = programs(&log);
    assert_eq!(logged.len(), 800);
    logged.sort();
    logged.dedup();
    assert_eq!(logged.len(), 800);
    for file in fs::read_dir(&folder).unwrap() {
        let metadata = file.unwrap().metadata().unwrap();
        assert!(metadata.len() <= 200_000 + 8 * 5400);
        assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn only_the_newest_files_are_kept() {
    for (keep, kept) in [(0, &["e"][..]), (2, &["c", "d", "e"])] {
        let (_folder, log) = scratch();
        let mut writer = writer(&log, 1, keep);
        for program in ["a", "b", "c", "d", "e"] {
            writer.append(&mut entry(&[program])).unwrap();
        }
        assert_eq!(programs(&log), kept);
    }
}

#[test]
fn a_reader_follows_through_several_rotations() {
    let (_folder, log) = scratch();
    let (mut reader, mut writer) = (AuditReader::open(&log).unwrap(), writer(&log, 1, 3));
    for batch in [&["a"][..], &["b", "c", "d"], &[], &["e", "f", "g", "h"]] {
        for program in batch {
            writer.append(&mut entry(&[program])).unwrap();
        }
        assert_eq!(drain(&mut reader), batch);
    }
}

#[test]
fn a_reader_waits_for_half_a_line_and_gets_past_damage() {
    let (_folder, log) = scratch();
    let line = entry(&["a"]).line(MAX_LINE).unwrap();
    let mut file = File::create(&log).unwrap();
    let mut reader = AuditReader::open(&log).unwrap();
    write!(file, "{}", &line[..30]).unwrap();
    assert_eq!(drain(&mut reader), [""; 0]);
    write!(file, "{}", &line[30..]).unwrap();
    assert_eq!(drain(&mut reader), ["a"]);
    let junk = "x".repeat(20 * MAX_LINE);
    write!(file, "{junk}\n{}{line}\u{feff}{}", &line[..30], line.trim()).unwrap();
    assert_eq!(drain(&mut reader), ["a", "a"]);
}

#[test]
fn a_deleted_log_is_made_again_but_a_planted_link_is_not_followed() {
    let (folder, log) = scratch();
    let mut writer = writer(&log, 1 << 20, 1);
    writer.append(&mut entry(&["a"])).unwrap();
    fs::remove_dir_all(&folder).unwrap();
    writer.append(&mut entry(&["b"])).unwrap();
    assert_eq!(programs(&log), ["b"]);

    fs::remove_file(&log).unwrap();
    let target = folder.path().join("target");
    symlink(&target, &log).unwrap();
    writer.append(&mut entry(&["c"])).unwrap_err();
    assert!(!target.exists());
}

#[test]
fn a_pipe_that_nobody_reads_loses_entries_and_says_so() {
    let (_folder, log) = scratch();
    mkfifo(&log, Mode::S_IRWXU).unwrap();
    let mut writer = writer(&log, 1, 1);
    writer.open().unwrap_err();

    let mut options = File::options();
    let mut pipe = (options.read(true).custom_flags(libc::O_NONBLOCK).open(&log)).unwrap();
    let big = entry(&["a", &"x".repeat(9000)]);
    let lost = (0..2000).filter(|_| writer.append(&mut big.clone()).is_err());
    let lost = lost.count();
    assert!(lost > 0);

    let mut text = Vec::new();
    let _ = pipe.read_to_end(&mut text);
    writer.append(&mut entry(&["b"])).unwrap();
    let _ = pipe.read_to_end(&mut text);
    let lines: Vec<_> = text.trim_ascii().split(|&byte| byte == b'\n').collect();
    assert!(lines.iter().all(|line| line.len() < libc::PIPE_BUF));
    let last: AuditEntry = serde_json::from_slice(lines[2000 - lost]).unwrap();
    assert_eq!(last.lost_before, lost as u64);
}

#[test]
fn an_entry_is_bounded_whatever_it_holds() {
    let huge = "\u{1}é".repeat(30_000);
    for argv in [vec!["rm", &huge], [vec!["rm"], vec![""; 50_000]].concat()] {
        let mut entry = entry(&argv);
        entry.cwd = Some(huge.clone());
        entry.exec = Some(ExecFacts {
            argv: Some(vec![huge.clone()]),
            ancestors: vec![Default::default(); 24],
            ..Default::default()
        });
        for limit in [MAX_LINE, libc::PIPE_BUF] {
            let line = entry.line(limit).unwrap();
            let read: AuditEntry = serde_json::from_str(&line).unwrap();
            assert!(line.len() <= limit && read.truncated && read.argv[0] == "rm");
        }
    }
}
