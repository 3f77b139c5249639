//! A program's arguments as flags, operands and the command that it carries.

use std::ops::Range;

use super::catalogue::{Certainty, CommandForm, Inert, KnownOption, Program, Role, WordSet};
use crate::syntax::call::{ShellInput, read_call};
use crate::syntax::found::Selection;
use crate::syntax::words::Arg;

pub(crate) struct Flag {
    /// As it was given, without its value: `-r`, `--rec`.
    pub name: String,
    pub(super) option: Option<&'static KnownOption>,
    /// The argument that holds its value, and the value's offset there.
    pub value: Option<(usize, usize)>,
    /// The argument after an option that is not in the data, which may be its value.
    pub(super) next_word: Option<usize>,
    pub changes_folder: bool,
}

impl Flag {
    pub(super) fn unknown(name: &str, value: Option<(usize, usize)>) -> Self {
        Self {
            name: name.to_owned(),
            option: None,
            value,
            next_word: None,
            changes_folder: false,
        }
    }

    /// Whether this is `wanted`, in any spelling.
    pub fn is(&self, wanted: &str) -> bool {
        match self.option {
            Some(option) => option.spellings.iter().any(|spelling| spelling == wanted),
            // `--force` is more likely an option of its own than short for `--force-all`.
            None => wanted.strip_prefix(&self.name).is_some_and(|rest| {
                rest.is_empty()
                    || (self.name.len() > 2
                        && self.name.starts_with("--")
                        && !rest.starts_with('-'))
            }),
        }
    }

    /// Whether the data lists it.
    pub fn is_known(&self) -> bool {
        self.option.is_some()
    }

    pub fn is_any(&self, wanted: &WordSet) -> bool {
        wanted.iter().any(|wanted| self.is(wanted))
    }

    /// Its value, so that `--mode complete` is `--mode=complete` for any program.
    pub fn value(&self, args: &[Arg]) -> Option<Arg> {
        let (at, offset) = self.value.or(self.next_word.map(|at| (at, 0)))?;
        Some(args[at].tail(offset))
    }
}

pub(crate) struct Operand {
    pub at: usize,
    /// It follows an option that is not in the data, so it may be that option's value.
    pub may_be_value: bool,
}

/// A place where an option that is not in the data may or may not take a value: the argument, and
/// the offset in it where the value would start.
pub(super) type Fork = (usize, usize);

pub(crate) struct ParsedArgs {
    /// The program, or the innermost subcommand that is in the data.
    pub grammar: &'static Program,
    pub flags: Vec<Flag>,
    pub operands: Vec<Operand>,
    /// How many of the operands chose `grammar`.
    pub subcommands: usize,
    /// Where the command that a launcher carries starts.
    pub command: Option<usize>,
    /// An argument that is not known yet could turn out to be a flag.
    pub may_have_more_flags: bool,
    /// The commands of `find -exec`, and the files that reach each.
    pub execs: Vec<(Range<usize>, Selection)>,
    /// The files that reach `find -print0`.
    pub printed: Option<Selection>,
    /// `find` removes everything that it visits.
    pub is_unfiltered: bool,
    /// Where another reading could lead to another command.
    pub(super) forks: Vec<Fork>,
}

impl ParsedArgs {
    /// No arguments yet.
    pub(super) fn new(program: &'static Program) -> Self {
        Self {
            grammar: program,
            flags: Vec::new(),
            operands: Vec::new(),
            subcommands: 0,
            command: None,
            may_have_more_flags: false,
            execs: Vec::new(),
            printed: None,
            is_unfiltered: false,
            forks: Vec::new(),
        }
    }

    /// The last flag that is `wanted` or cancels it, if it is `wanted`.
    pub fn flag(&self, wanted: &str) -> Option<&Flag> {
        let cancels = |flag: &Flag| {
            flag.name.strip_prefix("--no-").is_some_and(|name| {
                let option = self
                    .grammar
                    .options
                    .all()
                    .iter()
                    .find(|option| option.spellings.iter().any(|s| s == wanted));
                let is_long = |spelling: &str| spelling.strip_prefix("--") == Some(name);
                is_long(wanted)
                    || option.is_some_and(|option| option.spellings.iter().any(|s| is_long(s)))
            })
        };
        self.flags
            .iter()
            .rev()
            .take_while(|flag| !cancels(flag))
            .find(|flag| flag.is(wanted))
    }

    pub fn has_any(&self, wanted: &WordSet) -> bool {
        self.flags.iter().any(|flag| flag.is_any(wanted))
    }

    /// The operand that is the program's script or pattern, as with `sed` and `grep`.
    fn script(&self) -> Option<usize> {
        let options = &self.grammar.script_first;
        let first = self.operands.get(self.subcommands)?;
        (!options.is_empty() && !self.has_any(options)).then_some(first.at)
    }

    /// The operands that could be files.
    pub fn files<'a>(&self, args: &'a [Arg]) -> impl Iterator<Item = &'a Arg> {
        let script = self.script();
        let operands = self.operands[self.subcommands..].iter();
        operands
            .filter(move |operand| Some(operand.at) != script)
            .map(|operand| &args[operand.at])
    }

    /// For each argument, whether it is inert or in another language than the shell's.
    pub fn text_only(&self, args: &[Arg]) -> Vec<bool> {
        let mut text_only = self.inert(args);
        let flags = self.flags.iter();
        let code = flags.filter(|flag| flag.is_any(&self.grammar.code_options));
        let subcommands = self.operands[..self.subcommands].last().map(|sub| sub.at);
        for at in code
            .filter_map(|flag| Some(flag.value?.0))
            .chain(self.script())
            .chain(subcommands)
        {
            text_only[at] = true;
        }
        text_only
    }

    /// For each argument, whether it is only text: a message, a pattern, or a command that is judged by itself.
    pub fn inert(&self, args: &[Arg]) -> Vec<bool> {
        let grammar = self.grammar;
        let mut inert = vec![false; args.len()];
        let carried = match read_call(args).input {
            _ if grammar.inert == Inert::Everything => self.operands[..self.subcommands]
                .last()
                .map_or(1, |sub| sub.at + 1),
            ShellInput::Command(at) if grammar.role == Role::Shell => at,
            _ => self
                .command
                .filter(|_| grammar.runs.form != CommandForm::File)
                .unwrap_or(args.len()),
        };
        let values = self.flags.iter().filter(|f| {
            f.is_any(&grammar.inert_options)
                || (grammar.runs.certainty == Certainty::Certain
                    && f.is_any(&grammar.runs.script_options))
        });
        let script = self.script().filter(|_| grammar.inert == Inert::Script);
        let execs = self.execs.iter().flat_map(|(words, _)| words.clone());
        for at in (carried..args.len())
            .chain(values.filter_map(|flag| Some(flag.value?.0)))
            .chain(script)
            .chain(execs)
        {
            inert[at] = true;
        }
        inert
    }
}
