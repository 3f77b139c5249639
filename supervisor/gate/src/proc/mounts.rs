//! Finds in our own mounts what a process in another mount namespace knows by another path.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use nix::sys::statfs::{self, FsType, fstatfs};
use nix::unistd::Pid;
use procfs::process::MountInfo;

use super::process;

const MAX_PARSED_TABLES: usize = 8;

/// One line of `mountinfo`.
struct Mount {
    /// As `major:minor`.
    device: String,
    /// The folder of the file system that is mounted.
    root: PathBuf,
    point: PathBuf,
}

/// A sandbox needs this at every file call, so a table is parsed again only when its text changes.
fn mounts(pid: Pid) -> Arc<[Mount]> {
    static PARSED: Mutex<BTreeMap<Vec<u8>, Arc<[Mount]>>> = Mutex::new(BTreeMap::new());
    let table = process::read(pid, "mountinfo").unwrap_or_default();
    let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
    if parsed.len() >= MAX_PARSED_TABLES {
        parsed.clear();
    }
    let parse_all = |table: &Vec<u8>| {
        table
            .split(|&byte| byte == b'\n')
            .filter_map(parse)
            .collect()
    };
    Arc::clone(parsed.entry(table).or_insert_with_key(parse_all))
}

fn parse(line: &[u8]) -> Option<Mount> {
    // `procfs` takes only UTF-8, which a path need not be. So each byte is passed as one character.
    let line: String = line.iter().copied().map(char::from).collect();
    let mount = MountInfo::from_line(&line).ok()?;
    let path = |field: &str| unescaped(&Vec::from_iter(field.chars().flat_map(u8::try_from)));
    Some(Mount {
        root: path(&mount.root),
        point: path(mount.mount_point.to_str()?),
        device: mount.majmin,
    })
}

/// The kernel writes a space, a tab, a newline and a backslash as `\ooo`.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

/// Whether `pid` has our root and our mounts. This can be read even of a non-dumpable process.
pub fn are_ours(pid: Pid) -> bool {
    let table = |pid| process::read(pid, "mountinfo").ok();
    table(pid).is_some_and(|theirs| Some(theirs) == table(Pid::this()))
}

/// The paths at which we may see what `pid` sees at `path`.
pub fn own_paths(pid: Pid, path: &Path) -> Vec<PathBuf> {
    let ours = mounts(Pid::this());
    let mut paths = Vec::new();
    for theirs in mounts(pid).iter() {
        let Ok(rest) = path.strip_prefix(&theirs.point) else {
            continue;
        };
        let on_device = theirs.root.join(rest);
        for own in ours.iter().filter(|own| own.device == theirs.device) {
            let below = on_device.strip_prefix(&own.root);
            paths.extend(below.map(|below| own.point.iter().chain(below).collect::<PathBuf>()));
        }
    }
    paths
}

/// Whether a file on `device` goes with a sandbox: no disk is behind it, and we have no mount of it.
pub fn is_volatile(file: impl AsFd, (major, minor): (u32, u32)) -> bool {
    // A devtmpfs reads as a tmpfs.
    const MQUEUE: FsType = FsType(0x1980_0202);
    const KINDS: [FsType; 5] = [
        statfs::TMPFS_MAGIC,
        statfs::PROC_SUPER_MAGIC,
        statfs::SYSFS_MAGIC,
        statfs::DEVPTS_SUPER_MAGIC,
        MQUEUE,
    ];
    let device = format!("{major}:{minor}");
    fstatfs(file).is_ok_and(|system| KINDS.contains(&system.filesystem_type()))
        && mounts(Pid::this()).iter().all(|own| own.device != device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_can_hold_any_byte() {
        let line = b"36 35 98:0 /from /a\\040b\\134\\012\xff\xa0 rw master:1 - ext3 /dev/root rw";
        let mount = parse(line).unwrap();
        assert_eq!(
            (mount.device.as_str(), &*mount.root),
            ("98:0", Path::new("/from"))
        );
        assert_eq!(mount.point.into_os_string().into_vec(), b"/a b\\\n\xff\xa0");
    }
}
