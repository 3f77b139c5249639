//! Loading a filter and answering its notifications.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::unistd::Pid;

use super::trace::Harmless;
use super::{Syscall, check, new_descriptor};

const SYNC_WAKE_UP: u64 = 1;
const FLAG_CONTINUE: u32 = 1;
/// `SECCOMP_IOCTL_NOTIF_ID_VALID` as it was before Linux 5.9 corrected its direction bits. Every
/// kernel takes this number.
const FIRST_ID_VALID: libc::Ioctl = libc::_IOR::<u64>(b'!' as u32, 2);

fn install(program: &[libc::sock_filter], flags: libc::c_ulong) -> libc::c_long {
    let program = libc::sock_fprog {
        len: u16::try_from(program.len()).unwrap_or(0),
        filter: program.as_ptr().cast_mut(),
    };
    // SAFETY: the kernel only reads `program`, whose length is that of the slice.
    let with = |flags: libc::c_ulong| unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    };
    // Without SPEC_ALLOW, older kernels slow every filtered process with a speculation barrier.
    // gVisor rejects the flag.
    match with(flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW) {
        -1 if Errno::last() == Errno::EINVAL => with(flags),
        result => result,
    }
}

/// Loads a filter that needs no listener.
pub fn load(program: &[libc::sock_filter]) -> io::Result<()> {
    check(install(program, 0)).map(drop)
}

/// Loads a filter and returns its listener. With `killable`, only a fatal signal interrupts a
/// call whose notification has been received; kernels before 5.19 answer that with EINVAL.
pub fn load_with_listener(program: &[libc::sock_filter], killable: bool) -> io::Result<OwnedFd> {
    let mut flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    if killable {
        flags |= libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    }
    // SAFETY: with NEW_LISTENER the call returns a new descriptor.
    unsafe { new_descriptor(install(program, flags)) }
}

/// Sends one message, with a descriptor if there is one.
pub fn send_with_descriptor(socket: &OwnedFd, text: &[u8], fd: Option<OwnedFd>) -> io::Result<()> {
    let raw = fd.as_ref().map(|fd| [fd.as_raw_fd()]);
    let rights = raw.as_ref().map(|raw| ControlMessage::ScmRights(raw));
    let (parts, flags) = ([IoSlice::new(text)], MsgFlags::MSG_NOSIGNAL);
    sendmsg::<()>(socket.as_raw_fd(), &parts, rights.as_slice(), flags, None)?;
    Ok(())
}

/// Receives one message and the descriptor that came with it. At the end the message is empty.
pub fn receive_with_descriptor(socket: &OwnedFd) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
    let mut text = vec![0; 4096];
    let mut space = nix::cmsg_space!([i32; 1]);
    let mut parts = [IoSliceMut::new(&mut text)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut space), flags)?;
    let fd = message.cmsgs()?.find_map(|control| match control {
        // SAFETY: the kernel has just installed this descriptor for us.
        ControlMessageOwned::ScmRights(fds) => Some(unsafe { OwnedFd::from_raw_fd(*fds.first()?) }),
        _ => None,
    });
    let length = message.bytes;
    text.truncate(length);
    Ok((text, fd))
}

/// A system call that waits for the supervisor's answer.
#[derive(Clone, Copy, Debug)]
pub struct Notification {
    pub id: u64,
    pub thread: Pid,
    pub call: Syscall,
}

/// What becomes of a held system call.
#[derive(Clone, Copy, Debug)]
pub enum CallResult {
    Proceed,
    Return(i64),
    Fail(Errno),
}

pub struct Listener(OwnedFd);

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        // Hands the processor straight from caller to supervisor and back. Needs Linux 6.6.
        // SAFETY: this request takes its flags by value.
        let set = unsafe {
            libc::ioctl(
                fd.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        check(set).or_log("asking for synchronous wake-ups");
        Self(fd)
    }

    pub fn has_next(&self) -> bool {
        let mut asked = [PollFd::new(self.as_fd(), PollFlags::POLLIN)];
        poll(&mut asked, PollTimeout::ZERO).or_log("polling the listener");
        asked[0].revents() == Some(PollFlags::POLLIN)
    }

    /// Whether a notification comes within `millis`, and before one of `others` is readable.
    pub fn awaits_next(&self, millis: u8, [one, other]: [BorrowedFd; 2]) -> bool {
        let mut asked = [self.as_fd(), one, other].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut asked, millis) == Ok(1) && asked[0].revents() == Some(PollFlags::POLLIN)
    }

    /// Takes the notification that `poll` announced. Fails if its caller has gone meanwhile.
    pub fn receive(&self) -> io::Result<Notification> {
        let mut raw = MaybeUninit::<libc::seccomp_notif>::zeroed();
        let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
        // SAFETY: `raw` is the structure that the request names, and is valid when zeroed.
        let raw = unsafe {
            check(libc::ioctl(self.0.as_raw_fd(), request, raw.as_mut_ptr()))?;
            raw.assume_init()
        };
        Ok(Notification {
            id: raw.id,
            thread: Pid::from_raw(raw.pid.cast_signed()),
            call: Syscall {
                audit_arch: raw.data.arch,
                number: raw.data.nr,
                args: raw.data.args,
            },
        })
    }

    /// Whether the caller still waits, so that what was read under its pid was really its own.
    pub fn is_waiting(&self, id: u64) -> bool {
        // SAFETY: the request reads one `u64`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), FIRST_ID_VALID, &id) == 0 }
    }

    /// Lets the caller go on. One that has died or been interrupted needs no answer.
    pub fn answer(&self, id: u64, answer: CallResult) {
        let (val, error, flags) = match answer {
            CallResult::Proceed => (0, 0, FLAG_CONTINUE),
            CallResult::Return(value) => (value, 0, 0),
            CallResult::Fail(errno) => (0, -(errno as i32), 0),
        };
        let response = libc::seccomp_notif_resp {
            id,
            val,
            error,
            flags,
        };
        // SAFETY: `response` is the structure that the request names.
        let sent = unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &response,
            )
        };
        check(sent).or_log("answering a notification");
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
