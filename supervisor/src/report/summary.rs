//! Totals over a log.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};

use execgate_policy::printable;
use jiff::Timestamp;
use serde::Serialize;

use crate::output::time::clock;
use crate::store::audit::{AuditEntry, LoggedVerdict};

/// How many of each list are shown to people. JSON has them all.
const SHOWN: usize = 10;

type Counts = BTreeMap<String, u64>;

/// What `log --summary` prints.
#[derive(Default, Serialize)]
pub struct Summary {
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    allowed: u64,
    denied: u64,
    /// The agent's commands that a rule would have refused, had it not only warned.
    warned: u64,
    asked: u64,
    approved: u64,
    /// How many of those ran only because nobody could answer.
    unattended: u64,
    rejected: u64,
    resets: u64,
    undos: u64,
    unverified: u64,
    lost: u64,
    denied_by_rule: Counts,
    denied_by_program: Counts,
    denied_by_task: Counts,
    warned_by_rule: Counts,
    warned_by_program: Counts,
    warned_by_task: Counts,
    asked_by_rule: Counts,
    ended_tasks: Counts,
    allowed_by_program: Counts,
    /// In a replay nothing stops at its first refusal, so refusals too are counted by command.
    #[serde(skip)]
    is_replay: bool,
    #[serde(skip)]
    commands: CountedCommands,
}

/// What has been counted of each agent command. Only hashes are held, since a log can be long.
#[derive(Default)]
struct CountedCommands {
    hasher: RandomState,
    counted: HashSet<u64>,
    /// What a check of submitted text has matched, and no gate has seen yet.
    announced: HashSet<u64>,
}

impl CountedCommands {
    /// Whether this is the first time that the entry's command is counted under `heading`.
    fn is_first(&mut self, entry: &AuditEntry, heading: impl Hash) -> bool {
        let Some(key) = &entry.command_key else {
            return true;
        };
        let list = (&entry.writer.host, entry.verdict as u8, heading);
        let is_new = self.counted.insert(self.hasher.hash_one((&list, key)));
        // A hook and a gate know one command by two keys.
        let matched = self.hasher.hash_one((&list, &entry.rule, &entry.argv));
        if entry.exec.is_none() && entry.command.is_some() {
            self.announced.insert(matched);
            return is_new;
        }
        !self.announced.remove(&matched) && is_new
    }
}

fn count(counts: &mut Counts, key: Option<&str>) {
    if let Some(key) = key.filter(|key| !key.is_empty()) {
        *counts.entry(key.to_owned()).or_default() += 1;
    }
}

impl Summary {
    pub fn new(is_replay: bool) -> Self {
        Self {
            is_replay,
            ..Self::default()
        }
    }

    pub fn add(&mut self, entry: &AuditEntry) {
        self.first = Some(self.first.unwrap_or(entry.time).min(entry.time));
        self.last = self.last.max(Some(entry.time));
        self.unverified += u64::from(entry.unverified);
        self.lost = self.lost.saturating_add(entry.lost_before);
        let (rule, program) = (entry.rule.as_deref(), Some(entry.name()));
        let task = entry.task.as_deref();
        count(&mut self.ended_tasks, task.filter(|_| entry.task_ended));
        let (total, lists) = match entry.verdict {
            LoggedVerdict::Allow => {
                self.allowed += 1;
                return count(&mut self.allowed_by_program, program);
            }
            LoggedVerdict::Warn => (
                &mut self.warned,
                vec![
                    &mut self.warned_by_rule,
                    &mut self.warned_by_program,
                    &mut self.warned_by_task,
                ],
            ),
            LoggedVerdict::Deny => (
                &mut self.denied,
                vec![
                    &mut self.denied_by_rule,
                    &mut self.denied_by_program,
                    &mut self.denied_by_task,
                ],
            ),
            LoggedVerdict::Ask => (&mut self.asked, vec![&mut self.asked_by_rule]),
            LoggedVerdict::Approve => {
                self.unattended += u64::from(entry.by.as_deref() == Some("unattended"));
                (&mut self.approved, Vec::new())
            }
            LoggedVerdict::Reject => (&mut self.rejected, Vec::new()),
            LoggedVerdict::Reset => (&mut self.resets, Vec::new()),
            LoggedVerdict::Undo => (&mut self.undos, Vec::new()),
        };
        let by_command = self.is_replay || entry.verdict == LoggedVerdict::Warn;
        let mut is_first = |heading| !by_command || self.commands.is_first(entry, heading);
        *total += u64::from(is_first(None));
        for (at, (list, key)) in lists.into_iter().zip([rule, program, task]).enumerate() {
            count(list, key.filter(|&key| is_first(Some((at, key)))));
        }
    }

