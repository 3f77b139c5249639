//! A program named in an allowlist entry or as a parent: `git`, `git stash`, `target/**`.

use std::collections::BTreeSet;
use std::path::Path;

use super::places::{NamedPlace, Reach};
use super::truth::Truth;
use crate::model::{Context, Process, glob, paths};
use crate::programs::catalogue::{self, Role};
use crate::programs::harness;
use crate::programs::invocation::Invocation;
use crate::programs::launch::configured;
use crate::programs::parsed::Operand;
use crate::programs::targets::Target;
use crate::syntax::call::{ShellInput, read_call};
use crate::syntax::words::Arg;

/// In a subcommand, this stands for the groups before a verb, as `ext storage` is in
/// `fly ext storage destroy`.
const GROUPS: &str = "...";
/// Words that are never a group. What follows one is a name, as `delete` is in `droplet get delete`.
const VERBS: &str = include_str!("../../data/verbs.txt");

#[derive(Debug)]
pub(crate) enum Callee {
    /// A name, then subcommand words and flags.
    Named(String, Vec<String>),
    At(NamedPlace),
}

impl Callee {
    pub fn parse(written: &str) -> Result<Self, String> {
        let mut words = written.split_whitespace().map(str::to_owned);
        match words.next() {
            Some(first) if first.contains('/') => NamedPlace::parse(written.trim()).map(Self::At),
            Some(name) => Ok(Self::Named(name, words.collect())),
            None => Err("an empty entry matches nothing; remove it".to_owned()),
        }
    }

    /// Whether it names this invocation, given the names that its file is trusted under.
    pub fn matches(&self, invocation: &Invocation, names: &[&str], files: &[&Path]) -> bool {
        match self {
            Self::At(place) => {
                let located = place.locate(invocation.context, false);
                files
                    .iter()
                    .any(|file| located.holds(&Target::of(file), Reach::Itself))
            }
            Self::Named(wanted, words) => {
                let (flags, subcommand): (Vec<_>, Vec<_>) = words
                    .iter()
                    .map(String::as_str)
                    .partition(|word| word.starts_with('-'));
                names.iter().any(|name| glob::matches(wanted, name))
                    && flags
                        .iter()
                        .all(|flag| invocation.parsed().flag(flag).is_some())
                    && subcommand_end(invocation, &subcommand).is_ok()
            }
        }
    }

    /// Whether its subcommand is the one that runs, whichever unknown options take a value.
    pub fn is_certain_in(&self, invocation: &Invocation) -> bool {
        let Self::Named(_, words) = self else {
            return true;
        };
        let wanted = Vec::from_iter(words.iter().filter(|word| !word.starts_with('-')));
        if wanted.is_empty() {
            return true;
        }
        // How many of the words each reading has met so far.
        let mut readings = BTreeSet::from([0]);
        for operand in &invocation.parsed().operands {
            let text = &invocation.args[operand.at].text;
            if !readings.iter().all(|&met| is_spelled(wanted[met], text)) {
                return false;
            }
            let advanced = Vec::from_iter(readings.iter().map(|met| met + 1));
            readings.retain(|_| operand.may_be_value);
            readings.extend(advanced.into_iter().filter(|met| *met < wanted.len()));
        }
        true
    }

    /// Whether it names the program that started the judged one. A name counts only for a
    /// trusted file, and nothing counts for a program that was handed a command to run.
    pub fn is_parent(&self, parents: &[Process], context: &Context) -> bool {
        let Some(parent) = parents
            .iter()
            .find(|parent| !only_passes_on(parent, context))
        else {
            return false;
        };
        let args = Arg::all_plain(&parent.argv);
        let as_program = |file: &Path, args: &[Arg]| {
            let name = paths::name_of(file);
            let undashed = Invocation::undashed(args);
            let args = undashed.as_deref().unwrap_or(args);
            let name = if undashed.is_some() && name.starts_with(args[0].file_name()) {
                args[0].file_name()
            } else {
                name
            };
            let invocation = Invocation::named(name, args, context);
            let names = if paths::is_trusted(file, context) {
                vec![name, paths::name_of(file)]
            } else {
                Vec::new()
            };
            self.matches(&invocation, &names, &[file]) && configured(&invocation).is_empty()
        };
        let as_script = |at: usize| {
            let script = Path::new(&args[at].text);
            let script = context
                .host
                .cwd()
                .filter(|_| script.is_relative())
                .unwrap_or_default()
                .join(script);
            // A relative path was relative to the parent's folder, which is not known for sure.
            (Path::new(&args[at].text).is_absolute() || matches!(self, Self::At(_)))
                && as_program(&paths::tidy(&script), &args[at..])
        };
        !harness::is_harness(&parent.path, &parent.argv)
            && (as_program(&parent.path, &args)
                || (paths::is_trusted(&parent.path, context)
                    && script_index(&parent.path, &args, context).is_some_and(as_script)))
    }
}

