//! Lays a recorded workspace and its step store into a scratch, as if the release had run there.
//!
//! git keeps only the files' contents, so `record.py` lists their modes, times and inodes. Modes and
//! times can be set. Paths, inodes and owners cannot, so the journals are given the scratch's own.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use execgate_tests::Scratch;
use serde_json::Value;

use super::{RECORDED_ROOT, WITH_JOURNAL_1, json_lines, moved_into};

/// A file of the recording.
pub struct Entry {
    /// From the scratch's root.
    pub path: String,
    /// With the file's type.
    pub mode: u32,
    /// Nanoseconds since 1970.
    pub modified: u64,
    pub target: Option<String>,
    /// Only a regular file has one.
    pub content: Option<&'static [u8]>,
    identity: Identity,
}

/// An inode's number and its time of birth.
type Identity = (u64, u64);

/// The files from `before` or `after` the recorded steps, parents first.
pub fn entries(when: &str) -> Vec<Entry> {
    let entry = |line: &Value| {
        let number = |field: &str| line[field].as_u64().expect(field);
        let path = line["path"].as_str().expect("a path");
        let saved = format!("undo/{when}/{}", path.replace(".git", "dot-git"));
        let saved = WITH_JOURNAL_1.files.get_file(saved);
        Entry {
            path: path.to_owned(),
            mode: number("mode").try_into().expect("a mode"),
            modified: number("modified"),
            target: line["target"].as_str().map(str::to_owned),
            content: saved.map(include_dir::File::contents),
            identity: (number("inode"), number("born")),
        }
    };
    let list = WITH_JOURNAL_1.text(&format!("undo/{when}.jsonl"));
    json_lines(list).iter().map(entry).collect()
}

/// A scratch that is as the recorded steps left theirs, in which nothing has expired.
pub fn upgraded() -> Scratch {
    let (s, entries) = (Scratch::new(), entries("after"));
    s.policy("version = 1\n[undo]\nkeep_days = 36500\n");
    let mut made = HashMap::new();
    for entry in &entries {
        let path = s.root().join(&entry.path);
        match made.get(&entry.identity) {
            Some(other_name) => fs::hard_link(other_name, &path).expect("a hard link"),
            None => make(&s, entry, &path),
        }
        made.insert(entry.identity, path);
    }
    let identities = made.iter().map(|(&then, path)| (then, identity_of(path)));
    let translator = Translator {
        s: &s,
        identities: identities.collect(),
    };
    for entry in entries.iter().rev() {
        let path = s.root().join(&entry.path);
        if let Some(journal) = entry.content.filter(|_| path.ends_with("journal")) {
            s.write(&path, translator.journal(journal));
        }
        set_time_and_mode(&s, entry, &path);
    }
    s
}

