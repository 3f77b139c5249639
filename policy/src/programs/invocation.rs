//! One program with its arguments: what both the static check and the gate judge.

use std::cell::OnceCell;
use std::ops::Range;

use super::catalogue::{self, Program, Role, Writes};
use super::parsed::ParsedArgs;
use super::targets::{self, Targets};
use super::{args, removal};
use crate::model::pace::while_in_time;
use crate::model::{Context, Entry, paths};
use crate::syntax::call::{ShellInput, read_call};
use crate::syntax::words::{Arg, Cwd, Feed, Input, PATH_MAX, Redirection, cover};

/// Where shell text sends a command's stdout.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum OutputRoute {
    /// Where the text's own goes, if only through programs that print their input.
    #[default]
    Inherited,
    /// There too, as in `echo $(...)`, which the gate cannot tell from a capture.
    Echoed,
    /// To a file, a variable or a program that uses it.
    Captured,
    /// Into a word of a program that may be given a mask, as in `git commit -m "$(cat <<EOF ...`.
    Remark,
}

pub(crate) struct Invocation<'a> {
    /// The program's plain names; the first is the one that it is judged as.
    pub names: Vec<String>,
    /// The program word and the arguments. Empty for redirections with no known program.
    pub args: &'a [Arg],
    pub program: &'static Program,
    pub context: &'a Context<'a>,
    pub cwd: Cwd,
    /// It runs on another host or in a container, so this machine's files say nothing of it.
    pub is_remote: bool,
    pub redirections: &'a [Redirection],
    /// None at the gate, which does not see it.
    pub input: Option<&'a Input>,
    pub output: OutputRoute,
    /// The watched programs whose output it would run as code.
    pub code_from: Vec<&'a str>,
    /// The launchers in front of it in the text.
    pub launchers: &'a [String],
    /// What the text has set of the variables that rules read.
    pub variables: Vec<(&'static str, Arg)>,
    /// It is a function that starts copies of itself without end.
    pub forks_itself: bool,
    /// Its arguments are judged under another name too, where it is known which of them are inert.
    pub is_alias: bool,
    /// Other commands of the text run first, and may make its file.
    pub follows_others: bool,
    parsed: OnceCell<ParsedArgs>,
    written: OnceCell<Targets>,
}

impl<'a> Invocation<'a> {
    pub fn new(args: &'a [Arg], context: &'a Context<'a>) -> Self {
        Self::named(args.first().map_or("", Arg::file_name), args, context)
    }

    pub fn named(name: &str, args: &'a [Arg], context: &'a Context<'a>) -> Self {
        Self {
            names: vec![name.to_owned()],
            args,
            program: catalogue::find(name),
            context,
            cwd: Cwd::Inherited,
            is_remote: false,
            redirections: &[],
            input: None,
            output: OutputRoute::Inherited,
            code_from: Vec::new(),
            launchers: &[],
            variables: Vec::new(),
            forks_itself: false,
            is_alias: false,
            follows_others: false,
            parsed: OnceCell::new(),
            written: OnceCell::new(),
        }
    }

    /// The same invocation under another of the program's names.
    pub fn renamed<'b>(&'b self, name: &str, args: &'b [Arg]) -> Invocation<'b> {
        let cwd = self.cwd.clone();
        Invocation {
            cwd,
            is_remote: self.is_remote,
            input: self.input,
            output: self.output,
            launchers: self.launchers,
            variables: self.variables.clone(),
            is_alias: true,
            ..Invocation::named(name, args, self.context)
        }
    }

    /// The same invocation in another folder.
    pub fn moved(&self, cwd: &Cwd) -> Self {
        Self {
            names: self.names.clone(),
            cwd: cwd.clone(),
            code_from: self.code_from.clone(),
            variables: self.variables.clone(),
            parsed: OnceCell::new(),
            written: OnceCell::new(),
            ..*self
        }
    }

