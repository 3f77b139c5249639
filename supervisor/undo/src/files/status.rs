//! A file's [`Status`], from the kernel.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::UNIX_EPOCH;

use rustix::fs::{AtFlags, Statx, StatxFlags, StatxTimestamp, makedev, statx};
use rustix::io::Errno;

use crate::model::{Nanos, SECOND, Status};

/// By the wall clock.
pub fn now() -> Nanos {
    let since = UNIX_EPOCH.elapsed().unwrap_or_default();
    Nanos::try_from(since.as_nanos()).unwrap_or(Nanos::MAX)
}

pub fn status_from(found: &Statx) -> Status {
    let nanos = |time: &StatxTimestamp| {
        let whole = time.tv_sec.saturating_mul(SECOND);
        whole.saturating_add(time.tv_nsec.into())
    };
    let has_birth = found.stx_mask & StatxFlags::BTIME.bits() != 0;
    Status {
        device: makedev(found.stx_dev_major, found.stx_dev_minor),
        inode: found.stx_ino,
        born: if has_birth {
            nanos(&found.stx_btime)
        } else {
            0
        },
        modified: nanos(&found.stx_mtime),
        changed: nanos(&found.stx_ctime),
        size: found.stx_size,
        mode: found.stx_mode.into(),
        user: found.stx_uid,
        group: found.stx_gid,
        links: found.stx_nlink,
    }
}

/// What is at `name`, which is not followed. None if nothing is.
pub fn status_at(folder: impl AsFd, name: &Path) -> io::Result<Option<Status>> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
    match statx(folder, name, flags, wanted) {
        Ok(found) => Ok(Some(status_from(&found))),
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn status_of(file: impl AsFd) -> io::Result<Status> {
    status_at(file, Path::new(""))?.ok_or_else(|| io::ErrorKind::NotFound.into())
}