/// Where the script is among an interpreter's arguments.
pub(crate) fn script_index(interpreter: &Path, args: &[Arg], context: &Context) -> Option<usize> {
    let invocation = Invocation::named(paths::name_of(interpreter), args, context);
    match (invocation.program.role, read_call(args).input) {
        (Role::Shell, ShellInput::File(at)) => Some(at),
        (Role::Interpreter, _) => {
            let first = invocation.parsed().operands.first()?.at;
            let before = Invocation::named(invocation.name(), &args[..first], context);
            (!before.parsed().has_any(&invocation.program.code_options)).then_some(first)
        }
        _ => None,
    }
}

/// Whether a process is a `sh -c` or a launcher such as `env`, which stands for its own parent.
fn only_passes_on(process: &Process, context: &Context) -> bool {
    let program = catalogue::find(paths::name_of(&process.path));
    let is_inline_shell = program.role == Role::Shell
        && matches!(read_call(&process.argv).input, ShellInput::Command(_));
    (is_inline_shell || program.runs.transparent) && paths::is_trusted(&process.path, context)
}

/// How many operands the subcommand `words` takes up, or whether it could yet turn out to be there.
pub(crate) fn subcommand_end(invocation: &Invocation, words: &[&str]) -> Result<usize, Truth> {
    let operands = &invocation.parsed().operands;
    // An operand that may be an option's value is tried both ways, so there can be several ends.
    let mut ends = vec![0];
    for (position, wanted) in words.iter().enumerate() {
        if *wanted == GROUPS && position + 1 < words.len() {
            ends = past_groups(invocation, &ends);
            continue;
        }
        let (mut found, mut is_unsure, mut is_reached) = (Vec::new(), false, false);
        for (index, operand) in operands.iter().enumerate().skip(ends[0]) {
            is_reached |= ends.binary_search(&index).is_ok();
            let arg = &invocation.args[operand.at];
            if is_reached && is_spelled(wanted, &arg.text) {
                found.push(index + 1);
            }
            is_unsure |= is_reached && !operand.may_be_value && !arg.is_known();
            is_reached &= operand.may_be_value;
            if !is_reached && ends.last() <= Some(&index) {
                break;
            }
        }
        if found.is_empty() {
            return Err(Truth::of(false, is_unsure));
        }
        ends = found;
    }
    Ok(ends[0])
}

/// Whether a word is one of the globs in `wanted`, which are joined by `|`.
fn is_spelled(wanted: &str, word: &str) -> bool {
    wanted.split('|').any(|glob| glob::matches(glob, word))
}

/// Each place among the operands that one of `starts` leads to without passing a verb.
fn past_groups(invocation: &Invocation, starts: &[usize]) -> Vec<usize> {
    let operands = &invocation.parsed().operands;
    let is_verb = |operand: &Operand| {
        let word = &invocation.args[operand.at].text;
        !operand.may_be_value && VERBS.split_ascii_whitespace().any(|verb| verb == word)
    };
    let (mut places, mut is_reached) = (Vec::new(), false);
    for index in starts[0]..=operands.len() {
        is_reached |= starts.binary_search(&index).is_ok();
        if is_reached {
            places.push(index);
            is_reached = !operands.get(index).is_some_and(is_verb);
        }
    }
    places
}