    /// `git-reset --hard` as `git reset --hard`.
    pub fn undashed(args: &[Arg]) -> Option<Vec<Arg>> {
        let (word, rest) = args.split_first()?;
        let (name, subcommand) = word
            .file_name()
            .split_once('-')
            .filter(|(name, _)| catalogue::find(name).dashed)?;
        Some(
            [word.renamed(name), Arg::plain(subcommand)]
                .into_iter()
                .chain(rest.iter().cloned())
                .collect(),
        )
    }

    /// Its words for a reader, with the redirections that write.
    pub fn shown(&self) -> Vec<String> {
        let words = self.args.iter().map(|arg| arg.shown().into_owned());
        let needs_targets =
            self.args.is_empty() || self.program.role == Role::Builtin || self.program.inert_input;
        let writing = self
            .redirections
            .iter()
            .filter(|redirection| needs_targets && redirection.writes_file());
        words
            .chain(writing.map(|to| format!("{}{}", to.operator, to.target.shown())))
            .collect()
    }

    /// Whether it is an `rm` with no operand.
    pub fn does_nothing(&self) -> bool {
        self.program.needs_operand
            && self.parsed().operands.is_empty()
            && !self.parsed().may_have_more_flags
    }

    /// False if its arguments are known to be data, whatever they spell.
    pub fn may_take_commands(&self) -> bool {
        let program = self.program;
        let takes_data = match program.role {
            Role::Shell | Role::Builtin | Role::Database => true,
            Role::Interpreter => program.takes_data,
            Role::Other => program.takes_data || program.inert_input || program.can_write(),
        };
        let grammar = || self.parsed().grammar;
        (!takes_data && !grammar().takes_data)
            || program.runs.suspects
            || (!program.subcommand.is_empty() && grammar().runs.suspects)
    }

    pub fn name(&self) -> &str {
        &self.names[0]
    }

    pub fn parsed(&self) -> &ParsedArgs {
        self.parsed
            .get_or_init(|| args::sort(self.program, self.args))
    }

    /// Adds the name of the file that a path such as `./link` leads to.
    pub fn add_link_target(&mut self) {
        let Some(word) = self
            .args
            .first()
            .filter(|word| word.text.contains('/') && !self.is_remote)
        else {
            return;
        };
        let Cwd::At(path) = self.cwd.join(word, self.context) else {
            return;
        };
        if let Some(Entry::Symlink(_)) = self.context.host.entry(&path) {
            let real = paths::real(self.context.host, &path);
            self.names.push(paths::name_of(&real).to_owned());
        }
    }

    /// The bytes of the command from its first word to its last.
    pub fn span(&self) -> Range<usize> {
        let targets = self
            .redirections
            .iter()
            .map(|redirection| &redirection.target);
        cover(self.args.iter().chain(targets).map(|arg| &arg.span))
    }

    /// The folder that its operands are relative to, after options such as `git -C`.
    pub fn working_folder(&self) -> Cwd {
        self.working_folder_from(&self.cwd)
    }

    pub fn working_folder_from(&self, start: &Cwd) -> Cwd {
        let moves = self
            .parsed()
            .flags
            .iter()
            .filter(|flag| flag.changes_folder);
        while_in_time(moves, self.context.host)
            .filter_map(|flag| flag.value(self.args))
            .fold(start.clone(), |cwd, to| cwd.join(&to, self.context))
    }

    /// Text on its input that it acts on, as opposed to storing or filtering it.
    pub fn live_input(&self) -> Option<&Feed> {
        let input = self.input?;
        let is_live = match self.program.role {
            Role::Interpreter | Role::Database => true,
            Role::Shell | Role::Builtin => false,
            Role::Other => {
                input.is_here_doc
                    && !self.args.is_empty()
                    && !self.program.inert_input
                    && self.parsed().command.is_none()
            }
        };
        input.text.as_ref().filter(|_| is_live)
    }

