//! Shares the work with other threads while callers queue up, as under `make -j64`.
//!
//! A helper reads an exec or a file call and decides on it. What has an order stays with the gate's
//! own thread: keeping, reporting and answering. So does any call that is out of the ordinary, which
//! a helper just gives back. While nobody queues, handing a call over would only delay it.

use std::env;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use super::Gate;
use super::callers::HeldCall;
use super::describe::CallSubject;
use super::pipeline::{CallStage, FAILED};
use super::workers::Workers;
use crate::decide::{DescribedAction, Sink};
use crate::proc::files;
use crate::routes::FileSyscall;
use crate::sys::seccomp::Listener;

/// With this many helpers, which then get every call. It is for tests and for the benchmark.
const VARIABLE: &str = "EXECGATE_HELPERS";
const CORES_PER_HELPER: usize = 8;

pub struct Helpers {
    workers: Workers,
    takes_all: bool,
    /// Each call that is out takes descriptors along.
    most_held: usize,
}

impl Helpers {
    /// None on a machine whose cores one thread can serve.
    pub fn new() -> Option<Self> {
        let chosen = env::var(VARIABLE).ok().and_then(|it| it.parse().ok());
        let cores = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
        let is_ours = |&core: &usize| cores.is_set(core) == Ok(true);
        let cores = (0..CpuSet::count()).filter(is_ours).count();
        let count = chosen.unwrap_or(cores / CORES_PER_HELPER);
        (count > 0).then(|| Self {
            workers: Workers::new(count),
            takes_all: chosen.is_some(),
            most_held: (4 * count).min(files::cache_size(32)),
        })
    }
}

impl Gate {
    /// Gives `subject` back unless a helper takes it.
    pub(super) fn offer(
        &mut self,
        call: HeldCall,
        subject: CallSubject,
        sink: &dyn Sink,
    ) -> Option<CallSubject> {
        let has_queue = || self.callers.listener().is_some_and(Listener::has_next);
        let Some(helpers) = self
            .helpers
            .as_ref()
            .filter(|it| self.held.count() < it.most_held && (it.takes_all || has_queue()))
        else {
            return Some(subject);
        };
        let (thread, privileges) = (call.thread, self.callers.privileges);
        let mut decider = || {
            self.tree
                .decider(thread, privileges.foreign_ids(thread), sink)
        };
        let work: Box<dyn FnOnce() -> CallStage + Send> = match subject {
            CallSubject::Image { .. } => {
                let decider = decider();
                Box::new(move || match subject.read(thread, decider.ids) {
                    Ok(exec @ DescribedAction::Exec(_)) => {
                        let judgement = decider.decide_quickly(exec).map(Box::new);
                        judgement.map_or(CallStage::Unshared(subject), CallStage::Decided)
                    }
                    Ok(_) | Err(_) => CallStage::Unshared(subject),
                })
            }
            CallSubject::File(syscall, arguments)
                if syscall != FileSyscall::SetUpRing
                    && syscall.plain_read(&arguments).is_none()
                    && !self.file_callers.are_folders_moving() =>
            {
                let mut caller = self.file_callers.lend(thread, decider);
                Box::new(move || {
                    let judgement = caller.judge(syscall, &arguments);
                    CallStage::Helped(subject, caller, judgement)
                })
            }
            _ => return Some(subject),
        };
        let resume = self.held.hold(call, |next| next.unwrap_or(FAILED));
        helpers.workers.run(move || resume.send(work()));
        None
    }
}
