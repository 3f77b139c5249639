//! Function definitions: what their bodies would run, and whether one is a fork bomb.

use std::sync::Arc;

use super::walk::{Output, Walked, Walker};
use crate::programs::invocation::{Invocation, OutputRoute};
use crate::syntax::ast::{Command, Flow, Link};
use crate::syntax::state::{StateKey, StateValue};
use crate::syntax::words::{Arg, Input};

impl Walker<'_> {
    pub(super) fn function(&mut self, name: &str, body: &Arc<Command>) -> Walked<Output> {
        let mut calls = (0, 0);
        count_own_calls(body, name, false, &mut calls);
        if let (2.., 1..) = calls {
            let args = [Arg::plain(name)];
            let mut invocation = Invocation::new(&args, self.judge.context);
            invocation.forks_itself = true;
            self.consult_judge(&invocation)?;
        }
        // Defined first, so that a call to itself is not taken for a program.
        self.state.set(
            StateKey::Function(name.to_owned()),
            StateValue::Body(Arc::clone(body)),
        );
        let followed = std::mem::replace(&mut self.calls_followed, usize::MAX);
        let input = Input {
            since: Some(self.clock),
            ..Input::default()
        };
        // Where its output goes is known only where it is called.
        let walked = self.routed(OutputRoute::Captured, |walker| {
            walker.later(|walker| walker.deeper(|walker| walker.command(body, &input)))
        });
        self.calls_followed = followed;
        walked
    }
}

/// Counts a function's unconditional calls to itself, and how many of them run alongside it.
fn count_own_calls(command: &Command, name: &str, is_concurrent: bool, calls: &mut (usize, usize)) {
    match command {
        Command::Simple(words, _) if words.first().is_some_and(|word| word.written() == name) => {
            *calls = (calls.0 + 1, calls.1 + usize::from(is_concurrent));
        }
        Command::Negated(command) => count_own_calls(command, name, is_concurrent, calls),
        Command::Pipeline(stages) => stages
            .iter()
            .for_each(|stage| count_own_calls(stage, name, true, calls)),
        Command::List(items) => {
            for (item, link) in items {
                if matches!(item, Command::Compound(compound) if compound.flow == Flow::Branch) {
                    return;
                }
                count_own_calls(
                    item,
                    name,
                    is_concurrent || *link == Link::Background,
                    calls,
                );
                if matches!(link, Link::And | Link::Or) {
                    return;
                }
            }
        }
        Command::Compound(compound) if compound.flow != Flow::Branch => {
            compound
                .bodies
                .iter()
                .for_each(|body| count_own_calls(body, name, is_concurrent, calls));
        }
        _ => {}
    }
}
