//! Finds in our own mounts what a process in another mount namespace knows by another path.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{self, FsType, fstatfs};
use nix::unistd::Pid;

use super::process;

/// One line of `mountinfo`.
struct Mount {
    device: Vec<u8>,
    /// The folder of the file system that is mounted.
    root: PathBuf,
    point: PathBuf,
}

fn mounts(pid: Pid) -> Vec<Mount> {
    let table = process::read(pid, "mountinfo").unwrap_or_default();
    let mount = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ').skip(2);
        Some(Mount {
            device: fields.next()?.to_vec(),
            root: unescaped(fields.next()?),
            point: unescaped(fields.next()?),
        })
    };
    let lines = table.split(|&byte| byte == b'\n');
    lines.filter_map(mount).collect()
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
    for theirs in mounts(pid) {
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
    let device = format!("{major}:{minor}").into_bytes();
    fstatfs(file).is_ok_and(|system| KINDS.contains(&system.filesystem_type()))
        && mounts(Pid::this()).iter().all(|own| own.device != device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_in_a_mount_point_are_read() {
        assert_eq!(unescaped(br"/a\040b\134\012"), Path::new("/a b\\\n"));
    }
}
