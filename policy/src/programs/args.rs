//! Sorts a program's arguments into flags, operands and the command that it carries.

use super::catalogue::{ArgSyntax, Certainty, CommandForm, KnownOption, Program, Takes};
use super::find;
use super::parsed::{Flag, Fork, Operand, ParsedArgs};
use crate::model::{Host, glob};
use crate::syntax::words::{Arg, UNKNOWN};

/// Past so many readings of one invocation, the rest are not looked for.
const MAX_READINGS: usize = 32;

/// The reading that rules see. Only a command that is certain to start is set apart in it.
pub(super) fn sort(program: &'static Program, args: &[Arg]) -> ParsedArgs {
    read(program, args, &[], false)
}

/// The ways in which a launcher could read its arguments, the likeliest first.
pub(super) struct Readings {
    pub all: Vec<ParsedArgs>,
    pub is_complete: bool,
}

/// Reads each option that is not in the data both with a value and without.
pub(super) fn readings(program: &'static Program, args: &[Arg], host: &dyn Host) -> Readings {
    let (mut all, mut choices) = (Vec::new(), vec![Vec::new()]);
    let mut is_complete = true;
    while let Some(taken) = choices.get(all.len()).cloned() {
        if !all.is_empty() && host.is_out_of_time() {
            break;
        }
        let parsed = read(program, args, &taken, true);
        for fork in parsed
            .forks
            .iter()
            .filter(|fork| Some(*fork) > taken.last())
        {
            is_complete &= choices.len() < MAX_READINGS;
            if is_complete {
                choices.push([&taken[..], &[*fork]].concat());
            }
        }
        all.push(parsed);
    }
    Readings { all, is_complete }
}

fn read(
    program: &'static Program,
    args: &[Arg],
    taken: &[Fork],
    finds_any_command: bool,
) -> ParsedArgs {
    let mut parsed = ParsedArgs::new(program);
    if program.syntax == ArgSyntax::Find {
        find::read(&mut parsed, args);
    } else {
        Reader {
            parsed: &mut parsed,
            args,
            at: 1,
            in_force: vec![program],
            is_open_ended: false,
            is_leading: true,
            taken,
            finds_any_command,
        }
        .read(program);
    }
    parsed
}

struct Reader<'a> {
    parsed: &'a mut ParsedArgs,
    args: &'a [Arg],
    at: usize,
    /// The program and subcommands whose options apply, outermost first.
    in_force: Vec<&'static Program>,
    /// The last flag is not in the data and has no value attached.
    is_open_ended: bool,
    /// Every operand since the last subcommand may be an option's value.
    is_leading: bool,
    /// The forks at which to take the less likely reading.
    taken: &'a [Fork],
    finds_any_command: bool,
}

