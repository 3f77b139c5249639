//! Which task a call works in.

use std::env;

use execgate_gate::nesting::{ScopeSettings, task_inside};

pub const VARIABLE: &str = "EXECGATE_TASK";
/// Stands for the newest task or, inside a tree, for the tree's own.
pub const LAST: &str = "last";

/// The option, else the variable, else the enclosing execgate's task.
pub fn choose(option: Option<&str>, enclosing: Option<&ScopeSettings>) -> Option<String> {
    let given = option.map(str::to_owned);
    let given = given.or_else(|| env::var(VARIABLE).ok());
    let given = given.filter(|name| !name.is_empty());
    match (given, enclosing) {
        (given, None) => given,
        (Some(name), Some(around)) if name != LAST => {
            Some(task_inside(around.task.as_deref(), &name))
        }
        (_, Some(around)) => around.task.clone(),
    }
}
