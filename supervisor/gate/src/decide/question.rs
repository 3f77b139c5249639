//! An action that waits for a person.

use std::ffi::OsString;

use execgate_policy::{AskedInvocation, Decision, MatchedRule};
use nix::unistd::Pid;

use super::decider::{DescribedAction, Judgement};
use super::event::Incident;
use crate::proc::process::Snapshot;

pub struct Question {
    /// The first rule that asked.
    pub rule: Option<MatchedRule>,
    /// Whether nothing of the submitted command has run yet.
    pub is_first: bool,
    /// Everything that must be approved for the action to go ahead. It can be empty.
    pub asked: Vec<ScopedInvocation>,
    /// Whether the caller is a shell that will start these, rather than doing them itself.
    pub is_announced: bool,
    /// The caller's process and its ancestors, nearest first.
    pub lineage: Vec<Snapshot>,
    pub thread: Pid,
}

impl Question {
    /// Whether all of it would be asked again at later execs, if the caller went ahead.
    pub(crate) fn comes_again(&self) -> bool {
        let has_own_exec = |scoped: &ScopedInvocation| scoped.invocation.text.is_none();
        self.is_announced && self.asked.iter().all(has_own_exec)
    }
}

/// An invocation, and the execgate whose policy asks about it.
#[derive(Clone, PartialEq)]
pub struct ScopedInvocation {
    pub invocation: AskedInvocation,
    /// None for the outermost.
    pub inner: Option<InnerAsker>,
}

/// An execgate inside the tree. It has a say only on the rules that it brought itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct InnerAsker {
    pub supervisor: Pid,
    pub has_answerer: bool,
}

pub enum Answer {
    Approved,
    Refused(Box<MatchedRule>),
    /// The caller is gone, or has a signal to die of. The action fails, and nothing is reported.
    Withdrawn,
}

impl Judgement {
    /// Takes in one policy's decision.
    pub(super) fn add(&mut self, mut decision: Decision, inner: Option<InnerAsker>) {
        if let Decision::Ask(rule) = &mut decision {
            let mut asked = std::mem::take(&mut rule.asked);
            if asked.is_empty() {
                let words = rule.argv.iter().map(OsString::from).collect();
                asked.push(AskedInvocation::new(&rule.rule, &rule.message, words, None));
            }
            // The same invocation can come twice: submitted text is read again when its shell starts,
            // and an inner policy can include a file that the outer one has too.
            for known in &self.asked {
                if let Some(at) = asked.iter().position(|new| *new == known.invocation) {
                    asked.remove(at);
                }
            }
            let scoped = |invocation| ScopedInvocation { invocation, inner };
            self.asked.extend(asked.into_iter().map(scoped));
        }
        self.decision = std::mem::take(&mut self.decision).strictest(decision);
    }

    pub(crate) fn question(
        &mut self,
        incident: Incident,
        lineage: Vec<Snapshot>,
        thread: Pid,
    ) -> Question {
        let mut asked = std::mem::take(&mut self.asked);
        // What the text leaves open is asked about at its own exec, with its real words.
        asked.retain(|scoped| scoped.invocation.is_exact);
        if let DescribedAction::File(call) = &self.action {
            let program = incident.origin.program.iter().map(OsString::from);
            let paths = call.places();
            let words: Vec<_> = program
                .chain(paths.map(|(place, _)| place.path.clone().into()))
                .collect();
            (asked.iter_mut()).for_each(|scoped| scoped.invocation.words.clone_from(&words));
        }
        let is_own = |scoped: &ScopedInvocation| match &self.program {
            Some(program) => scoped.invocation.words.get(1..) == program.argv.get(1..),
            None => true,
        };
        Question {
            is_announced: !asked.iter().any(is_own),
            rule: incident.decision.rule().cloned(),
            is_first: incident.is_first,
            asked,
            lineage,
            thread,
        }
    }
}
