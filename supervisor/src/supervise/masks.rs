//! The secrets that are masked in one command's output, and telling of them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::process::Command;

use execgate_gate::proc::view::lossy;

use crate::config::setup::Setup;
use crate::recording::secrets::SecretsRecorder;
use crate::secrets::{Masker, Secrets};

/// Where the agent is told what a mask is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Explaining {
    InReply,
    /// On stderr, after the command's own output.
    AtEnd,
    /// An agent that types into a shell takes the prompt for the end, so nothing may follow that.
    BeforeMask,
}

pub struct Masks {
    secrets: Secrets,
    recorder: SecretsRecorder,
    recorded: BTreeSet<String>,
}

impl Masks {
    /// Reads the secrets now, since the command may move their files before it prints them.
    pub fn new(setup: &Setup, command: &Command, text: &str) -> Self {
        let secrets = Secrets::current();
        let cwd = command.get_current_dir().map(Into::into);
        if let Some(cwd) = cwd.or_else(|| std::env::current_dir().ok()) {
            secrets.notice(text, &cwd);
        }
        let own = |(name, value): (&OsStr, Option<&OsStr>)| Some((lossy(name), lossy(value?)));
        secrets.learn_variables(command.get_envs().filter_map(own));
        secrets.learn_variables(setup.policy.settings().env.clone());
        secrets.load();
        Self {
            secrets,
            recorder: SecretsRecorder::new(setup),
            recorded: BTreeSet::new(),
        }
    }

    pub fn masker(&self) -> Masker {
        self.secrets.masker()
    }

    /// Records what `masker` has newly hidden. Returns the explanation, if the agent needs one.
    pub fn follow(&mut self, masker: &Masker) -> Option<String> {
        let new: BTreeSet<_> = masker
            .hidden()
            .difference(&self.recorded)
            .cloned()
            .collect();
        self.recorded.extend(new.iter().cloned());
        self.recorder.on_masks(&new)
    }
}
