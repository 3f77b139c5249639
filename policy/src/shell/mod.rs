//! From shell text to invocations.
//!
//! `scan` and `quoting` cut the text into words, `grammar` has `rable` arrange them into
//! commands, `expand` turns words into arguments, and `walk` visits everything that would run.

mod ast;
mod braces;
mod builtins;
pub(crate) mod call;
mod embedded;
mod escapes;
mod expand;
mod functions;
mod grammar;
mod invoke;
mod quoting;
mod scan;
mod state;
pub(crate) mod walk;

/// The longest command, in bytes.
pub(crate) const MAX_BYTES: usize = 1 << 20;
/// The deepest nesting of substitutions, compound commands, launchers and shells.
const MAX_DEPTH: usize = 128;

/// Why text has no syntax tree.
#[derive(Debug)]
enum ParseError {
    /// What is wrong, and at which byte.
    Syntax(String, usize),
    /// Which limit was passed.
    Limit(String),
}

impl ParseError {
    fn too_deep() -> Self {
        Self::Limit(format!("is nested more than {MAX_DEPTH} deep"))
    }
}
