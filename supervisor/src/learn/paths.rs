//! From the path of a program that ran once to an entry that fits it next time too.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

/// File times come from a coarser clock than the log's.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// The fewest characters in what `mktemp` and its like add, in a hash, and in a counter or pid.
const MIN_RANDOM: usize = 6;
const MIN_HASH: usize = 8;
const MIN_COUNTER: usize = 3;

/// An allowlist entry with `*` for the parts of its path that change from run to run.
pub fn generalise(entry: &str, workspace: &Path, run_start: Timestamp) -> String {
    if !entry.contains('/') {
        return entry.to_owned();
    }
    let (mut real, mut pattern) = (workspace.to_owned(), PathBuf::new());
    for part in Path::new(entry) {
        let in_temp = is_temp_folder(&real) && real != workspace;
        real.push(part);
        let name = part.to_string_lossy();
        let is_new = is_made_since(&real, run_start);
        pattern.push(wildcard(&name, is_new, in_temp).unwrap_or(name.into()));
    }
    pattern.to_string_lossy().into_owned()
}

fn is_temp_folder(folder: &Path) -> bool {
    folder == std::env::temp_dir()
        || ["/tmp", "/var/tmp", "/dev/shm"]
            .map(Path::new)
            .contains(&folder)
}

/// Whether the run made `path`. One that is gone was surely temporary.
fn is_made_since(path: &Path, start: Timestamp) -> bool {
    let Ok(file) = path.symlink_metadata() else {
        return true;
    };
    let made = file.created().or_else(|_| file.modified());
    let made = made
        .ok()
        .and_then(|made| made.duration_since(SystemTime::UNIX_EPOCH).ok());
    made.is_some_and(|made| (made + CLOCK_TICK).as_nanos() >= start.as_nanosecond().unsigned_abs())
}

/// `name` with its generated end as `*`, if it has one.
fn wildcard(name: &str, is_new: bool, in_temp: bool) -> Option<String> {
    let is_extension = |end: &str| end.len() <= 3 && end.bytes().all(|b| b.is_ascii_lowercase());
    let stem = match name.rsplit_once('.') {
        Some((stem, end)) if is_extension(end) => stem,
        _ => name,
    };
    let tail = stem.rsplit(['-', '.']).next()?;
    let has = |test: fn(&u8) -> bool| tail.as_bytes().iter().any(test);
    let before_digits = tail.trim_end_matches(|c: char| c.is_ascii_digit()).len();

    let is_hash =
        tail.len() >= MIN_HASH && tail.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    let is_suffix = tail.len() < stem.len();
    let is_jumbled = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    let is_long = tail.len() >= MIN_RANDOM;
    let fixed = if is_hash {
        0
    } else if !is_new {
        return None;
    } else if tail.starts_with("tmp") && tail.len() >= "tmp".len() + MIN_RANDOM {
        "tmp".len()
    } else if is_suffix && is_long && (in_temp || is_jumbled) {
        0
    } else if tail.len() - before_digits >= MIN_COUNTER {
        before_digits
    } else if in_temp && is_long && is_jumbled {
        tail.floor_char_boundary(tail.len() - MIN_RANDOM)
    } else {
        return None;
    };
    let start = stem.len() - tail.len() + fixed;
    Some(format!("{}*{}", &name[..start], &name[stem.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_names_become_wildcards_and_others_stay() {
        for (file, expected) in [
            ("sha256", "sha256"),
            ("./conftest", "./conftest"),
            ("./.venv/bin/python3.11", "./.venv/bin/python3.11"),
            ("./run-integration.sh", "./run-integration.sh"),
            ("./deps/lib-0123456789abcdef", "./deps/lib-*"),
            ("./conf4711/x", "./conf*/x"),
            ("./t.aB3xYz/x", "./t.*/x"),
            ("/tmp/tmp.aB3xYzqqqq/x", "/tmp/tmp.*/x"),
            ("/tmp/tmpab_cdefg.sh", "/tmp/tmp*.sh"),
            ("/tmp/pip-env-abcdefgh/bin/x", "/tmp/pip-env-*/bin/x"),
            ("/tmp/go-build123456/b001/x", "/tmp/go-*/b*/x"),
            ("/tmp/ccAbCdEf", "/tmp/cc*"),
            ("/tmp/fixed/x", "/tmp/fixed/x"),
        ] {
            let found = generalise(file, "/app".as_ref(), Timestamp::UNIX_EPOCH);
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn a_folder_older_than_the_run_keeps_its_name() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("x");
        let found = generalise(file.to_str().unwrap(), "/app".as_ref(), Timestamp::MAX);
        assert_eq!(Path::new(&found), file);
    }
}
