//! Telling the operator's own commands about refusals and ended tasks.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use execgate_policy::AlertSettings;

use crate::config::callback;
use crate::store::audit::{AuditEntry, MAX_LINE};

/// At most this many refusal alerts start in one window, so a refused loop is no fork bomb.
const PER_WINDOW: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);

/// The `[alerts]` commands of one supervisor.
pub struct Alerts {
    settings: AlertSettings,
    window_start: Instant,
    started: u32,
    suppressed: u64,
}

impl Alerts {
    /// Alerts as `settings` asks.
    pub fn new(settings: &AlertSettings) -> Self {
        Self {
            settings: settings.clone(),
            window_start: Instant::now(),
            started: 0,
            suppressed: 0,
        }
    }

    /// Starts the commands that a refusal calls for, and returns their pids.
    pub fn raise(&mut self, entry: &mut AuditEntry) -> Vec<Result<u32>> {
        let mut callbacks = Vec::new();
        if !self.settings.on_refusal.is_empty()
            && let Some(suppressed) = self.admit(Instant::now())
        {
            let command = &self.settings.on_refusal;
            callbacks.push(start(command, "refusal", entry, suppressed));
        }
        if entry.task_ended && !self.settings.on_task_end.is_empty() {
            callbacks.push(start(&self.settings.on_task_end, "task_end", entry, 0));
        }
        callbacks
    }

    /// If there is room for an alert, how many were suppressed since the last one.
    fn admit(&mut self, now: Instant) -> Option<u64> {
        if now.duration_since(self.window_start) >= WINDOW {
            (self.window_start, self.started) = (now, 0);
        }
        if self.started == PER_WINDOW {
            self.suppressed += 1;
            return None;
        }
        self.started += 1;
        Some(std::mem::take(&mut self.suppressed))
    }
}

fn start(command: &[String], event: &str, entry: &mut AuditEntry, suppressed: u64) -> Result<u32> {
    let mut input: serde_json::Value = serde_json::from_str(&entry.line(MAX_LINE)?)?;
    input["event"] = event.into();
    input["suppressed"] = suppressed.into();
    callback::start(command, &input)
        .with_context(|| format!("cannot start the alert {}", command[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_off_and_counted() {
        let mut alerts = Alerts::new(&AlertSettings::default());
        let now = alerts.window_start;
        assert_eq!((0..25).filter_map(|_| alerts.admit(now)).count(), 10);
        assert_eq!(alerts.admit(now + WINDOW), Some(15));
        assert_eq!(alerts.admit(now + WINDOW), Some(0));
    }
}
