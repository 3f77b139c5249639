//! Counting how often a task tries what was refused, and ending the task when it tries too often.

use anyhow::Result;
use execgate_gate::decide::{CONFINE_RULE, UNKEPT_RULE};
use execgate_policy::MatchedRule;

use crate::config::setup::Setup;
use crate::store::tasks::{Tally, Task};

/// Refusals of what a tool does in passing, which say nothing of the agent's intent.
const NO_ATTEMPTS: [&str; 2] = [CONFINE_RULE, UNKEPT_RULE];

pub struct Retries {
    /// Without a task, nothing is counted.
    task: Option<Task>,
    /// Zero turns counting off.
    limit: u32,
}

impl Retries {
    pub fn new(setup: &Setup) -> Self {
        Self {
            task: (setup.task.as_deref()).map(|id| Task::new(&setup.state_dir, id)),
            limit: setup.policy.settings().max_retries,
        }
    }

    /// Counts a refusal in the command with the key `command`. None if it does not count.
    pub fn count(&mut self, refusal: &MatchedRule, command: &str) -> Option<Tally> {
        let counts =
            self.limit > 0 && refusal.is_attempt() && !NO_ATTEMPTS.contains(&refusal.rule.as_str());
        let task = self.task.as_mut().filter(|_| counts)?;
        Some(task.refuse(&refusal.rule, &refusal.program, command, self.limit))
    }

    pub fn command_started(&mut self, command: &str) {
        if let Some(task) = self.task.as_mut().filter(|_| self.limit > 0) {
            task.start(command);
        }
    }

    pub fn is_counting(&self) -> bool {
        self.task.as_ref().is_some_and(Task::is_counting)
    }

    pub fn ended(&self) -> Result<Option<String>> {
        self.task.as_ref().map_or(Ok(None), Task::ended)
    }
}

/// What the agent is told after the refusal itself.
pub fn warning(tally: &Tally) -> String {
    match tally.tries_left {
        _ if tally.ended => " (Too many retries: the task is ended.)".to_owned(),
        1 => " (1 try left: trying this again ends the task.)".to_owned(),
        left => format!(" ({left} tries left: the last one ends the task.)"),
    }
}
