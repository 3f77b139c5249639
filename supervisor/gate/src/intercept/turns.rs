//! Makes file calls that could get in each other's way take turns.
//!
//! A call is read before it happens. If `mv a b` overtook `: >b` between the two, the second call would
//! have been judged and kept as the making of a new file, and would then empty the old `a`. So where one
//! of two calls changes what the other's path means, the later waits until the earlier is over, and is
//! then read afresh. All other calls go on side by side.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::Gate;
use super::callers::HeldCall;
use super::claim::Claim;
use super::describe::CallSubject;
use super::pipeline::CallStage;
use crate::decide::{DescribedAction, Judgement, Sink};
use crate::proc::process::{self, RunTime};
use crate::routes::FileSyscall;
use crate::sys::Syscall;

/// Nobody tells us when a call is over. One that shows no sign of it is taken to be after this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// A thread that has had so much processor time is past its call.
const LONGEST_CALL: Duration = Duration::from_millis(1);
const FIRST_PRUNE: usize = 64;

/// A thread's newest file call.
struct Turn {
    thread: Pid,
    call: (FileSyscall, Syscall),
    claim: Claim,
    /// When it was let go. None while it waits for its turn.
    since: Option<Instant>,
    used: RunTime,
}

impl Turn {
    fn is_over(&self, is_held: &dyn Fn(Pid) -> bool) -> bool {
        let Some(since) = self.since.filter(|_| !is_held(self.thread)) else {
            return false;
        };
        let is_in_call = || process::is_in_call(self.thread, &self.call.1);
        since.elapsed() > PATIENCE
            || match process::state(self.thread) {
                Some(b'R') => self.used.exceeds(self.thread, LONGEST_CALL),
                Some(b'D') => is_in_call() == Some(false),
                // Few calls sleep like this, but those on FUSE do.
                Some(b'S') => is_in_call() != Some(true),
                Some(_) | None => true,
            }
    }
}

/// What is to become of a call that has just been read.
#[derive(PartialEq, Eq)]
pub enum Course {
    Go,
    /// A call that is over by now may have changed what was read.
    ReadAgain,
    Wait,
}

#[derive(Default)]
pub struct Turns {
    /// In the order in which the calls came.
    all: Vec<Turn>,
    next_prune: usize,
    pub waiting: Vec<(HeldCall, CallSubject)>,
    /// The paths of each call that a person has been asked about.
    asked: Vec<(Pid, Vec<PathBuf>)>,
}

impl Turns {
    /// `is_held` tells of a thread whose call has had its turn, and is yet to be answered.
    pub fn take(
        &mut self,
        thread: Pid,
        call: (FileSyscall, Syscall),
        claim: Claim,
        is_held: &dyn Fn(Pid) -> bool,
    ) -> Course {
        let (mut course, mut is_earlier) = (Course::Go, true);
        let prunes = self.all.len() > self.next_prune.max(FIRST_PRUNE);
        self.all.retain_mut(|other| {
            is_earlier &= other.thread != thread;
            let counts = other.thread != thread && (is_earlier || other.since.is_some());
            if !counts || !claim.meets(&other.claim) {
                return !(prunes && other.is_over(is_held));
            }
            let is_over = other.is_over(is_held);
            course = match course {
                Course::Go | Course::ReadAgain if is_over => Course::ReadAgain,
                _ => Course::Wait,
            };
            !is_over
        });
        if prunes {
            self.next_prune = 2 * self.all.len();
        }
        let since = (course == Course::Go).then(Instant::now);
        let turn = Turn {
            thread,
            call,
            claim,
            since,
            used: RunTime::default(),
        };
        match self.all.iter_mut().find(|own| own.thread == thread) {
            Some(own) => *own = turn,
            None => self.all.push(turn),
        }
        course
    }

    /// The thread's call is let go now. Keeping its file can have taken long.
    pub fn on_answer(&mut self, thread: Pid) {
        if let Some(own) = self.all.iter_mut().rfind(|own| own.thread == thread) {
            own.since = Some(Instant::now());
        }
    }

    /// Nobody is to wait for a person. Returns the call, which has to be read again after a yes.
    pub fn on_question(&mut self, thread: Pid) -> Option<CallSubject> {
        let Turn { call, claim, .. } =
            self.all.extract_if(.., |own| own.thread == thread).next()?;
        self.asked.push((thread, claim.found));
        Some(CallSubject::File(call.0, call.1))
    }

    /// Whether the thread's call has been read again after a yes, and still has the same paths.
    pub fn is_approved(&self, thread: Pid) -> bool {
        let mut own = self.all.iter().filter(|own| own.thread == thread);
        own.any(|own| {
            self.asked
                .iter()
                .any(|(asker, paths)| *asker == thread && *paths == own.claim.found)
        })
    }

    /// The thread has made another call, or has gone.
    pub fn leave(&mut self, thread: Pid) {
        self.all.retain(|turn| turn.thread != thread);
        self.waiting.retain(|(call, _)| call.thread != thread);
        self.asked.retain(|(asker, _)| *asker != thread);
    }
}

impl Gate {
    /// Whether what a helper has read of a file call still holds, and the call can go on.
    pub(super) fn has_turn(
        &mut self,
        call: HeldCall,
        subject: &CallSubject,
        judgement: &Judgement,
        written: Vec<PathBuf>,
    ) -> bool {
        let (&CallSubject::File(syscall, arguments), DescribedAction::File(change)) =
            (subject, &judgement.action)
        else {
            return false;
        };
        let (claim, is_held) = (Claim::new(Some(change), written), |other| {
            self.held.has(other)
        });
        !claim.is_indirect()
            && change.is_as_found()
            && self
                .turns
                .take(call.thread, (syscall, arguments), claim, &is_held)
                == Course::Go
    }

    /// Reads the calls again that wait for their turn.
    pub(super) fn retry_turns(&mut self, sink: &mut dyn Sink) {
        for (call, subject) in std::mem::take(&mut self.turns.waiting) {
            match self.callers.is_waiting(call) {
                true => self.advance(call, CallStage::Unshared(subject), sink),
                false => self.turns.leave(call.thread),
            }
        }
    }
}
