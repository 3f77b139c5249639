//! What one execgate has to show for its tree: refusals, retries and the log.

use execgate_policy::Refusal;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::refusal::{Denial, Layer, Origin, Recorder};
use crate::text::clip;

/// A reply lists so many refusals, each with so much of its argv. The audit log has them all.
const MAX_DENIALS: usize = 100;
const MAX_DENIAL_BYTES: usize = 4096;

/// Something that happened in the tree. The outer supervisor passes these on to inner ones.
#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    Refused(Box<Incident>),
    Allowed(Vec<String>, Box<Origin>),
    /// The agent command with this key has started.
    Command(String),
    /// The outer supervisor's task has been ended, with this line.
    Ended(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Incident {
    pub refusal: Refusal,
    pub layer: Layer,
    pub origin: Origin,
    /// The key of the agent command that it belongs to.
    pub command: String,
    /// Whether nothing has run yet.
    pub first: bool,
    /// The outer supervisor's line for it, where that one counts the retries.
    pub line: Option<String>,
}

pub struct Books {
    /// None where an outer supervisor records the very same things.
    recorder: Option<Recorder>,
    counts_retries: bool,
    pub denials: Vec<Denial>,
    pub denials_omitted: u64,
    /// The line of the refusal that kept anything from running.
    pub blocked: Option<String>,
    /// The line of the refusal that ended the task.
    pub ended: Option<String>,
    /// Configured commands that are still running. They are children, but not part of the tree.
    pub errands: Vec<Pid>,
}

impl Books {
    pub fn new(recorder: Option<Recorder>, counts_retries: bool) -> Self {
        Self {
            recorder,
            counts_retries,
            denials: Vec::new(),
            denials_omitted: 0,
            blocked: None,
            ended: None,
            errands: Vec::new(),
        }
    }

    pub fn logs_allowed(&self) -> bool {
        self.recorder
            .as_ref()
            .is_some_and(|recorder| recorder.logs_allowed(true))
    }

    pub fn is_counting(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::is_counting)
    }

    pub fn enter(&mut self, event: &Event) {
        match (event, &mut self.recorder) {
            (Event::Refused(incident), _) => drop(self.refuse(incident)),
            // A full disk must not stop allowed work. The next refusal reports the fault.
            (Event::Allowed(argv, origin), Some(recorder)) => drop(recorder.allowed(argv, origin)),
            (Event::Command(key), Some(recorder)) => recorder.command_started(key),
            (Event::Allowed(..) | Event::Command(_), None) => {}
            (Event::Ended(line), _) => self.ended = Some(line.clone()),
        }
    }

    /// Records a refusal and returns the line for the agent.
    pub fn refuse(&mut self, incident: &Incident) -> String {
        let Incident {
            refusal,
            layer,
            origin,
            command,
            ..
        } = incident;
        let outcome = self
            .recorder
            .as_mut()
            .map(|r| r.refused(refusal, *layer, origin, command));
        let own = outcome.as_ref().map(|outcome| outcome.line.clone());
        let line = match self.counts_retries {
            true => own.or_else(|| incident.line.clone()),
            false => incident.line.clone().or(own),
        };
        let line = line.unwrap_or_else(|| refusal.to_string());
        if let Some(outcome) = outcome {
            self.errands.extend(
                outcome
                    .errands
                    .iter()
                    .map(|&id| Pid::from_raw(id.cast_signed())),
            );
            if outcome.ended {
                self.ended = Some(line.clone());
            }
        }
        if incident.first {
            self.blocked = Some(line.clone());
        }
        if self.denials.len() < MAX_DENIALS {
            let mut denial = Denial::new(*layer, refusal);
            denial.argv = abridged(&denial.argv);
            self.denials.push(denial);
        } else {
            self.denials_omitted += 1;
        }
        line
    }
}

pub fn abridged(argv: &[String]) -> Vec<String> {
    let mut room = MAX_DENIAL_BYTES;
    let fit = |word: &String| {
        let word = (room > 0).then(|| clip(word, room))?;
        room = room.saturating_sub(word.len() + 4);
        Some(word.to_owned())
    };
    argv.iter().map_while(fit).collect()
}
