use std::fs;

use tempfile::TempDir;

use super::*;
use crate::files::{now, status_at};
use crate::model::{Content, Loss, Role, SECOND, paths};

/// What 55c36f5 stored when it ran `tests/e2e/release/steps.sh`.
const RECORDED: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../tests/e2e/release/55c36f5/undo/after/state/steps"
);

const HEADER: &str = r#"{"version":1,"started":0,"workspace":"/w","task":null,"command":"c","command_key":null,"rights":{"user":null,"writable":[]},"undoes":[],"is_redo":false}"#;

/// Written by hand from the documented format.
const RECORDS: [&[u8]; 11] = [
    // A folder is moved; then a file in it is removed, and another opened but not written.
    b"\x00\x04/w/d\x00\x00\x01\x02\x02\x02\x02\x05\xed\x83\x01\x00\x00\x02\x00\x00\x00",
    b"\x01\x04/w/d\x04/w/e\x00",
    b"\x02\x04/w/d\x01",
    b"\x00\x06/w/e/a\x01\x02\x01\x03\x02\x02\x02\x05\xa4\x83\x02\x00\x00\x01\x00\x01\x00",
    b"\x00\x06/w/e/b\x02\x03\x01\x04\x02\x02\x02\x05\xa4\x83\x02\x00\x00\x01\x00\x00\x01",
    b"\x05\x03why",
    b"\x07\x02",
    b"\x03\x06/w/e/a\x00\x00",
    b"\x03\x04/w/e\x01\x01\x02\x02\x02\x02\x05\xed\x83\x01\x00\x00\x02\x00\x00",
    b"\x03\x04/w/d\x00\x00",
    b"\x06\x00\x10\x00\x00\x00\x00\x00\x00",
];

/// The recorded steps, oldest first.
fn recorded() -> Vec<(PathBuf, Header)> {
    let entries = fs::read_dir(RECORDED).unwrap();
    let mut folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    folders.retain(|folder| folder.is_dir());
    folders.sort();
    let with_header = |folder: PathBuf| (folder.clone(), read(&folder).unwrap().0);
    folders.into_iter().map(with_header).collect()
}

/// The outcome of the first recorded step whose command has these words.
fn outcome_of(words: &str) -> Outcome {
    let has_words = |header: &Header| header.command.as_ref().is_some_and(|it| it.contains(words));
    let step = recorded().into_iter().find(|(_, header)| has_words(header));
    outcome(&step.expect(words).0).unwrap()
}

/// One line for each change: its kind, its paths from `top`, and where its old content is.
fn lines(changes: &[Change], top: impl AsRef<Path>) -> Vec<String> {
    let line = |change: &Change| {
        let paths = change.paths().map(|it| it.strip_prefix(&top).unwrap());
        let paths = Vec::from_iter(paths.map(|it| it.to_str().unwrap())).join(" > ");
        let content = match change.before.as_ref().map(|old| &old.content) {
            None | Some(Content::NotStored) => String::new(),
            Some(Content::Copy(_)) => ": Copy".to_owned(),
            Some(Content::Link(_)) => ": Link".to_owned(),
            Some(
                other @ (Content::Prefix | Content::Target(_) | Content::Lost(_) | Content::Wal(_)),
            ) => {
                format!(": {other:?}")
            }
        };
        format!("{:?} {paths}{content}", change.kind())
    };
    let mut lines: Vec<_> = changes.iter().map(line).collect();
    lines.sort();
    lines
}

#[track_caller]
fn expect_changes(words: &str, folder: &str, expected: &[&str]) {
    let top = Path::new("/scratch/work").join(folder);
    assert_eq!(lines(&outcome_of(words).changes, top), expected);
}

/// Stores a step with these records, all of one time.
fn store(top: &TempDir, time: Nanos, records: &[impl AsRef<[u8]>]) -> PathBuf {
    let mut journal = format!("{HEADER}\n").into_bytes();
    for value in records {
        let body = [&time.to_le_bytes(), value.as_ref()].concat();
        journal.extend(u32::try_from(body.len()).unwrap().to_le_bytes());
        journal.extend(crc32fast::hash(&body).to_le_bytes());
        journal.extend(body);
    }
    let folder = top.path().join("0000000001");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("journal"), journal).unwrap();
    folder
}

