//! Ends a whole tree: SIGTERM first, and after the grace SIGKILL, until nothing is left. As the
//! subreaper, the supervisor is still the ancestor of whatever has daemonised.
//!
//! Each process gets one SIGTERM, since many take a second as an order to quit at once. So the
//! supervisors inside the tree are told that this one is ending theirs, and send none.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use execgate_gate::decide::Event;
use execgate_gate::proc::process::{self, Snapshot};
use execgate_gate::proc::view::execgate_file;
use execgate_gate::sys::signal;
use execgate_gate::sys::trace::Harmless;
use nix::unistd::{Pid, getpgrp};

use super::supervisor::Supervisor;
use crate::store::jobs::{self, GRACE, JobStatus, MAX_GRACE};

/// Inner supervisors get this much longer, to record how their own trees ended.
const INNER_GRACE: Duration = Duration::from_secs(2);
/// How often the grace looks for orphans that have not been asked to end.
const GRACE_ROUND: Duration = Duration::from_millis(200);
const ROUND: Duration = Duration::from_millis(20);
/// A process that survives SIGKILL for this long is stuck in the kernel or not ours to kill.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Ending {
    pub status: JobStatus,
    pub next_round: Instant,
    /// The signal that asks a process to end. None if an enclosing supervisor sends it.
    request: Option<i32>,
    /// Ids and start times.
    asked: HashSet<(Pid, u64)>,
    forced_from: Instant,
}

impl Ending {
    fn ask(&mut self, process: &Snapshot) {
        if let Some(signal) = self.request
            && self.asked.insert((process.pid, process.started))
        {
            process.signal(signal);
            process.signal(libc::SIGCONT);
        }
    }
}

impl Supervisor {
    fn tree(&self) -> Vec<Snapshot> {
        process::descendants(&self.sink.callbacks)
    }

    /// Ends the tree with the usual grace, unless it is being ended.
    pub(super) fn end(&mut self, status: JobStatus, request: Option<i32>) {
        if self.ending.is_none() {
            self.end_within(GRACE, status, request);
        }
    }

    /// Of an ending that is under way, this can only shorten the grace.
    pub(super) fn end_within(&mut self, grace: Duration, status: JobStatus, request: Option<i32>) {
        let (now, grace) = (Instant::now(), grace.min(MAX_GRACE));
        let forced_from = now + grace;
        if let Some(ending) = &mut self.ending {
            ending.forced_from = ending.forced_from.min(forced_from);
            ending.next_round = ending.next_round.min(forced_from);
            return;
        }
        if self.progress.is_childless && status != JobStatus::Terminated {
            return;
        }
        if self.record.leftovers {
            self.progress.leftovers.count_afresh(&self.sink.callbacks);
        }
        let mut ending = Ending {
            status,
            next_round: forced_from.min(now + GRACE_ROUND),
            request,
            asked: HashSet::new(),
            forced_from,
        };
        let tree = self.tree();
        self.tell_inner_supervisors(&tree, grace);
        tree.iter().for_each(|process| ending.ask(process));
        self.ending = Some(ending);
        // A process that waits for an answer cannot take its signal.
        self.sink.follow_questions(true);
    }

    /// Ends the tree and the task's other jobs, once the task has retried too often.
    pub(super) fn follow_task(&mut self) {
        let is_known = (self.ending.as_ref()).is_some_and(|e| e.status == JobStatus::Terminated);
        let Some(line) = self.sink.ended.as_ref().filter(|_| !is_known).cloned() else {
            return;
        };
        let tree = self.tree();
        self.tell_inner_supervisors(&tree, GRACE);
        let handlers = self.kill_the_heedless(tree);
        if let Some(ending) = &mut self.ending {
            ending.status = JobStatus::Terminated;
        }
        self.end_within(GRACE, JobStatus::Terminated, Some(libc::SIGTERM));
        if let Some(gate) = self.enforcer.gate() {
            gate.tree.wind_down(handlers);
        }
        if let Some(task) = &self.record.task {
            jobs::terminate_task(&self.state_dir, task, &line);
        }
    }

