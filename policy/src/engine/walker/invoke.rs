//! Follows one simple command through functions, launchers and shells.

use std::rc::Rc;

use super::control::Enclosure;
use super::embedded::names_code;
use super::output_route;
use super::walk::{Output, Walked, Walker};
use crate::model::pace::while_in_time;
use crate::model::paths::base_name;
use crate::programs::catalogue::{self, Certainty, Role, RunScope};
use crate::programs::invocation::{Invocation, OutputRoute};
use crate::programs::launch::{Launch, Launched, possible_launches};
use crate::rules::patterns::subject::Stage;
use crate::syntax::ast::{Flow, Part, Redirect, Word};
use crate::syntax::call::{ShellInput, read_call};
use crate::syntax::position::{Candidate, Candidates, Position};
use crate::syntax::state::{StateKey, StateValue};
use crate::syntax::words::{Arg, Feed, Input, Redirection, UNKNOWN};

/// How many calls of the text's own functions are followed with their arguments.
const MAX_CALLS_FOLLOWED: usize = 32;
/// What judging an argument costs beside its bytes.
const COST_PER_ARG: usize = 16;
const STANDARD_INPUT: &[&str] = &["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0", "-"];

/// What a launcher hands to each command that it starts.
struct Start {
    folders: Candidates,
    has_own_home: bool,
}