#[test]
fn deletions_and_writes_name_their_old_content() {
    let tree = [
        "Deleted trees",
        "Deleted trees/deep",
        "Deleted trees/deep/a name: Link",
        "Deleted trees/deep/er",
        "Deleted trees/deep/er/leaf: Link",
        "Deleted trees/deep/link: Target(\"../top\")",
        "Deleted trees/empty",
        "Deleted trees/fifo",
        "Deleted trees/top: Link",
    ];
    expect_changes("rm -r trees", "", &tree);
    let writes = [
        "Deleted gone: Copy",
        "Modified log: Prefix",
        "Modified over: Copy",
        "Modified sed: Link",
        "Modified short: Copy",
    ];
    expect_changes("echo over", "writes", &writes);
    let links = [
        "Deleted removed: Target(\"target\")",
        "Deleted twin: Copy",
        "Modified shared: Copy",
        "Modified turned: Target(\"target\")",
    ];
    expect_changes("ln -sf", "links", &links);
    expect_changes("chmod", "modes", &["Modified file", "Modified folder"]);
    let unkept = ["Deleted small: Link", "Modified large: Lost(TooLarge)"];
    expect_changes("echo lost", "unkept", &unkept);
}

#[test]
fn moves_are_followed_with_what_they_replace_and_what_replaces_them() {
    let files = [
        "Deleted under: Link",
        "Moved edited > new-edited: Copy",
        "Moved file > new-file",
        "Moved over > under",
    ];
    expect_changes("mv over under", "moves", &files);
    let backup = ["Created backed-up", "Moved backed-up > new-backup"];
    expect_changes("new-backup", "moves", &backup);
    let folder = [
        "Deleted folder/gone: Link",
        "Modified folder/edited > new-folder/edited: Copy",
        "Moved folder > new-folder",
    ];
    expect_changes("new-folder/edited", "moves", &folder);
    expect_changes("mkdir d", "moves", &["Created d", "Moved d > new-d"]);
    let remade = [
        "Deleted file: Link",
        "Deleted folder/g: Link",
        "Modified folder/f: Link",
    ];
    expect_changes("mkdir folder", "remade", &remade);
}

#[test]
fn gits_files_have_their_roles() {
    let changes = outcome_of("git reset").changes;
    for (name, role) in [
        ("repo/a", Role::Ordinary),
        (".git/index", Role::GitIndex(None, None)),
        (".git/refs/heads/main", Role::GitState),
        (".git/logs/HEAD", Role::GitHistory),
    ] {
        let change = changes.iter().find(|change| change.path.ends_with(name));
        assert_eq!(change.expect(name).role, role, "{name}");
    }
}

#[test]
fn every_recorded_step_has_its_actor_its_ticks_and_its_stored_files() {
    let mut others = Vec::new();
    for (folder, header) in recorded() {
        let (outcome, task) = (outcome(&folder).unwrap(), header.task.unwrap());
        let id: StepId = folder
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        assert_eq!(is_finished(&folder), task != "killed");
        assert_eq!(outcome.gaps.is_empty(), task != "killed");
        assert_eq!(outcome.took_back.is_some(), header.actor.takes_back());
        for change in &outcome.changes {
            assert!((id.0..id.0 + 6_000_000).contains(&change.at));
            let mut versions = change.before.iter().chain(&change.after);
            assert!(versions.all(|version| version.status.changed == 0));
            let name = change.before.as_ref().and_then(|old| old.stored_as());
            let is_back = is_undone(&folder) || change.path.ends_with("partly/back");
            assert!(is_back || name.is_none_or(|name| folder.join(name).exists()));
        }
        others.extend((header.actor != Actor::Command).then_some(header.actor));
    }
    let undo = Actor::Undo;
    assert_eq!(others, [Actor::Harness, undo, undo, undo]);
}

#[test]
fn an_undo_has_a_net_effect_and_lists_what_it_took_of_a_step_that_still_stands() {
    let mut undos = recorded();
    undos.retain(|(_, header)| header.actor == Actor::Undo);
    let [whole, partial] = [0, 1].map(|at| outcome(&undos[at].0).unwrap());
    let replaced = [
        "Deleted d",
        "Deleted d/f: Link",
        "Modified text: Link",
        "Modified tree",
        "Moved new-d > d",
    ];
    assert_eq!(lines(&whole.changes, "/scratch/work/undone"), replaced);
    assert_eq!(whole.took_back, Some(Vec::new()));

    let [(id, items)] = &partial.took_back.unwrap()[..] else {
        panic!("it took from one step");
    };
    let all = outcome(&Path::new(RECORDED).join(id.to_string())).unwrap();
    let taken = Vec::from_iter(items.iter().map(|&it| all.changes[it as usize].clone()));
    let taken = lines(&taken, "/scratch/work/partly");
    assert_eq!(taken, ["Deleted back: Link", "Moved d > new-d"]);
}

#[test]
fn the_documented_records_are_read() {
    let top = TempDir::new().unwrap();
    let folder = store(&top, 0, &RECORDS);
    let found = outcome(&folder).unwrap();
    let expected = ["Deleted d/a: Link", "Moved d > e"];
    assert_eq!(lines(&found.changes, "/w"), expected);
    assert_eq!((found.gaps, found.changes[0].at), (vec!["why".into()], 1));

    fs::write(folder.join("dropped"), "").unwrap();
    let deleted = &outcome(&folder).unwrap().changes[1];
    assert_eq!(deleted.before.as_ref().unwrap().loss(), Some(Loss::NoSpace));
}

