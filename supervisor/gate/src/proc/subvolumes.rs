//! The ioctls by which btrfs and bcachefs make and delete a subvolume, which looks like a folder.
//!
//! Other ioctls that change content, such as `FICLONE` and XFS's exchange of ranges, need a
//! descriptor that is open for writing, so the gate has seen their file already.

use std::fs::File;
use std::os::fd::RawFd;
use std::path::PathBuf;

use super::memory;
use crate::routes::subvolume::*;
use crate::sys::Syscall;

// This flag and the offsets below are from `linux/btrfs.h` and `bcachefs_ioctl.h`.
const BTRFS_SUBVOL_SPEC_BY_ID: u64 = 1 << 4;

/// A path is given with the caller's descriptor of the folder that it starts from.
pub enum SubvolumeCall {
    Create(RawFd, PathBuf),
    Delete(RawFd, PathBuf),
    /// A deletion of a subvolume that is named only by its id.
    DeleteById,
}

/// None where the kernel would fail the call too.
pub fn read(call: &Syscall, memory: &File) -> Option<SubvolumeCall> {
    use SubvolumeCall::{Create, Delete, DeleteById};
    let field = |offset| call.args[2].wrapping_add(offset);
    let word = |offset| memory::read_word(memory, field(offset));
    let btrfs = |name_offset| Some((call.int(0), memory::read_path(memory, field(name_offset))?));
    let bcachefs = || {
        let folder = u32::try_from(word(0)? >> 32).ok()?.cast_signed();
        Some((folder, memory::read_path(memory, word(16)?)?))
    };
    let (kind, (folder, path)): (fn(_, _) -> _, _) = match call.int(1) & REQUEST_BITS.cast_signed()
    {
        BTRFS_SNAP_CREATE | BTRFS_SUBVOL_CREATE => (Create, btrfs(8)?),
        BTRFS_SNAP_CREATE_V2 | BTRFS_SUBVOL_CREATE_V2 => (Create, btrfs(56)?),
        BTRFS_SNAP_DESTROY => (Delete, btrfs(8)?),
        BTRFS_SNAP_DESTROY_V2 if word(16)? & BTRFS_SUBVOL_SPEC_BY_ID != 0 => {
            return Some(DeleteById);
        }
        BTRFS_SNAP_DESTROY_V2 => (Delete, btrfs(56)?),
        BCACHEFS_CREATE | BCACHEFS_CREATE_V2 => (Create, bcachefs()?),
        BCACHEFS_DESTROY | BCACHEFS_DESTROY_V2 => (Delete, bcachefs()?),
        _ => return None,
    };
    Some(kind(folder, path))
}
