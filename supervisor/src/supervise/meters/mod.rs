//! Measures each command's memory and processor time, and says so when the kernel has ended one of
//! its processes for memory.
//!
//! Under `exec`, the whole tree is one command, and the news goes into its reply. Under `run`, the
//! harness waits for each command and reads its output, so the news goes to the command's stderr.

mod meter;
mod oom_kills;

use std::collections::HashMap;
use std::time::Instant;

use execgate_gate::proc::process::Snapshot;
use execgate_gate::proc::stderr::ForeignStderr;
use execgate_gate::proc::usage::ProcessUsage;
use execgate_gate::sys::process::Exit;
use nix::unistd::Pid;

use crate::output::text::size;
use crate::store::history::Usage;
use meter::Meter;

#[derive(Default)]
pub struct Meters {
    /// The tree's, if it is one command.
    tree: Option<Meter>,
    commands: HashMap<String, MeteredCommand>,
    /// News that no stderr could take, until a hook fetches it.
    pub untold: Option<String>,
}

struct MeteredCommand {
    meter: Meter,
    /// It is opened at each look, since a process that has been killed has none.
    stderr: Option<ForeignStderr>,
}

impl Meters {
    pub fn new(is_one_command: bool) -> Self {
        Self {
            tree: is_one_command.then(|| Meter::start(None)),
            ..Self::default()
        }
    }

    pub fn on_start(&mut self, key: String, first: Pid) {
        let (meter, stderr) = (Meter::start(Some(first)), None);
        self.commands.insert(key, MeteredCommand { meter, stderr });
    }

    pub fn next_look(&self) -> Option<Instant> {
        let commands = self.commands.values().map(|command| &command.meter);
        let all = commands.chain(&self.tree);
        all.filter_map(|meter| meter.next_look).min()
    }

    /// Takes the looks that are due.
    pub fn look(&mut self, now: Instant, callbacks: &[Pid]) {
        let is_due = |meter: &Meter| meter.next_look.is_some_and(|at| at <= now);
        if let Some(tree) = self.tree.as_mut().filter(|tree| is_due(tree)) {
            tree.look(callbacks);
        }
        for command in self.commands.values_mut().filter(|it| is_due(&it.meter)) {
            let stderr = command.meter.shell().map(ForeignStderr::of);
            command.update(&mut self.untold, |meter| meter.look(callbacks));
            match stderr {
                Some(Ok(stderr)) => command.stderr = Some(stderr),
                // The old one is needed for the news of its end.
                _ if command.is_ending() => {}
                _ => command.stderr = None,
            }
        }
    }

    /// Closes the stderr of each command that has exited. Its harness may read that to the end before it
    /// waits for the command.
    pub fn notice_exits(&mut self) {
        let has_exited = |first| !Snapshot::of(first).is_some_and(|first| first.is_running());
        for command in self.commands.values_mut() {
            if command.stderr.is_some() && command.meter.first.is_some_and(has_exited) {
                command.update(&mut self.untold, |meter| meter.on_exit(None));
                command.stderr = None;
            }
        }
    }

    pub fn on_end(&mut self, key: &str, status: Option<u8>) -> Usage {
        let Some(mut command) = self.commands.remove(key) else {
            return Usage::default();
        };
        command.update(&mut self.untold, |meter| meter.on_exit(status));
        command.meter.usage
    }

    /// For a command that an inner execgate has measured.
    pub fn forget(&mut self, key: &str) {
        self.commands.remove(key);
    }

    pub fn on_main_exit(&mut self, exit: Exit) {
        if let Some(tree) = &mut self.tree {
            tree.on_waited_for(exit);
        }
    }

    /// What the tree has used, if it is one command.
    pub fn of_tree(&self) -> Usage {
        let usage = self.tree.as_ref().map(|tree| tree.usage);
        usage.unwrap_or_default()
    }
}

impl MeteredCommand {
    fn is_ending(&self) -> bool {
        let first = self.meter.first.and_then(ProcessUsage::of);
        first.is_none_or(|first| first.is_ending)
    }

    /// Tells the agent if `measure` finds that memory has run out.
    fn update(&mut self, untold: &mut Option<String>, measure: impl FnOnce(&mut Meter)) {
        let is_told = self.meter.usage.out_of_memory || self.meter.has_supervisor();
        measure(&mut self.meter);
        if let Some(news) = memory_news(self.meter.usage).filter(|_| !is_told) {
            let line = format!("execgate: {news}");
            let written = self.stderr.take().map(|stderr| stderr.tell(&line));
            if !matches!(written, Some(Ok(()))) {
                *untold = Some(line);
            }
        }
    }
}

/// What the agent is told, if memory has run out.
pub fn memory_news(usage: Usage) -> Option<String> {
    let peak = |bytes| format!(" Its largest process had reached {}.", size(bytes));
    usage.out_of_memory.then(|| {
        format!(
            "out of memory: the kernel killed a process of this command.{} \
             Run it with less data or fewer parallel jobs.",
            usage.peak_bytes.map(peak).unwrap_or_default()
        )
    })
}