impl Reader<'_> {
    fn read(&mut self, program: &'static Program) {
        let mut takes_options = true;
        while let Some(arg) = self.args.get(self.at) {
            let word = arg.text.as_str();
            let may_be_value = std::mem::take(&mut self.is_open_ended);
            self.parsed.may_have_more_flags |= takes_options
                && arg.found.is_none()
                && word.trim_start_matches('-').starts_with(UNKNOWN);
            if self.follows_prefix() && !may_be_value {
                self.parsed.command = Some(self.at);
                return;
            }
            if takes_options && word == "--" {
                takes_options = false;
                let runs = &self.parsed.grammar.runs;
                if runs.after_dashes && self.finds_command() && self.at + 1 < self.args.len() {
                    self.parsed.command = Some(self.at + 1);
                    return;
                }
            } else if takes_options && self.is_option(word) {
                self.option(word);
                takes_options = program.syntax != ArgSyntax::Signal;
            } else if self.operand(word, may_be_value, program) {
                takes_options &= program.syntax != ArgSyntax::Signal;
            } else {
                self.parsed.command = Some(self.at);
                return;
            }
            self.at += 1;
        }
    }

    /// A lone `-` is an operand, unless the data lists it, as for `su -`.
    fn is_option(&self, word: &str) -> bool {
        word.starts_with('-')
            && (word.len() > 1 || self.known(|spelling| spelling == word).is_some())
    }

    /// Whether the rest belongs to a program that an option has named, as after
    /// `docker run --entrypoint rm IMAGE`.
    fn follows_prefix(&self) -> bool {
        let (parsed, runs) = (&*self.parsed, &self.parsed.grammar.runs);
        runs.skip > 0
            && parsed
                .operands
                .last()
                .is_some_and(|last| last.at + 1 == self.at)
            && parsed.operands.len() - parsed.subcommands == runs.skip
            && parsed.has_any(&runs.prefix_options)
    }

    fn finds_command(&self) -> bool {
        let runs = &self.parsed.grammar.runs;
        runs.form != CommandForm::Nothing
            && (self.finds_any_command || runs.certainty == Certainty::Certain)
    }

    /// Notes that a value may start at `offset`. True if this reading takes the less likely way.
    fn fork(&mut self, offset: usize) -> bool {
        let grammar = self.parsed.grammar;
        let has_choices = grammar.is_group || !grammar.subcommand.is_empty();
        if grammar.runs.form != CommandForm::Nothing || (has_choices && self.is_leading) {
            self.parsed.forks.push((self.at, offset));
        }
        self.taken.contains(&(self.at, offset))
    }

    /// Takes an operand. False if it starts the carried command.
    fn operand(&mut self, word: &str, may_be_value: bool, program: &'static Program) -> bool {
        let finds_command = self.finds_command();
        let parsed = &mut *self.parsed;
        let own = parsed.operands.len() - parsed.subcommands;
        let runs = &parsed.grammar.runs;
        let choices = if parsed.grammar.is_group {
            &program.subcommand
        } else {
            &parsed.grammar.subcommand
        };
        let subcommand = choices
            .iter()
            .find(|sub| self.is_leading && sub.names.has(word));
        if subcommand.is_none()
            && finds_command
            && (own >= runs.skip || parsed.has_any(&runs.skip_unless))
        {
            // A lone `-` is `env`'s way to say -i.
            return runs.assignments && (word == "-" || word.find('=').is_some_and(|at| at > 0));
        }
        self.is_leading = subcommand.is_some() || (self.is_leading && may_be_value);
        parsed.operands.push(Operand {
            at: self.at,
            may_be_value,
        });
        if program.syntax == ArgSyntax::GlobalsFirst && !may_be_value && parsed.subcommands == 0 {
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

    fn known(&self, is_it: impl Fn(&str) -> bool) -> Option<&'static KnownOption> {
        let mut options = self
            .in_force
            .iter()
            .rev()
            .flat_map(|grammar| grammar.options.all());
        options.find(|option| option.spellings.iter().any(|spelling| is_it(spelling)))
    }

    fn option(&mut self, word: &str) {
        let (name, attached) = word
            .split_once('=')
            .map_or((word, None), |(name, _)| (name, Some(name.len() + 1)));
        let exact = self.known(|spelling| spelling == name);
        let is_whole = self.in_force.iter().any(|grammar| {
            let bare = name[1..]
                .trim_start_matches("SIG")
                .trim_start_matches("sig");
            let mut whole = grammar.whole_options.iter();
            matches!(grammar.syntax, ArgSyntax::WholeWords | ArgSyntax::Signal)
                || whole.any(|whole| glob::matches(whole, &bare.to_ascii_uppercase()))
        });
        if word.starts_with("--") {
            self.parsed.may_have_more_flags |= name.contains(UNKNOWN);
            let abbreviated =
                || self.known(|spelling| name.len() > 2 && spelling.starts_with(name));
            let option = exact.or_else(abbreviated);
            // What looks like an abbreviation may be an option of its own.
            return self.push(name, option, attached, exact.is_some());
        }
        if is_whole || (exact.is_some() && name.len() > 2) {
            return self.push(name, exact, attached, exact.is_some());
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
            .take_while(|(_, c)| c.is_ascii_alphanumeric() || "=+,".contains(*c))
        {
            let name = format!("-{letter}");
            let option = self.known(|spelling| spelling == name);
            if option.is_none() && !letter.is_ascii_alphanumeric() {
                return;
            }
            let rest = (index + 1 < word.len()).then_some(index + 1);
            let takes_rest = option
                .map_or(self.parsed.grammar.syntax == ArgSyntax::MostlyValues, |o| {
                    o.takes != Takes::Values(0)
                });
            let takes_rest =
                takes_rest ^ (option.is_none() && rest.is_some() && self.fork(index + 1));
            let is_sure = option.is_some() || rest.is_some();
            self.push(&name, option, rest.filter(|_| takes_rest), is_sure);
            if takes_rest {
                return;
            }
        }
        self.parsed.may_have_more_flags |= word.contains(UNKNOWN);
    }

    fn push(
        &mut self,
        name: &str,
        option: Option<&'static KnownOption>,
        attached: Option<usize>,
        is_sure: bool,
    ) {
        let next = self.args.get(self.at + 1);
        let may_take_next =
            !is_sure && attached.is_none() && next.is_some_and(|next| !next.text.starts_with('-'));
        let mut values = match option.map(|option| option.takes) {
            Some(Takes::Values(values)) => values,
            Some(Takes::Attached) => 0,
            None => {
                usize::from(self.parsed.grammar.syntax == ArgSyntax::MostlyValues && may_take_next)
            }
        };
        let is_other_way = may_take_next && self.fork(self.args[self.at].text.len());
        if is_other_way {
            values = usize::from(values == 0);
        }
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
        self.is_open_ended = option.is_none() && flag.value.is_none() && !is_other_way;
        flag.next_word = (self.is_open_ended && may_take_next).then_some(self.at + 1);
        self.at += values.saturating_sub(usize::from(attached.is_some()));
        self.parsed.flags.push(flag);
    }
}
