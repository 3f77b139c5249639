//! What the text so far has done to the shell: variables, functions, aliases and the folder.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::ast::{Command, Flow};
use crate::words::{Arg, Cwd};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Variable(String),
    Function(String),
    Alias(String),
    Arguments,
    Cwd,
}

#[derive(Clone)]
pub(super) enum Value {
    Unknown,
    Text(Rc<str>),
    Body(Arc<Command>),
    /// `$0` and the positional parameters.
    Arguments(Rc<[Arg]>),
    Cwd(Cwd),
}

/// A value, and when it was set.
type Slot = (Value, usize);

#[derive(Default)]
pub(super) struct State {
    slots: HashMap<Key, Slot>,
    /// What each change replaced, so that leaving a subshell or a branch costs only its changes.
    journal: Vec<(Key, Option<Slot>)>,
    clock: usize,
    /// Variables set before this time are no longer known.
    variables_since: usize,
    /// Functions and aliases set before this time belong to an outer shell.
    shell_since: usize,
}

pub(super) struct Mark {
    journal: usize,
    variables_since: usize,
    shell_since: usize,
}

impl State {
    /// None if the text never set it.
    pub fn get(&self, key: &Key) -> Option<&Value> {
        let (value, time) = self.slots.get(key)?;
        match key {
            Key::Variable(_) if *time < self.variables_since => Some(&Value::Unknown),
            Key::Function(_) | Key::Alias(_) if *time < self.shell_since => None,
            _ => Some(value),
        }
    }

    pub fn cwd(&self) -> Cwd {
        match self.get(&Key::Cwd) {
            None => Cwd::Inherited,
            Some(Value::Cwd(cwd)) => cwd.clone(),
            Some(_) => Cwd::Unknown,
        }
    }

    pub fn set(&mut self, key: Key, value: Value) {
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
            journal: self.journal.len(),
            variables_since: self.variables_since,
            shell_since: self.shell_since,
        }
    }

    /// Ends the scope that began at `mark`.
    pub fn leave(&mut self, mark: &Mark, flow: Flow) {
        match flow {
            Flow::Group => {}
            Flow::Branch => {
                // An alias that may exist is judged as if it did.
                for (key, _) in self.journal[mark.journal..]
                    .iter()
                    .filter(|(key, _)| !matches!(key, Key::Alias(_)))
                {
                    self.slots.insert(key.clone(), (Value::Unknown, self.clock));
                }
            }
            Flow::Subshell => {
                for (key, old) in self.journal.drain(mark.journal..).rev() {
                    match old {
                        Some(slot) => self.slots.insert(key, slot),
                        None => self.slots.remove(&key),
                    };
                }
                self.variables_since = mark.variables_since;
                self.shell_since = mark.shell_since;
            }
        }
    }
}