    /// The walker's clock before the commands whose output this one would run as code.
    pub fn code_since(&self) -> Option<usize> {
        let code = match self.program.role {
            Role::Shell => match read_call(self.args).input {
                ShellInput::Command(at) | ShellInput::File(at) => self.args.get(at),
                ShellInput::Stdin => None,
                ShellInput::Nothing => return None,
            },
            _ if self.program.role == Role::Interpreter || self.program.runs.is_code() => {
                let parsed = self.parsed();
                let option = parsed
                    .flags
                    .iter()
                    .find(|flag| flag.is_any(&self.program.code_options));
                let at = option.and_then(|flag| flag.value).map(|(at, _)| at);
                at.or(parsed.operands.first().map(|operand| operand.at))
                    .or(parsed.command)
                    .map(|at| &self.args[at])
            }
            Role::Other | Role::Builtin | Role::Interpreter | Role::Database => return None,
        };
        match code {
            Some(arg) if !matches!(arg.text.as_str(), "-" | "/dev/stdin") => arg.since,
            _ => self.input?.since,
        }
    }

    /// The files that its own arguments tell it to change or remove.
    pub fn written_operands(&self) -> Vec<Arg> {
        let program = self.program;
        if !program.can_write() {
            return Vec::new();
        }
        let parsed = self.parsed();
        let named = parsed
            .flags
            .iter()
            .filter(|flag| flag.is_any(&program.write_options));
        let mut written: Vec<Arg> = named.filter_map(|flag| flag.value(self.args)).collect();
        if !program.writes_if.is_empty() && !parsed.has_any(&program.writes_if) {
            return written;
        }
        let mut operands: Vec<Arg> = parsed.files(self.args).cloned().collect();
        match program.writes {
            Writes::Nothing => {}
            Writes::Operands => written.append(&mut operands),
            Writes::OfOperand => written.extend(
                operands
                    .iter()
                    .filter(|arg| arg.text.starts_with("of="))
                    .map(|arg| arg.tail(3)),
            ),
            Writes::Destination | Writes::SourcesAndDestination => {
                let Some(destination) = written
                    .pop()
                    .or_else(|| operands.pop().filter(|_| !operands.is_empty()))
                else {
                    return written;
                };
                let inside = |source: &Arg| {
                    format!(
                        "{}/{}",
                        destination.text,
                        paths::base_name(source.text.trim_end_matches('/'))
                    )
                };
                let has_room = destination.text.len() < PATH_MAX;
                written.extend(operands.iter().filter(|_| has_room).map(|source| {
                    Arg {
                        is_glob: source.is_glob,
                        found: source
                            .found
                            .as_ref()
                            .and_then(|found| found.placed_in(&destination)),
                        ..destination.renamed(&inside(source))
                    }
                }));
                written.push(destination);
                if program.writes == Writes::SourcesAndDestination {
                    written.append(&mut operands);
                }
            }
        }
        written
    }

    /// Where [`Self::written_operands`] lead, and what `find` is sure to remove. Several rules ask,
    /// and each look costs system calls.
    pub fn written_targets(&self) -> &Targets {
        self.written.get_or_init(|| {
            let mut targets = self.resolve(self.written_operands().iter());
            targets.known.extend(removal::sure_losses(self));
            targets
        })
    }

    /// Where some of its operands lead.
    pub fn resolve<'b>(&self, operands: impl Iterator<Item = &'b Arg>) -> Targets {
        targets::resolve(
            operands,
            &self.working_folder(),
            self.program.follows_links,
            self.is_remote,
            self.context,
        )
    }

    /// The files that its output is redirected to.
    pub fn redirected(&self) -> impl Iterator<Item = &Arg> {
        self.redirections
            .iter()
            .filter(|redirection| redirection.writes_file())
            .map(|redirection| &redirection.target)
    }

    pub fn written_args(&self) -> Vec<Arg> {
        self.written_operands()
            .into_iter()
            .chain(self.redirected().cloned())
            .collect()
    }
}