    pub fn describe(&self) -> String {
        let mut text = format!("{} denied, {} allowed", self.denied, self.allowed);
        for (count, what) in [
            (self.warned, "would have been refused"),
            (self.asked, "asked"),
            (self.approved - self.unattended, "approved"),
            (self.unattended, "ran unattended"),
            (self.rejected, "rejected"),
            (self.resets, "reset"),
            (self.undos, "undone"),
            (self.unverified, "unverified"),
            (self.lost, "lost"),
        ] {
            if count > 0 {
                text += &format!(", {count} {what}");
            }
        }
        if let Some((first, last)) = self.first.zip(self.last) {
            text += &format!(", from {} to {}", clock(first), clock(last));
        }
        text.push('\n');
        for (title, counts) in [
            ("Denied, by rule", &self.denied_by_rule),
            ("Denied, by program", &self.denied_by_program),
            ("Denied, by task", &self.denied_by_task),
            (
                "Commands that would have been refused, by rule",
                &self.warned_by_rule,
            ),
            (
                "Commands that would have been refused, by program",
                &self.warned_by_program,
            ),
            (
                "Commands that would have been refused, by task",
                &self.warned_by_task,
            ),
            ("Asked, by rule", &self.asked_by_rule),
            ("Ended tasks", &self.ended_tasks),
            ("Allowed, by program", &self.allowed_by_program),
        ] {
            let mut rows: Vec<_> = counts.iter().collect();
            rows.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
            if !rows.is_empty() {
                text += &format!("\n{title}\n");
            }
            for (name, count) in rows.iter().take(SHOWN) {
                text += &format!("{count:>8}  {}\n", printable(name));
            }
            if rows.len() > SHOWN {
                text += &format!("{:>8}  and {} more\n", "", rows.len() - SHOWN);
            }
        }
        text
    }
}

/// What a replay has found: how many entries change, and the summary of them as they would now be.
#[derive(Serialize)]
pub struct ReplayTotals {
    replayed: u64,
    /// The entries whose verdict changes, by their new one.
    changed: Counts,
    #[serde(flatten)]
    pub summary: Summary,
}

impl ReplayTotals {
    pub fn new() -> Self {
        Self {
            replayed: 0,
            changed: Counts::new(),
            summary: Summary::new(true),
        }
    }

    pub fn add(&mut self, logged: LoggedVerdict, now: LoggedVerdict) {
        self.replayed += 1;
        if logged != now {
            count(&mut self.changed, Some(&now.name()));
        }
    }

    pub fn describe(&self) -> String {
        let changed = |verdict: LoggedVerdict| self.changed.get(&verdict.name()).copied();
        let [denied, allowed] =
            [LoggedVerdict::Deny, LoggedVerdict::Allow].map(|to| changed(to).unwrap_or(0));
        let mut text = format!(
            "{} replayed: {denied} would now be denied, {allowed} would now be allowed",
            self.replayed
        );
        text.extend(changed(LoggedVerdict::Warn).map(|n| format!(", {n} would now be warned of")));
        text.extend(changed(LoggedVerdict::Ask).map(|n| format!(", {n} would now be asked about")));
        text + "\n"
    }
}