#[test]
fn each_reason_for_a_loss_keeps_its_number() {
    use Loss::*;
    let top = TempDir::new().unwrap();
    let reasons = [
        TooLarge,
        OverBudget,
        NoSpace,
        Unreadable,
        StoreFailed,
        Missing,
        WrittenUnseen,
        Device,
        Vanished,
    ];
    for (number, reason) in (0..).zip(reasons) {
        let removal = [&RECORDS[3][..RECORDS[3].len() - 2], &[0, 4, number]].concat();
        let found = outcome(&store(&top, 0, &[&removal, RECORDS[7]])).unwrap();
        let old = found.changes[0].before.as_ref().unwrap();
        assert_eq!(old.loss(), Some(reason));
    }
}

/// A `Touch` of a real file, with the numbers of its intent and of what was saved.
fn touch(path: &Path, serial: u8, intent: u8, saved: u8) -> Vec<u8> {
    let it = status_at(CWD, path).unwrap().unwrap();
    let times = (it.born, it.modified, it.changed);
    let state = (it.number(), times, it.size, it.mode, [0_u8, 0, 1, 0]);
    let record = (
        0_u8,
        paths::bytes(path),
        serial,
        intent,
        state,
        false,
        saved,
    );
    postcard::to_stdvec(&record).unwrap()
}

#[test]
fn a_journal_that_breaks_off_is_completed_from_the_disk() {
    let top = TempDir::new().unwrap();
    let root = top.path().canonicalize().unwrap();
    let [text, d, e] = ["text", "d", "e"].map(|name| root.join(name));
    fs::write(&text, "old").unwrap();
    fs::create_dir(&d).unwrap();
    let announcement = (1_u8, paths::bytes(&d), paths::bytes(&e), false);
    let announcement = postcard::to_stdvec(&announcement).unwrap();
    let records = [touch(&text, 0, 3, 1), touch(&d, 1, 0, 0), announcement];
    // What may not have happened is listed too, so that each change keeps its position.
    let found = outcome(&store(&top, now(), &records)).unwrap();
    let expected = ["Modified d", "Modified text: Copy"];
    assert_eq!(lines(&found.changes, &root), expected);

    fs::write(&text, "the step's").unwrap();
    fs::rename(&d, &e).unwrap();
    fs::create_dir(&d).unwrap();
    fs::write(d.join("f"), "the step's").unwrap();
    let folder = store(&top, now(), &records);
    let found = outcome(&folder).unwrap();
    let expected = ["Created d", "Created d/f", expected[1], "Moved d > e"];
    assert_eq!(lines(&found.changes, &root), expected);
    assert_eq!(found.gaps, [BROKEN_OFF]);
    assert!(!is_finished(&folder));

    let is_as_left = |found: Outcome| {
        let left = found.changes[0].after.as_ref().unwrap().status;
        left.looks_like(&status_at(CWD, &text).unwrap().unwrap())
    };
    assert!(is_as_left(found));
    // Had the step broken off a minute ago, those writes would be someone else's.
    let found = outcome(&store(&top, now() - 60 * SECOND, &records)).unwrap();
    assert!(found.changes.iter().all(|it| it.path != d.join("f")));
    assert!(!is_as_left(found));
}

#[test]
fn damage_is_a_gap_or_an_error_and_never_a_panic() {
    let top = TempDir::new().unwrap();
    let journal = store(&top, 0, &RECORDS).join("journal");
    let whole = fs::read(&journal).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x80;
        for damaged in [&whole[..at], &flipped] {
            fs::write(&journal, damaged).unwrap();
            match outcome(journal.parent().unwrap()) {
                Ok(found) => assert!(found.gaps.contains(&BROKEN_OFF.to_owned())),
                Err(_) => assert!(at <= HEADER.len()),
            }
        }
    }
    // Records in any order and with any bytes, under sound checksums.
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let mut record = |_| {
            let mut record = RECORDS[random.usize(..RECORDS.len())].to_vec();
            let at = random.usize(..record.len() * 3);
            let byte = random.choice(*b"\x00\x01\x02\x03\xff/abde").unwrap();
            record.get_mut(at).into_iter().for_each(|old| *old = byte);
            record
        };
        let records = Vec::from_iter((0..12).map(&mut record));
        let found = outcome(&store(&top, random.i64(..), &records)).unwrap();
        let is_sound = |it: &Change| it.before.is_some() || it.after.is_some() && !it.is_move;
        assert!(found.changes.iter().all(is_sound));
    }
}
