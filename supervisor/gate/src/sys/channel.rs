//! Messages between threads that wait in `poll`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use nix::sys::eventfd::{EfdFlags, EventFd};

use super::trace::Harmless;

/// A channel whose receiving end can be polled.
pub struct PollChannel<T> {
    receiver: Receiver<T>,
    own: PollSender<T>,
}

pub struct PollSender<T> {
    sender: Sender<T>,
    wake: Arc<EventFd>,
}

impl<T> PollChannel<T> {
    pub fn new() -> io::Result<Self> {
        let wake = Arc::new(EventFd::from_flags(
            EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK,
        )?);
        let (sender, receiver) = mpsc::channel();
        Ok(Self {
            receiver,
            own: PollSender { sender, wake },
        })
    }

    pub fn sender(&self) -> PollSender<T> {
        PollSender {
            sender: self.own.sender.clone(),
            wake: Arc::clone(&self.own.wake),
        }
    }

    pub fn take_all(&self) -> Vec<T> {
        self.own.wake.read().or_log("resetting a channel's wake-up");
        self.receiver.try_iter().collect()
    }
}

impl<T> AsFd for PollChannel<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.own.wake.as_fd()
    }
}

impl<T> PollSender<T> {
    pub fn send(&self, message: T) {
        if self.sender.send(message).is_ok() {
            self.wake.write(1).or_log("waking a channel's receiver");
        }
    }
}
