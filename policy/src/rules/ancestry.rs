//! The processes above the judged one, looked up only if a rule asks.

use std::borrow::Cow;
use std::cell::OnceCell;

use crate::model::{Executable, Host, Process};

pub(crate) struct Ancestry<'a> {
    host: &'a dyn Host,
    /// The shell or launcher whose text is being judged at the gate. It will be the parent.
    carrier: Option<&'a Executable<'a>>,
    /// The submitted command that is being judged. Its shell has not started yet.
    submitted: Option<&'a str>,
    parents: OnceCell<Vec<Process>>,
}

impl<'a> Ancestry<'a> {
    pub fn new(host: &'a dyn Host, carrier: Option<&'a Executable<'a>>) -> Self {
        Self {
            host,
            carrier,
            submitted: None,
            parents: OnceCell::new(),
        }
    }

    pub fn of_submitted(host: &'a dyn Host, command: &'a str) -> Self {
        Self {
            submitted: Some(command),
            ..Self::new(host, None)
        }
    }

    /// The parents, after the shell that will run a submitted command.
    pub fn with_submitted(&self) -> Cow<'_, [Process]> {
        let Some(command) = self.submitted else {
            return self.parents().into();
        };
        let shell = Process {
            path: "/bin/bash".into(),
            argv: ["bash", "-c", "--", command].map(str::to_owned).to_vec(),
            is_agent: false,
        };
        [&[shell], self.parents()].concat().into()
    }

    /// Nearest first.
    pub fn parents(&self) -> &[Process] {
        self.parents.get_or_init(|| {
            let carrier = self.carrier.map(|exec| Process {
                path: exec.path.to_owned(),
                argv: exec
                    .argv
                    .iter()
                    .map(|word| word.to_string_lossy().into_owned())
                    .collect(),
                is_agent: exec.is_agent,
            });
            carrier.into_iter().chain(self.host.parents()).collect()
        })
    }
}