fn make(s: &Scratch, entry: &Entry, path: &Path) {
    let is_json = entry.path.ends_with(".json") || entry.path.ends_with(".jsonl");
    match (entry.content, &entry.target) {
        (Some(json), _) if is_json => {
            let text = moved_into(s, str::from_utf8(json).expect("text"));
            // An approval lasts a day at most. This adds 900 years.
            s.write(path, text.replace(r#""expires":"20"#, r#""expires":"29"#));
        }
        (Some(content), _) => drop(s.write(path, content)),
        (None, Some(target)) => symlink(target, path).expect("a symlink"),
        (None, None) => {
            assert_eq!(entry.mode & libc::S_IFMT, libc::S_IFDIR, "{path:?}");
            s.mkdir(path);
        }
    }
}

fn set_time_and_mode(s: &Scratch, entry: &Entry, path: &Path) {
    let time = Duration::from_nanos(entry.modified);
    if entry.target.is_some() {
        let date = format!("--date=@{}.{:09}", time.as_secs(), time.subsec_nanos());
        let touch = s.command("touch").args(["--no-dereference", &date]);
        touch.arg(path).output().expect_code(0);
    } else {
        let file = File::open(path).expect("open");
        file.set_modified(UNIX_EPOCH + time).expect("a time");
        let mode = Permissions::from_mode(entry.mode);
        file.set_permissions(mode).expect("a mode");
    }
}

fn identity_of(path: &Path) -> Identity {
    let status = fs::symlink_metadata(path).expect("a status");
    let born = status.created().unwrap_or(UNIX_EPOCH);
    let born = born.duration_since(UNIX_EPOCH).expect("a time").as_nanos();
    (status.ino(), born.try_into().expect("a time"))
}

/// Rewrites version 1 journals for a scratch. It shares no code with the reader under test.
struct Translator<'a> {
    s: &'a Scratch,
    /// For each recorded file that still existed, the one that was made for it.
    identities: HashMap<Identity, Identity>,
}

impl Translator<'_> {
    fn journal(&self, recorded: &[u8]) -> Vec<u8> {
        let line_end = recorded.iter().position(|&byte| byte == b'\n');
        let (header, mut rest) = recorded.split_at(line_end.expect("a header") + 1);
        let mut journal = moved_into(self.s, str::from_utf8(header).expect("text")).into_bytes();
        while let Some((length, framed)) = rest.split_first_chunk() {
            let body;
            (body, rest) = framed[4..].split_at(u32::from_le_bytes(*length) as usize);
            let body = self.record(body);
            journal.extend(u32::try_from(body.len()).expect("a length").to_le_bytes());
            journal.extend(crc32(&body).to_le_bytes());
            journal.extend(body);
        }
        journal
    }

    /// A body is a time, the record's kind and its fields. Paths and states always come first.
    fn record(&self, body: &[u8]) -> Vec<u8> {
        const TOUCH: u8 = 0;
        const MOVE: u8 = 1;
        const AFTER: u8 = 3;
        const RESTORED: u8 = 4;
        let (kind, mut out, mut rest) = (body[8], body[..9].to_vec(), &body[9..]);
        if kind <= RESTORED {
            self.path(&mut rest, &mut out);
        }
        let mut copy_number = || {
            let number = take_number(&mut rest);
            put_number(&mut out, number);
            number
        };
        match kind {
            TOUCH => {
                let (_serial, _intent) = (copy_number(), copy_number());
                self.state(&mut rest, &mut out);
            }
            AFTER if copy_number() == 1 => self.state(&mut rest, &mut out),
            MOVE => self.path(&mut rest, &mut out),
            _ => {}
        }
        [&out, rest].concat()
    }

    fn path(&self, rest: &mut &[u8], out: &mut Vec<u8>) {
        let length = take_number(rest).try_into().expect("a length");
        let path = rest.split_off(..length).expect("a path");
        let path = str::from_utf8(path).expect("text");
        assert!(path.starts_with(RECORDED_ROOT), "{path} is in no scratch");
        let path = moved_into(self.s, path);
        put_number(out, path.len() as u64);
        out.extend(path.as_bytes());
    }

    fn state(&self, rest: &mut &[u8], out: &mut Vec<u8>) {
        let mut fields = [(); 9].map(|()| take_number(rest));
        let [device, inode, born, .., user, group] = &mut fields;
        let root = fs::metadata(self.s.root()).expect("a status");
        (*device, *user, *group) = (root.dev(), root.uid().into(), root.gid().into());
        // A time has a sign, so it is stored doubled. A file that is gone must match none here.
        let gone = (*inode | 1 << 62, *born / 2);
        let now = self.identities.get(&(*inode, *born / 2)).unwrap_or(&gone);
        (*inode, *born) = (now.0, now.1 * 2);
        fields.iter().for_each(|&field| put_number(out, field));
    }
}

/// Numbers have seven bits to a byte, lowest first. The eighth bit says that more follow.
fn take_number(rest: &mut &[u8]) -> u64 {
    let last = rest.iter().position(|&byte| byte < 0x80).expect("a number");
    let bytes = rest.split_off(..=last).expect("a number").iter().rev();
    bytes.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
}

fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number.to_le_bytes()[0] | 0x80);
        number >>= 7;
    }
    out.push(number.to_le_bytes()[0]);
}

fn crc32(bytes: &[u8]) -> u32 {
    let shift = |sum: u32, _| (sum >> 1) ^ ((sum & 1) * 0xedb8_8320);
    let add = |sum, &byte: &u8| (0..8).fold(sum ^ u32::from(byte), shift);
    !bytes.iter().fold(!0, add)
}
