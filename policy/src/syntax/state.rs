//! What the text so far has done to the shell: variables, functions, aliases and the folder.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::ast::{Command, Flow};
use super::position::Position;
use super::words::Arg;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum StateKey {
    Variable(String),
    Function(String),
    Alias(String),
    Arguments,
    /// `set -e`.
    ExitsOnError,
}

#[derive(Clone)]
pub(crate) enum StateValue {
    Unknown,
    Text(Rc<str>),
    Body(Arc<Command>),
    /// `$0` and the positional parameters.
    Arguments(Rc<[Arg]>),
    On,
}

/// A value, and when it was set.
type Slot = (StateValue, usize);

#[derive(Default)]
pub(crate) struct State {
    pub position: Position,
    slots: HashMap<StateKey, Slot>,
    /// What each change replaced, so that leaving a subshell or a branch costs only its changes.
    journal: Vec<(StateKey, Option<Slot>)>,
    clock: usize,
    /// Variables set before this time are no longer known.
    variables_since: usize,
    /// Functions and aliases set before this time belong to an outer shell.
    shell_since: usize,
}

pub(crate) struct Mark {
    position: Position,
    journal: usize,
    variables_since: usize,
    shell_since: usize,
}

impl State {
    /// None if the text never set it.
    pub fn get(&self, key: &StateKey) -> Option<&StateValue> {
        let (value, time) = self.slots.get(key)?;
        match key {
            StateKey::Variable(_) if *time < self.variables_since => Some(&StateValue::Unknown),
            StateKey::Variable(_) | StateKey::Arguments => Some(value),
            StateKey::Function(_) | StateKey::Alias(_) | StateKey::ExitsOnError => {
                (*time >= self.shell_since).then_some(value)
            }
        }
    }

    pub fn set(&mut self, key: StateKey, value: StateValue) {
        let old = self.slots.insert(key.clone(), (value, self.clock));
        self.journal.push((key, old));
    }

    pub fn forget_variables(&mut self) {
        self.clock += 1;
        self.variables_since = self.clock;
    }

    pub fn start_shell(&mut self) {
        self.forget_variables();
        self.shell_since = self.clock;
    }

    pub fn mark(&self) -> Mark {
        Mark {
            position: self.position.clone(),
            journal: self.journal.len(),
            variables_since: self.variables_since,
            shell_since: self.shell_since,
        }
    }

    /// Stops relying on the functions and the `set -e` since `mark`, which may have been skipped.
    /// Variables stay, since they only serve to refuse.
    pub fn doubt_safeguards(&mut self, mark: &Mark) {
        self.doubt(mark, |key| {
            matches!(key, StateKey::Function(_) | StateKey::ExitsOnError)
        });
    }

    /// Makes unknown whatever was set since `mark` and `is_doubtful`.
    fn doubt(&mut self, mark: &Mark, is_doubtful: impl Fn(&StateKey) -> bool) {
        for (key, _) in &self.journal[mark.journal..] {
            if is_doubtful(key) {
                self.slots
                    .insert(key.clone(), (StateValue::Unknown, self.clock));
            }
        }
    }

    /// Ends the scope that began at `mark`. Where a branch leaves the shell is the walker's to say.
    pub fn leave(&mut self, mark: &Mark, flow: Flow) {
        match flow {
            Flow::Group => {}
            // An alias that may exist is judged as if it did.
            Flow::Branch => self.doubt(mark, |key| !matches!(key, StateKey::Alias(_))),
            Flow::Subshell => {
                for (key, old) in self.journal.drain(mark.journal..).rev() {
                    match old {
                        Some(slot) => self.slots.insert(key, slot),
                        None => self.slots.remove(&key),
                    };
                }
                self.position = mark.position.clone();
                self.variables_since = mark.variables_since;
                self.shell_since = mark.shell_since;
            }
        }
    }
}
