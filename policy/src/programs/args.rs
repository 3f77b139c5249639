//! Sorts a program's arguments into flags, operands and the command that it carries.

use std::ops::Range;

use super::{Form, Inert, Opt, Program, Role, Set, Syntax, Takes};
use crate::shell::call::{ShellInput, read_call};
use crate::words::{Arg, UNKNOWN};

pub(crate) struct Flag {
    /// As it was given, without its value: `-r`, `--rec`.
    pub name: String,
    option: Option<&'static Opt>,
    /// The argument that holds its value, and the value's offset there.
    pub value: Option<(usize, usize)>,
    pub changes_folder: bool,
}

impl Flag {
    pub(super) fn unknown(name: &str, value: Option<(usize, usize)>) -> Self {
        Self {
            name: name.to_owned(),
            option: None,
            value,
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

    pub fn is_any(&self, wanted: &Set) -> bool {
        wanted.iter().any(|wanted| self.is(wanted))
    }

    pub fn value(&self, args: &[Arg]) -> Option<Arg> {
        self.value.map(|(at, offset)| args[at].tail(offset))
    }
}

pub(crate) struct Operand {
    pub at: usize,
    /// It follows an option that is not in the data, so it may be that option's value.
    pub may_be_value: bool,
}

pub(crate) struct Parsed {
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
    /// The commands of `find -exec`, and whether a test comes before each.
    pub execs: Vec<(Range<usize>, bool)>,
    /// `find` removes everything that it visits.
    pub is_unfiltered: bool,
}

impl Parsed {
    pub fn new(program: &'static Program, args: &[Arg]) -> Self {
        let mut parsed = Self {
            grammar: program,
            flags: Vec::new(),
            operands: Vec::new(),
            subcommands: 0,
            command: None,
            may_have_more_flags: false,
            execs: Vec::new(),
            is_unfiltered: false,
        };
        if program.syntax == Syntax::Find {
            super::find::read(&mut parsed, args);
        } else {
            Reader {
                parsed: &mut parsed,
                args,
                at: 1,
                in_force: vec![program],
                is_open_ended: false,
            }
            .read(program);
        }
        parsed
    }

    /// The last flag that is `wanted` or cancels it, if it is `wanted`.
    pub fn flag(&self, wanted: &str) -> Option<&Flag> {
        let cancels = |flag: &Flag| {
            flag.name.strip_prefix("--no-").is_some_and(|name| {
                let option = self
                    .grammar
                    .options
                    .0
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

    pub fn has_any(&self, wanted: &Set) -> bool {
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
                .filter(|_| grammar.runs.form != Form::File)
                .unwrap_or(args.len()),
        };
        let values = self
            .flags
            .iter()
            .filter(|f| f.is_any(&grammar.inert_options) || f.is_any(&grammar.runs.script_options));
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

struct Reader<'a> {
    parsed: &'a mut Parsed,
    args: &'a [Arg],
    at: usize,
    /// The program and subcommands whose options apply, outermost first.
    in_force: Vec<&'static Program>,
    /// The last flag is not in the data and has no value attached.
    is_open_ended: bool,
}

impl Reader<'_> {
    fn read(&mut self, program: &'static Program) {
        let mut takes_options = true;
        while let Some(arg) = self.args.get(self.at) {
            let word = arg.text.as_str();
            let may_be_value = std::mem::take(&mut self.is_open_ended);
            self.parsed.may_have_more_flags |=
                takes_options && word.trim_start_matches('-').starts_with(UNKNOWN);
            if takes_options && word == "--" {
                takes_options = false;
            } else if takes_options && word.len() > 1 && word.starts_with('-') {
                self.option(word);
                takes_options = program.syntax != Syntax::Signal;
            } else if self.operand(word, may_be_value, program) {
                takes_options &= program.syntax != Syntax::Signal;
            } else {
                self.parsed.command = Some(self.at);
                return;
            }
            self.at += 1;
        }
    }

    /// Takes an operand. False if it starts the carried command.
    fn operand(&mut self, word: &str, may_be_value: bool, program: &'static Program) -> bool {
        let parsed = &mut *self.parsed;
        let own = parsed.operands.len() - parsed.subcommands;
        let runs = &parsed.grammar.runs;
        let could_be_first =
            own == 0 || (own == 1 && parsed.operands[parsed.subcommands].may_be_value);
        let choices = if parsed.grammar.is_group {
            &program.subcommand
        } else {
            &parsed.grammar.subcommand
        };
        let subcommand = choices
            .iter()
            .find(|sub| could_be_first && sub.names.has(word));
        if subcommand.is_none()
            && runs.form != Form::Nothing
            && (own >= runs.skip || parsed.has_any(&runs.skip_unless))
        {
            // A lone `-` is `env`'s way to say -i.
            return runs.assignments && (word == "-" || word.find('=').is_some_and(|at| at > 0));
        }
        parsed.operands.push(Operand {
            at: self.at,
            may_be_value,
        });
        if program.syntax == Syntax::GlobalsFirst && !may_be_value && parsed.subcommands == 0 {
            self.in_force.clear();
        }
        if let Some(subcommand) = subcommand {
            if parsed.grammar.is_group {
                self.in_force.clear();
            }
            parsed.grammar = subcommand;
            parsed.subcommands = parsed.operands.len();
            self.in_force.push(subcommand);
        }
        true
    }

    fn known(&self, is_it: impl Fn(&str) -> bool) -> Option<&'static Opt> {
        let mut options = self
            .in_force
            .iter()
            .rev()
            .flat_map(|grammar| &grammar.options.0);
        options.find(|option| option.spellings.iter().any(|spelling| is_it(spelling)))
    }

    fn option(&mut self, word: &str) {
        let (name, attached) = word
            .split_once('=')
            .map_or((word, None), |(name, _)| (name, Some(name.len() + 1)));
        let exact = self.known(|spelling| spelling == name);
        let is_whole = self
            .in_force
            .iter()
            .any(|grammar| matches!(grammar.syntax, Syntax::WholeWords | Syntax::Signal));
        if word.starts_with("--") {
            let abbreviated =
                || self.known(|spelling| name.len() > 2 && spelling.starts_with(name));
            return self.push(name, exact.or_else(abbreviated), attached);
        }
        if is_whole || (exact.is_some() && name.len() > 2) {
            return self.push(name, exact, attached);
        }
        if name.len() > 2 {
            // For a program that is not in the data, this may be one flag and not a bundle.
            self.parsed.flags.push(Flag::unknown(
                name,
                attached.map(|offset| (self.at, offset)),
            ));
        }
        for (index, letter) in word
            .char_indices()
            .skip(1)
            .take_while(|(_, c)| c.is_ascii_alphanumeric())
        {
            let name = format!("-{letter}");
            let option = self.known(|spelling| spelling == name);
            let rest = (index + 1 < word.len()).then_some(index + 1);
            let takes_rest = option
                .map_or(self.parsed.grammar.syntax == Syntax::MostlyValues, |o| {
                    o.takes != Takes::Values(0)
                });
            self.push(&name, option, rest.filter(|_| takes_rest));
            if takes_rest {
                return;
            }
        }
    }

    fn push(&mut self, name: &str, option: Option<&'static Opt>, attached: Option<usize>) {
        let values = match option.map(|option| option.takes) {
            Some(Takes::Values(values)) => values,
            Some(Takes::Attached) => 0,
            None => {
                let next_is_flag = self
                    .args
                    .get(self.at + 1)
                    .is_none_or(|next| next.text.starts_with('-'));
                usize::from(self.parsed.grammar.syntax == Syntax::MostlyValues && !next_is_flag)
            }
        };
        let next = (values > 0 && self.at + 1 < self.args.len()).then_some((self.at + 1, 0));
        let mut flag = Flag {
            option,
            ..Flag::unknown(name, attached.map(|offset| (self.at, offset)).or(next))
        };
        flag.changes_folder = option.is_some()
            && self
                .in_force
                .iter()
                .any(|grammar| flag.is_any(&grammar.chdir));
        self.is_open_ended = option.is_none() && flag.value.is_none();
        self.at += values.saturating_sub(usize::from(attached.is_some()));
        self.parsed.flags.push(flag);
    }
}
