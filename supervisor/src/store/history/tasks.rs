//! Which tasks the history knows, and where and when each one worked.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;

use super::{Happening, HistoryReader, RecordHead};

/// One task in one workspace.
pub struct TaskActivity {
    pub task: String,
    pub is_part: bool,
    pub workspace: String,
    /// When it last began something. An old job's end, or a late answer, is no new work.
    pub active: Timestamp,
    /// The program that was given to `run`, or else its first command.
    pub command: Option<String>,
}

impl HistoryReader {
    pub fn has_task(&mut self, task: &str) -> Result<bool> {
        let mut is_found = false;
        let note = |head: RecordHead| {
            is_found |= head.task.as_deref() == Some(task);
            false
        };
        self.read(note, drop).map(|()| is_found)
    }

    /// The one that was active last comes last, even if the clock has gone back.
    pub fn tasks(&mut self) -> Result<Vec<TaskActivity>> {
        let (mut found, mut number) = (HashMap::new(), 0_u64);
        self.read(
            |head| head.task.is_some(),
            |record| {
                let command = match record.happening {
                    Happening::Agent(start) | Happening::Start(start) => Some(start.command),
                    Happening::Match(matched) => matched.command,
                    Happening::End(_) | Happening::Question(_) | Happening::Secrets(_) => return,
                };
                number += 1;
                let key = (
                    record.task.unwrap_or_default(),
                    record.is_part,
                    record.workspace,
                );
                let known = found.entry(key).or_insert((number, record.time, command));
                (known.0, known.1) = (number, record.time);
            },
        )?;
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|(_, (number, ..))| *number);
        let activity = |((task, is_part, workspace), (_, active, command))| TaskActivity {
            task,
            is_part,
            workspace,
            active,
            command,
        };
        Ok(found.into_iter().map(activity).collect())
    }
}