impl Walker<'_> {
    pub(super) fn simple(
        &mut self,
        words: &[Word],
        redirects: &[Redirect],
        outer: &Input,
    ) -> Walked<Output> {
        let since = self.clock;
        let mut contents = Vec::new();
        let of_words = output_route::of_words(words, self.enclosure.output, self.judge.context);
        for word in words {
            contents.push(self.substitutions(&word.parts, outer, of_words)?);
        }
        let (redirections, input) = self.redirections(redirects, outer)?;
        let assignments = words.iter().take_while(|word| word.is_assignment()).count();
        let args = self.arguments(
            &words[assignments..],
            &contents[assignments..],
            since,
            self.is_guessing,
        );

        let doubts = self.doubts;
        let flow = if args.is_empty() || assignments == 0 {
            Flow::Group
        } else {
            Flow::Branch
        };
        let is_function = args.first().is_some_and(|name| {
            let function = self.state.get(&StateKey::Function(name.text.clone()));
            matches!(function, Some(StateValue::Body(_)))
        });
        let earlier_notes = self.environment.len();
        self.note_assignments(&words[..assignments], !args.is_empty());
        let prefix = earlier_notes..self.environment.len();
        let mut output = self.scoped(flow, |walker| {
            for word in while_in_time(&words[..assignments], walker.judge.context.host) {
                let assignment = walker.assign(word);
                (walker.masks).assign(&assignment, !args.is_empty(), &walker.judge)?;
            }
            walker.call(&args, &redirections, &input)
        })?;
        if self.doubts > doubts && !self.is_guessing {
            self.guess(&words[assignments..], redirects, &input)?;
        }
        if !args.is_empty() {
            self.environment.remove(prefix);
        }
        if !is_function {
            self.apply_builtin(&args, &words[assignments..]);
        }

        if redirections.iter().any(Redirection::takes_output) {
            output.text = Some(Feed::exact("", 0..0));
        }
        // Messages may be sent down the pipe among the paths.
        let keeps_apart = |to: &Redirection| to.target.text == "/dev/null";
        if let Some(feed) = &mut output.text {
            feed.found
                .take_if(|_| !redirections.iter().all(keeps_apart));
        }
        output.stage = self.judge.stage(output.stage, &redirections);
        Ok(output)
    }

    fn arguments(
        &mut self,
        words: &[Word],
        contents: &[Option<Feed>],
        since: usize,
        guess: bool,
    ) -> Vec<Arg> {
        let mut args = Vec::with_capacity(words.len());
        for (index, word) in while_in_time(words, self.judge.context.host).enumerate() {
            let is_computed = word
                .parts
                .iter()
                .any(|part| matches!(part, Part::Expansion(_)));
            for arg in self.expander(guess).fields(word) {
                let content = contents.get(index).cloned().flatten();
                args.push(Arg {
                    content,
                    since: is_computed.then_some(since),
                    ..arg
                });
            }
        }
        args
    }

    /// Judges a command again with the values that the text gave its variables.
    fn guess(&mut self, words: &[Word], redirects: &[Redirect], input: &Input) -> Walked<()> {
        let args = self.arguments(words, &[], self.clock, true);
        let mut redirections = Vec::new();
        for Redirect {
            descriptor,
            operator,
            target,
        } in redirects
            .iter()
            .filter(|redirect| redirect.operator != "<<<")
        {
            let target = self.expander(true).fields(target).pop().unwrap_or_default();
            redirections.push(Redirection {
                descriptor: *descriptor,
                operator: operator.clone(),
                target,
            });
        }
        self.is_guessing = true;
        let walked = self.scoped(Flow::Subshell, |walker| {
            walker.call(&args, &redirections, input)
        });
        self.is_guessing = false;
        walked.map(drop)
    }

    /// Runs a command as the shell would: an alias or a function comes before a program.
    fn call(
        &mut self,
        args: &[Arg],
        redirections: &[Redirection],
        input: &Input,
    ) -> Walked<Output> {
        let Some(name) = args.first().map(|arg| arg.text.clone()) else {
            return self.invoke(args, redirections, input);
        };
        // Whether aliases apply depends on the shell, so both readings are judged.
        let alias = StateKey::Alias(name.clone());
        if let Some(StateValue::Text(text)) = self.state.get(&alias) {
            let script = Arg::script(text, &args[1..], args[0].span.clone());
            self.scoped(Flow::Subshell, |walker| {
                walker.state.set(alias, StateValue::Unknown);
                walker.nested(&script, input)
            })?;
        }
        let Some(StateValue::Body(body)) = self.state.get(&StateKey::Function(name)).cloned()
        else {
            return self.invoke(args, redirections, input);
        };
        self.invoke(&[], redirections, input)?;
        if self.calls_followed >= MAX_CALLS_FOLLOWED {
            self.state.forget_variables();
            self.lose_folder();
            return Ok(Output::default());
        }
        // Calls from inside the body are not followed, which also ends recursion.
        let first = self.matches.len();
        let followed = std::mem::replace(&mut self.calls_followed, usize::MAX);
        let walked = self.scoped(Flow::Branch, |walker| {
            walker
                .state
                .set(StateKey::Arguments, StateValue::Arguments(Rc::from(args)));
            let enter = |enclosure: &mut Enclosure| enclosure.in_function = true;
            walker.enclosed(enter, |walker| {
                walker.with_jumps(false, |walker| {
                    walker.deeper(|walker| walker.command(&body, input))
                })
            })
        });
        self.calls_followed = followed + 1;
        // The body may have been read from other text than this command.
        self.point_at(&args[0].span, first, walked)
    }

    /// Judges a program with its arguments, and then whatever it would start.
    pub(crate) fn invoke_words(&mut self, args: &[Arg]) -> Walked<()> {
        self.invoke(args, &[], &Input::default()).map(drop)
    }

    pub(super) fn invoke(
        &mut self,
        args: &[Arg],
        redirections: &[Redirection],
        input: &Input,
    ) -> Walked<Output> {
        self.charge(args.iter().map(|arg| arg.text.len() + COST_PER_ARG).sum())?;
        let args = match args.first() {
            Some(program) if !self.has_known_name(program) => &[],
            _ => args,
        };
        let launchers = self.launchers.clone();
        let mut invocation = Invocation::new(args, self.judge.context);
        invocation.launchers = &launchers;
        invocation.follows_others = self.clock > launchers.len() || self.enclosure.in_loop;
        invocation.cwd = self.state.position.current.all()[0].cwd.clone();
        invocation.variables = self.git_variables();
        invocation.is_remote = self.is_remote;
        invocation.redirections = redirections;
        invocation.input = Some(input);
        invocation.output = self.enclosure.output;
        invocation.add_link_target();
        let code = invocation.code_since();
        invocation.code_from = self
            .judge
            .code_sources()
            .filter(|name| self.ran_since(name, code))
            .collect();
        self.charge(invocation.live_input().map_or(0, |feed| feed.text.len()))?;
        self.consult_judge(&invocation)?;
        self.masks.invoke(&invocation, self.clock, &self.judge)?;
        self.suspect_links(&invocation);

        self.clock += 1;
        if self
            .judge
            .code_sources()
            .any(|name| name == invocation.name())
        {
            self.last_run
                .insert(invocation.name().to_owned(), self.clock);
        }
        let written = invocation.written_args();
        self.written
            .extend(written.iter().map(|arg| arg.file_name().to_owned()));

        let inner = self.follow(&invocation, input)?;
        if self.note_folder_changes(&invocation) {
            self.state.position.failure = None;
        }
        let stage = self
            .judge
            .wants_stages()
            .then(|| Stage::new(&invocation, inner.stage));
        Ok(Output {
            text: inner.text.or_else(|| self.printed(&invocation, input)),
            stage,
        })
    }

    fn ran_since(&self, name: &str, since: Option<usize>) -> bool {
        self.last_run
            .get(name)
            .zip(since)
            .is_some_and(|(ran, since)| *ran > since)
    }

    /// Whether the program's name is in the text. Defers if anything about its file is not.
    fn has_known_name(&mut self, program: &Arg) -> bool {
        let name = program.file_name();
        let is_pattern = |text: &str| program.is_glob && text.contains(['*', '?', '[', '(']);
        let is_new = self.written.contains(name) && program.text.contains('/');
        if !program.is_known() || is_pattern(&program.text) || is_new {
            self.defer("the program", program);
        }
        !name.contains(UNKNOWN) && !is_pattern(name)
    }

    /// At the gate, judges the commands that an exec carries and no later exec would show whole.
    pub(crate) fn follow_exec(&mut self, invocation: &Invocation) -> Walked<()> {
        self.is_at_gate = true;
        self.follow(invocation, &Input::default()).map(drop)
    }

    fn follow(&mut self, invocation: &Invocation, input: &Input) -> Walked<Output> {
        if (invocation.program.role == Role::Shell || invocation.program.runs.assignments)
            && let Some(word) = invocation.args.iter().find(|arg| names_code(&arg.text))
        {
            self.defer("the effect of", word);
        }
        if invocation.program.role == Role::Shell {
            return self.scoped(Flow::Subshell, |walker| {
                walker.shell(invocation.args, input)
            });
        }
        if invocation.program.runs.assignments {
            let own = &invocation.args[..invocation.parsed().command.unwrap_or(0)];
            own.iter().for_each(|word| self.suspect_variable(word));
        }
        self.suspect_escapes(invocation);
        self.suspect_options(invocation);
        let mut output = Output::default();
        let mut launches = possible_launches(invocation).peekable();
        if launches.peek().is_none() {
            self.suspect_arguments(invocation);
            return Ok(output);
        }
        let start = Start {
            folders: self.state.position.current.map(|candidate| Candidate {
                cwd: invocation.working_folder_from(&candidate.cwd),
                ..*candidate
            }),
            has_own_home: invocation
                .args
                .iter()
                .any(|arg| arg.text.starts_with("HOME=")),
        };
        let mut is_explained = false;
        for launch in launches {
            is_explained |= launch.is_main || launch.certainty == Certainty::Loaded;
            let visit = |walker: &mut Self| {
                let enter = |enclosure: &mut Enclosure| {
                    enclosure.certainty = enclosure.certainty.max(launch.certainty);
                    // A program that an option names is a helper, whose output is read.
                    if matches!(launch.what, Launched::Tool(_)) {
                        enclosure.output = OutputRoute::Captured;
                    }
                };
                walker.enclosed(enter, |walker| {
                    walker.deeper(|walker| walker.launch(&launch, &start, invocation, input))
                })
            };
            let word = match &launch.what {
                Launched::Words(words) => words.first().unwrap_or(&invocation.args[0]),
                Launched::Script(word) | Launched::Tool(word) | Launched::File(word) => word,
                Launched::Input => &invocation.args[0],
            };
            if launch.certainty == Certainty::Suspected
                || (launch.certainty == Certainty::Possible && self.is_refused_by_name(word))
            {
                self.suspect(word, true, visit);
                continue;
            }
            let inner = match launch.scope {
                RunScope::Shell if launch.is_main => visit(self)?,
                RunScope::Later => self.later(visit)?,
                RunScope::Shell | RunScope::Child | RunScope::Daemon | RunScope::Remote => {
                    self.scoped(Flow::Subshell, visit)?
                }
            };
            if launch.is_main {
                output = inner;
            }
        }
        if !is_explained {
            self.suspect_arguments(invocation);
        }
        Ok(output)
    }

    fn launch(
        &mut self,
        launch: &Launch,
        start: &Start,
        launcher: &Invocation,
        input: &Input,
    ) -> Walked<Output> {
        let was_remote = self.is_remote;
        let carries = matches!(launch.scope, RunScope::Remote | RunScope::Daemon)
            && self.asked.carrier.is_none();
        if carries {
            self.asked.carrier = Some((launcher.args.to_vec(), launcher.cwd.clone()));
        }
        self.launchers.push(launcher.name().to_owned());
        self.note_launch(launch, launcher);
        if !matches!(launch.scope, RunScope::Shell | RunScope::Later) {
            self.is_remote |= launch.scope == RunScope::Remote;
            self.state.start_shell();
            self.state.set(StateKey::Arguments, StateValue::Unknown);
            self.state.position = Position::at(start.folders.clone());
            if self.is_remote || launch.moves {
                self.lose_folder();
            }
            self.pass_on_git_variables(launcher);
            if start.has_own_home {
                self.state
                    .set(StateKey::Variable("HOME".into()), StateValue::Unknown);
            }
        }
        let walked = match &launch.what {
            Launched::Words(args) => self.invoke(args, &[], input).inspect(|_| {
                if launch.scope == RunScope::Shell {
                    self.apply_builtin(args, &[]);
                }
            }),
            Launched::Script(script) => self.nested(script, input).map(Output::text_only),
            Launched::Tool(command) => self.tool(command),
            Launched::File(file) => self
                .script_file(file, input)
                .inspect(|_| self.state.forget_variables()),
            Launched::Input => self.script_input(&launcher.args[0], input),
        };
        self.is_remote = was_remote;
        self.asked.carrier.take_if(|_| carries);
        self.launchers.pop();
        walked
    }

    /// Judges a command that a program completes with arguments of its own, as git does.
    fn tool(&mut self, command: &Arg) -> Walked<Output> {
        let script = match command.text.contains([';', '&', '|', '(', '#', '\n']) {
            true => command.clone(),
            false => command.renamed(&format!("{} \"$@\"", command.text)),
        };
        // `ssh` with its host unknown is not a shell that reads what nobody wrote.
        let name = command.text.split(' ').next().unwrap_or_default();
        let is_transport = catalogue::find(base_name(name)).runs.scope == RunScope::Remote;
        let input = Input {
            text: is_transport.then(|| Feed::exact("", 0..0)),
            since: Some(self.clock),
            is_here_doc: false,
        };
        self.nested(&script, &input)
    }

    fn shell(&mut self, args: &[Arg], input: &Input) -> Walked<Output> {
        self.state.start_shell();
        self.state.set(StateKey::Arguments, StateValue::Unknown);
        match read_call(args).input {
            ShellInput::Command(at) => {
                let parameters = if at + 1 < args.len() {
                    &args[at + 1..]
                } else {
                    &args[..1]
                };
                self.state.set(
                    StateKey::Arguments,
                    StateValue::Arguments(Rc::from(parameters)),
                );
                self.set_options(&args[1..at]);
                self.search_text(&args[at].text)?;
                self.nested(&args[at], input).map(Output::text_only)
            }
            ShellInput::File(at) => self.script_file(&args[at], input),
            ShellInput::Stdin => self.script_input(&args[0], input),
            ShellInput::Nothing => Ok(Output::default()),
        }
    }

    /// Judges a file of shell text, if the command itself holds its content.
    fn script_file(&mut self, file: &Arg, input: &Input) -> Walked<Output> {
        if STANDARD_INPUT.contains(&file.text.as_str()) {
            return self.script_input(file, input);
        }
        self.fed_script(file.content.as_ref(), "the content of", file, input)
    }

    fn script_input(&mut self, reader: &Arg, input: &Input) -> Walked<Output> {
        let rest = Input {
            since: Some(self.clock),
            ..Input::default()
        };
        self.fed_script(input.text.as_ref(), "the input of", reader, &rest)
    }

    fn fed_script(
        &mut self,
        feed: Option<&Feed>,
        what: &str,
        word: &Arg,
        input: &Input,
    ) -> Walked<Output> {
        let Some(feed) = feed.filter(|feed| feed.is_exact) else {
            self.defer(what, word);
            return Ok(Output::default());
        };
        let script = Arg {
            span: feed.span.clone(),
            ..Arg::plain(&feed.text)
        };
        self.nested(&script, input).map(Output::text_only)
    }
}

impl Output {
    fn text_only(self) -> Self {
        Self {
            stage: None,
            ..self
        }
    }
}
