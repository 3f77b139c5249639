//! Makes file calls that could get in each other's way take turns.
//!
//! A call is read before it happens. If `mv a b` overtook `: >b` between the two, the second call would
//! have been judged and kept as the making of a new file, and would then empty the old `a`. So where one
//! of two calls changes what the other's path means, the later waits until the earlier is over, and is
//! then read afresh. All other calls go on side by side.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use execgate_policy::lies_in;
use nix::unistd::Pid;
use rustix::fs::FileType;

use super::callers::HeldCall;
use super::describe::CallSubject;
use crate::proc::file_call::FileCall;
use crate::proc::place::Place;
use crate::proc::process;

/// Nobody tells us when a call is over. One that shows no sign of it is taken to be after this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// A thread that has had so much processor time is past its call.
const LONGEST_CALL_NANOS: u64 = 1_000_000;
const FIRST_PRUNE: usize = 64;

/// What a call's outcome depends on, and what it changes for others.
pub struct Claim {
    /// For a call that found nothing to change, the paths as they were written.
    paths: Vec<PathBuf>,
    effect: Effect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// It is expected to fail, or to change no file.
    Nothing,
    OnFile,
    /// Its paths lose their file.
    Empties,
    /// An old file comes to one of its paths.
    Brings,
    /// The same for a folder or a symlink, and so for all paths below.
    BringsTree,
}

impl Claim {
    pub fn of(call: &FileCall) -> Self {
        let is_tree = |(place, with_contents): (&Place, bool)| {
            with_contents || place.file_type() == Some(FileType::Symlink)
        };
        let effect = match call {
            FileCall::Remove(_) => Effect::Empties,
            FileCall::Move { .. } | FileCall::Create { .. } if call.places().any(is_tree) => {
                Effect::BringsTree
            }
            FileCall::Move { .. }
            | FileCall::Create {
                link_to: Some(_), ..
            } => Effect::Brings,
            _ => Effect::OnFile,
        };
        let paths = call.places().map(|(place, _)| place.path.clone()).collect();
        Self { paths, effect }
    }

    pub fn in_vain(written: Vec<PathBuf>) -> Self {
        Self {
            paths: written,
            effect: Effect::Nothing,
        }
    }

    /// Whether this call can change what a path of `other` means.
    fn disturbs(&self, other: &Self) -> bool {
        let any = |meets: &dyn Fn(&Path, &Path) -> bool| {
            (self.paths.iter()).any(|own| other.paths.iter().any(|theirs| meets(own, theirs)))
        };
        match (self.effect, other.effect) {
            (Effect::Nothing | Effect::OnFile, _) | (Effect::Empties, Effect::Nothing) => false,
            (Effect::BringsTree, Effect::Nothing) => !other.paths.is_empty(),
            (Effect::Brings, Effect::Nothing) => {
                any(&|own, theirs| own.file_name() == theirs.file_name())
            }
            (Effect::BringsTree, _) => any(&|own, theirs| lies_in(theirs, own)),
            (Effect::Empties | Effect::Brings, _) => {
                any(&|own, theirs| own.as_os_str() == theirs.as_os_str())
            }
        }
    }
}

/// A thread's newest file call.
struct Turn {
    thread: Pid,
    number: i32,
    claim: Claim,
    /// When it was let go. None while it waits for its turn.
    since: Option<Instant>,
    /// The thread's processor time when we first looked.
    used: Option<u64>,
}

impl Turn {
    /// A thread that sleeps is past its call too, since one that waits for the disk is in another state.
    fn is_over(&mut self, is_held: &dyn Fn(Pid) -> bool) -> bool {
        let Some(since) = self.since else {
            return false;
        };
        if since.elapsed() > PATIENCE || is_held(self.thread) {
            return since.elapsed() > PATIENCE;
        }
        match process::state(self.thread) {
            // A parent that waits in `vfork` has this state too.
            Some(b'D') => process::current_call(self.thread).is_some_and(|now| now != self.number),
            Some(b'R') => process::processor_nanos(self.thread)
                .is_some_and(|now| now > *self.used.get_or_insert(now) + LONGEST_CALL_NANOS),
            Some(_) | None => true,
        }
    }
}

/// What is to become of a call that has just been read.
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
}

impl Turns {
    /// Takes in a thread's call, by its number. `is_held` tells of a thread whose call has had its turn, and is yet to be answered.
    pub fn take(
        &mut self,
        (thread, number): (Pid, i32),
        claim: Claim,
        is_held: &dyn Fn(Pid) -> bool,
    ) -> Course {
        if self.all.len() > self.next_prune.max(FIRST_PRUNE) {
            self.all.retain_mut(|turn| !turn.is_over(is_held));
            self.next_prune = 2 * self.all.len();
        }
        let (mut course, mut is_earlier) = (Course::Go, true);
        self.all.retain_mut(|other| {
            is_earlier &= other.thread != thread;
            let counts = other.thread != thread && (is_earlier || other.since.is_some());
            if !counts || !claim.disturbs(&other.claim) && !other.claim.disturbs(&claim) {
                return true;
            }
            let is_over = other.is_over(is_held);
            course = match course {
                Course::Go | Course::ReadAgain if is_over => Course::ReadAgain,
                _ => Course::Wait,
            };
            !is_over
        });
        let since = matches!(course, Course::Go).then(Instant::now);
        let turn = Turn {
            thread,
            number,
            claim,
            since,
            used: None,
        };
        match self.all.iter_mut().find(|own| own.thread == thread) {
            Some(own) => *own = turn,
            None => self.all.push(turn),
        }
        course
    }

    /// The thread has made another call, or has gone.
    pub fn leave(&mut self, thread: Pid) {
        self.all.retain(|turn| turn.thread != thread);
        self.waiting.retain(|(call, _)| call.thread != thread);
    }
}
