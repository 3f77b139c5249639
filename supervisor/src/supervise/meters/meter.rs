//! Measures one command by looking at its processes from time to time.

use std::time::{Duration, Instant};

use execgate_gate::proc::process;
use execgate_gate::proc::usage::ProcessUsage;
use execgate_gate::proc::view::execgate_file;
use execgate_gate::sys::exit;
use execgate_gate::sys::process::Exit;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

use super::oom_kills::{self, KillCounts};
use crate::store::history::Usage;

/// The pause between two looks is this part of the command's age, within the bounds below.
const PAUSES_PER_AGE: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A pause is at least this many times as long as the look before it, since callers wait for a look.
const PAUSE_PER_LOOK: u32 = 100;
/// No process fills the memory sooner, and most commands are over by then.
const FIRST_PAUSE: Duration = Duration::from_millis(15);
/// A smaller process is hardly the one that has used up the memory.
const SIZABLE_BYTES: u64 = 16 << 20;

pub struct Meter {
    /// The command is this process and its descendants. None means the supervisor's whole tree.
    pub first: Option<Pid>,
    pub usage: Usage,
    /// None once it has ended.
    pub next_look: Option<Instant>,
    started: Instant,
    /// Its processes, at the last look, and the kills for memory just before that.
    seen: Vec<ProcessUsage>,
    kills: KillCounts,
    /// The counter of its largest process's cgroup, which need not be ours.
    cgroup: Option<String>,
    /// Its processes that have gone at the same time as such a kill, if the last look found any.
    suspects: Vec<ProcessUsage>,
}

impl Meter {
    pub fn start(first: Option<Pid>) -> Self {
        let started = Instant::now();
        Self {
            first,
            usage: Usage::default(),
            next_look: Some(started + FIRST_PAUSE),
            started,
            seen: Vec::new(),
            kills: KillCounts::now(None),
            cgroup: None,
            suspects: Vec::new(),
        }
    }

    /// Whether an inner execgate runs the command, and so speaks for it.
    pub fn has_supervisor(&self) -> bool {
        self.seen.iter().any(|process| process.is_supervisor)
    }

    /// The first process or, where that only stands in for a masked shell, the shell.
    pub fn shell(&self) -> Option<Pid> {
        let first = self.first?;
        let is_ours = |pid: &Pid| execgate_file(*pid).is_some();
        let mut children = is_ours(&first)
            .then(|| process::children(first))
            .into_iter()
            .flatten();
        children
            .find(|child| !is_ours(&child.pid))
            .map(|child| child.pid)
            .or(self.first)
    }

    /// `callbacks` are the supervisor's children that are no part of its tree.
    pub fn look(&mut self, callbacks: &[Pid]) {
        let began = own_processor_time();
        let kills = KillCounts::now(self.cgroup.as_deref());
        let now = self.processes(callbacks);
        self.judge(&now, false, 0);
        self.kills = kills;
        let peak = now.iter().map(|process| process.peak_bytes).max();
        let time = now.iter().map(|process| process.processor_time).sum();
        if let Some(peak @ 1..) = peak {
            self.usage.include(peak, time);
        }
        self.seen = now.into_iter().filter(|it| !it.is_ending).collect();
        let largest = self.seen.iter().max_by_key(|process| process.peak_bytes);
        let cgroup = largest.and_then(|process| oom_kills::cgroup_counter(process.pid));
        self.cgroup = cgroup.or(self.cgroup.take());
        let pause = (self.started.elapsed() / PAUSES_PER_AGE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let cost = own_processor_time().saturating_sub(began);
        self.next_look = Some(Instant::now() + pause.max(cost * PAUSE_PER_LOOK));
    }

    /// The supervisor has waited for the command's first process, which gives exact figures. What
    /// that has left running is measured on.
    pub fn on_waited_for(&mut self, exit: Exit) {
        self.on_first_gone(Some(exit.status), exit.peak_bytes);
        self.usage.include(exit.peak_bytes, exit.processor_time);
    }

    /// The command's first process, which is another's child, has exited.
    pub fn on_exit(&mut self, status: Option<u8>) {
        if self.next_look.take().is_none() {
            return;
        }
        // It is still there if its parent has yet to wait for it.
        let remains = self.first.and_then(ProcessUsage::of);
        let status = status.or(remains.map(|first| exit::of_wait_status(first.wait_status)));
        self.on_first_gone(status, 0);
        if let Some((peak, first)) = self.usage.peak_bytes.zip(remains) {
            self.usage.include(peak, first.processor_time);
        }
    }

    fn on_first_gone(&mut self, status: Option<u8>, peak_bytes: u64) {
        let is_killed = status == Some(exit::signalled(libc::SIGKILL));
        // Most commands end before the first look, and need no second count.
        if is_killed || !self.seen.is_empty() {
            let known = self.seen.iter().map(|process| process.pid);
            let now: Vec<_> = known.filter_map(ProcessUsage::of).collect();
            self.judge(&now, is_killed, peak_bytes);
        }
    }

    fn processes(&self, callbacks: &[Pid]) -> Vec<ProcessUsage> {
        if let Some(first) = self.first {
            return ProcessUsage::of_family(first);
        }
        let tree = process::descendants(callbacks).into_iter();
        tree.filter_map(|it| ProcessUsage::of(it.pid)).collect()
    }

    /// The kernel does not tell a parent why its child was killed. So a kill for memory is put down to
    /// this command if it falls between the same two looks as the end of one of its processes.
    fn judge(&mut self, now: &[ProcessUsage], is_killed: bool, peak: u64) {
        let lives = |pid| now.iter().any(|it| it.pid == pid && !it.is_ending);
        let gone = || self.seen.iter().filter(|process| !lives(process.pid));
        // A kill can come in the middle of a look, so the counts are from before one and after the next.
        let has_risen = (is_killed || peak > 0 || gone().next().is_some())
            && KillCounts::now(self.cgroup.as_deref()).exceed(&self.kills);
        let mut suspects = std::mem::take(&mut self.suspects);
        if has_risen {
            self.suspects.extend(gone());
            suspects.extend(&self.suspects);
        } else if suspects.is_empty() {
            return;
        }
        let largest = self.seen.iter().map(|process| process.peak_bytes).max();
        let least = largest.unwrap_or(0).max(SIZABLE_BYTES);
        // An exact peak far above all that was seen is that of a process which lived between two looks.
        let was_missed = has_risen && peak >= self.usage.peak_bytes.unwrap_or(0) + SIZABLE_BYTES;
        self.usage.out_of_memory |= was_missed
            || match oom_kills::logged() {
                Some(victims) => suspects.iter().any(|it| victims.contains(&it.pid)),
                None => is_killed || suspects.iter().any(|it| it.peak_bytes >= least),
            };
    }
}

fn own_processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}
