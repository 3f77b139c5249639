//! The exit status of a process that is not our child.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::{check, exit};

/// What a pidfd tells of a process that has exited.
pub enum ExitReport {
    /// As a shell would report it.
    Status(u8),
    /// Its parent has yet to wait for it. The pidfd then reads as hung up.
    NotReaped,
    /// Linux keeps the status only from 6.15 on.
    Unknown,
}

pub fn exit_report(pidfd: BorrowedFd) -> ExitReport {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the struct is all integers, so valid when zeroed, and the request holds its size.
    let (result, info) = unsafe {
        let mut info = MaybeUninit::<libc::pidfd_info>::zeroed().assume_init();
        info.mask = wanted;
        let result = libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info);
        (check(result), info)
    };
    match result {
        Err(_) => ExitReport::Unknown,
        Ok(_) if info.mask & wanted == 0 => ExitReport::NotReaped,
        Ok(_) => ExitReport::Status(exit::of_wait_status(info.exit_code)),
    }
}
