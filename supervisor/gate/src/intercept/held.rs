//! Calls that are set aside while a worker or a person deals with them.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::unistd::Pid;

use super::callers::HeldCall;
use super::pipeline::CallStage;
use crate::decide::Responder;
use crate::signals::SignalAnswers;
use crate::sys::channel::PollChannel;

/// Each call gets a ticket. Whoever finishes the work sends the ticket back, from any thread, with
/// the stage that comes next.
pub struct HeldCalls {
    by_ticket: HashMap<u64, HeldCall>,
    last_ticket: u64,
    resumed: PollChannel<(u64, CallStage)>,
    /// Signals wait here while their command has a question open.
    pub signal_answers: SignalAnswers,
}

impl HeldCalls {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            by_ticket: HashMap::new(),
            last_ticket: 0,
            resumed: PollChannel::new()?,
            signal_answers: SignalAnswers::default(),
        })
    }

    /// Sets `call` aside until the responder is used or dropped. `next` says what follows then.
    pub fn hold<T>(
        &mut self,
        call: HeldCall,
        next: impl FnOnce(Option<T>) -> CallStage + Send + 'static,
    ) -> Responder<T> {
        self.last_ticket += 1;
        let (ticket, resumed) = (self.last_ticket, self.resumed.sender());
        self.by_ticket.insert(ticket, call);
        Responder::new(move |answer| resumed.send((ticket, next(answer))))
    }

    pub fn has(&self, thread: Pid) -> bool {
        self.by_ticket.values().any(|call| call.thread == thread)
    }

    pub fn count(&self) -> usize {
        self.by_ticket.len()
    }

    /// The calls that can go on now.
    pub fn take_resumed(&mut self) -> Vec<(HeldCall, CallStage)> {
        let resumed = self.resumed.take_all().into_iter();
        resumed
            .filter_map(|(ticket, stage)| Some((self.by_ticket.remove(&ticket)?, stage)))
            .collect()
    }

    /// Drops the calls of a thread that has ended or exec'd. Their answers will be ignored.
    pub fn forget(&mut self, thread: Pid) {
        self.by_ticket.retain(|_, call| call.thread != thread);
    }
}

impl AsFd for HeldCalls {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.resumed.as_fd()
    }
}
