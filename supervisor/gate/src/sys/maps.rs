//! Asking about a process's mappings without having the kernel print them all.

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use linux_raw_sys::general::{PROCFS_IOCTL_MAGIC, procmap_query, procmap_query_flags::*};

use super::check;

const QUERY: libc::Ioctl = libc::_IOWR::<procmap_query>(PROCFS_IOCTL_MAGIC as u32, 17);

/// Whether the process of this `/proc/PID/maps` may have a file mapped shared and writable. Only Linux
/// 6.11 and later can say no.
pub fn may_write_through_memory(maps: &File) -> bool {
    let wanted = PROCMAP_QUERY_COVERING_OR_NEXT_VMA as u64
        | PROCMAP_QUERY_FILE_BACKED_VMA as u64
        | PROCMAP_QUERY_VMA_WRITABLE as u64
        | PROCMAP_QUERY_VMA_SHARED as u64;
    // SAFETY: the struct is all integers, so valid when zeroed, and then names no buffer to fill.
    let found = unsafe {
        let mut query = MaybeUninit::<procmap_query>::zeroed().assume_init();
        (query.size, query.query_flags) = (size_of::<procmap_query>() as u64, wanted);
        libc::ioctl(maps.as_raw_fd(), QUERY, &raw mut query)
    };
    !check(found).is_err_and(|error| error.raw_os_error() == Some(libc::ENOENT))
}