    /// This comes before any process is signalled, so that they know why theirs end.
    fn tell_inner_supervisors(&mut self, tree: &[Snapshot], grace: Duration) {
        let inner = self.enforcer.inner_supervisors();
        let seconds = u32::try_from(grace.as_secs() + 1).unwrap_or(u32::MAX);
        for process in tree.iter().filter(|process| inner.contains(&process.pid)) {
            signal::send_with_value(process.pid, libc::SIGTERM, seconds)
                .or_log("telling an inner supervisor of the ending");
            if let (Some(line), Some(gate)) = (&self.sink.ended, self.enforcer.gate()) {
                gate.tree.tell(process.pid, &Event::TaskEnded(line.clone()));
            }
        }
    }

    /// A process that ignores SIGTERM would use the grace to go on working, unless one above it
    /// handles the signal and can shut it down. Returns those that handle it.
    fn kill_the_heedless(&self, tree: Vec<Snapshot>) -> Vec<Snapshot> {
        const SIGTERM: u64 = 1 << (libc::SIGTERM - 1);
        let inner = self.enforcer.inner_supervisors();
        let (mut handlers, mut looked_after) = (Vec::new(), HashSet::new());
        for process in tree {
            // An execgate only passes the signal on.
            let status = process::status(process.pid)
                .filter(|_| execgate_file(process.pid).is_none() && !inner.contains(&process.pid));
            let Some(status) = status else { continue };
            // One that blocks it reads it from a descriptor, or waits for it.
            let handles = (status.sigcgt | status.sigblk) & SIGTERM != 0;
            handlers.extend(handles.then_some(process));
            if handles || looked_after.contains(&process.parent) {
                looked_after.insert(process.pid);
            } else if status.sigign & SIGTERM != 0 {
                process.signal(libc::SIGKILL);
            }
        }
        handlers
    }

    /// Sends a signal to each process of the tree, and does nothing more.
    pub(super) fn signal_tree(&mut self, signal: i32) {
        let tree = self.tree();
        // An inner supervisor is left to record what comes of it, and its caller would pass it on.
        let mut inner = self.enforcer.inner_supervisors();
        let supervisors = tree.iter().filter(|it| inner.contains(&it.pid));
        inner.extend(supervisors.map(|it| it.parent).collect::<Vec<_>>());
        let targets = tree.iter().filter(|it| !inner.contains(&it.pid));
        targets.for_each(|process| process.signal(signal));
        self.record.signals += 1;
        self.save();
    }

    /// Takes the ending a step on. Returns whether something has outlived every attempt to kill it.
    pub(super) fn follow_ending(&mut self, now: Instant) -> bool {
        let Some(ending) = self.ending.as_mut().filter(|it| it.next_round <= now) else {
            return false;
        };
        let Some(elapsed) = now.checked_duration_since(ending.forced_from) else {
            // What was forked while the others were asked has missed its signal.
            process::tree_tops(&self.sink.callbacks).for_each(|child| ending.ask(&child));
            ending.next_round = ending.forced_from.min(now + GRACE_ROUND);
            return false;
        };
        let is_stuck = elapsed >= PATIENCE;
        ending.next_round = now + if is_stuck { PATIENCE } else { ROUND };
        let mut spared = self.enforcer.inner_supervisors();
        spared.retain(|_| elapsed < INNER_GRACE);
        self.kill_tree(&spared);
        is_stuck
    }

    /// Kills what is there now.
    fn kill_tree(&self, spared: &[Pid]) {
        // A process that keeps forking and exiting is gone before a whole scan ends, so children
        // are killed as they are found, with their groups. Until they are reaped, no id is reused.
        let is_target = |p: &Snapshot| !spared.contains(&p.pid);
        for child in process::tree_tops(&self.sink.callbacks).filter(is_target) {
            signal::send(child.pid, libc::SIGKILL).or_log("killing a process");
            // Groups in the caller's session may hold strangers.
            let is_trees_own = child.group == child.pid || child.session != self.callers_session;
            // An inner `run` shares its group with its supervisor, which may be spared.
            if is_trees_own
                && child.group.as_raw() > 1
                && child.group != getpgrp()
                && spared.is_empty()
            {
                signal::send(Pid::from_raw(-child.group.as_raw()), libc::SIGKILL)
                    .or_log("killing a process group");
            }
        }
        (self.tree().into_iter().filter(is_target))
            .for_each(|process| process.signal(libc::SIGKILL));
    }
}
