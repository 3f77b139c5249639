//! Foresees with which of the variables that choose a target an invocation will start.
//!
//! The walk only notes what the text does to the environment. The notes are read when a rule asks.
//! A wrong forecast costs a second question and no more, since the gate compares it with the exec.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use super::walk::Walker;
use crate::model::{AskedInvocation, Foresight, Variables, bytes};
use crate::programs::catalogue::{self, Effect, RunScope};
use crate::programs::invocation::Invocation;
use crate::programs::launch::{Launch, Launched};
use crate::rules::targets::{TARGETS, chooses_target, fits};
use crate::syntax::ast::{Flow, Word, name_length};
use crate::syntax::split::split_words;
use crate::syntax::words::{Arg, Cwd};

/// Past so many notes, every target is open.
const MAX_NOTES: usize = 256;
/// How often one walk reads a sourced file.
const MAX_READS: usize = 32;

#[derive(Default)]
pub(super) struct EnvironmentNotes {
    /// Each with how sure it is to hold, oldest first.
    notes: Vec<(EnvironmentChange, Foresight)>,
    is_full: bool,
    reads: Cell<usize>,
}

enum EnvironmentChange {
    /// The word `NAME=value`.
    Set(Arg),
    Unset(String),
    Clear,
    /// `set -a`.
    ExportsAll,
    /// This file is sourced.
    Sourced(Rc<Path>),
    /// Any variable may have been set.
    Unseen,
    /// The launcher of this name stands in front.
    Launcher(String),
}

impl EnvironmentNotes {
    pub fn len(&self) -> usize {
        self.notes.len()
    }

    /// Ends a scope that began when there were `start` notes.
    pub fn leave(&mut self, start: usize, flow: Flow) {
        match flow {
            Flow::Group => {}
            Flow::Branch => (self.notes[start..].iter_mut()).for_each(|it| it.1 = Foresight::Open),
            Flow::Subshell => self.notes.truncate(start),
        }
    }

    /// Forgets the assignments in front of a command, once it has run.
    pub fn remove(&mut self, prefix: std::ops::Range<usize>) {
        self.notes.drain(prefix);
    }
}

impl Walker<'_> {
    fn note(&mut self, change: EnvironmentChange, foresight: Foresight) {
        let environment = &mut self.environment;
        environment.is_full |= environment.notes.len() >= MAX_NOTES;
        // A command on another host is asked about as the local program that carries it.
        if !environment.is_full && self.asked.carrier.is_none() {
            environment.notes.push((change, foresight));
        }
    }

    /// Notes the assignments that start a command. With no program after them, they may not be exported.
    pub(super) fn note_assignments(&mut self, words: &[Word], has_program: bool) {
        let foresight = match has_program {
            true => Foresight::Sure,
            false => Foresight::Open,
        };
        for word in words.iter().take(MAX_NOTES + 1) {
            let assignment = self.expander(false).whole(word);
            self.note(EnvironmentChange::Set(assignment), foresight);
        }
    }

    /// Notes what a builtin such as `export` does. It may be skipped, as after `&&`, so it is never sure.
    pub(super) fn note_builtin(&mut self, effect: Effect, program: &Arg, rest: &[Arg]) {
        let exports_all = |arg: &Arg| {
            arg.text == "allexport" || arg.text.starts_with('-') && arg.text.contains('a')
        };
        if effect == Effect::SetOptions && rest.iter().any(exports_all) {
            self.note(EnvironmentChange::ExportsAll, Foresight::Open);
        }
        if ![Effect::Declare, Effect::Unset, Effect::SetsNamed].contains(&effect) {
            return;
        }
        let is_option = |arg: &&Arg| arg.text.starts_with(['-', '+']);
        let is_plain = !rest.iter().any(|arg| is_option(&arg))
            && ["export", "unset"].contains(&&*program.text);
        for arg in rest.iter().filter(|arg| !is_option(arg)) {
            let (change, is_followed) = match arg.text.split_at(name_length(&arg.text)) {
                (_, value) if value.starts_with(['=', '+']) => {
                    (EnvironmentChange::Set(arg.clone()), is_plain)
                }
                _ if !arg.is_known() => (EnvironmentChange::Unseen, false),
                // `export NAME` leaves it as open or as sure as it was.
                _ if is_plain && effect == Effect::Declare => continue,
                (name, _) => (EnvironmentChange::Unset(name.to_owned()), is_plain),
            };
            match is_followed {
                true => self.note(change, Foresight::Likely),
                false => self.note(change, Foresight::Open),
            }
        }
    }

    /// Notes what `launcher` does to the environment of what it starts.
    pub(super) fn note_launch(&mut self, launch: &Launch, launcher: &Invocation) {
        if matches!(launch.scope, RunScope::Shell | RunScope::Later) {
            let is_unseen = match &launch.what {
                Launched::File(file) => !fits(&TARGETS.neutral_files, &file.text),
                Launched::Script(script) => !script.is_known(),
                Launched::Words(_) | Launched::Tool(_) | Launched::Input => false,
            };
            if is_unseen {
                self.note(EnvironmentChange::Unseen, Foresight::Open);
                if let Launched::File(file) = &launch.what
                    && let Cwd::At(path) = launcher.cwd.join(file, self.judge.context)
                {
                    self.note(EnvironmentChange::Sourced(path), Foresight::Open);
                }
            }
            return;
        }
        let name = launcher.name();
        self.note(
            EnvironmentChange::Launcher(name.to_owned()),
            Foresight::Sure,
        );
        let parsed = launcher.parsed();
        for flag in parsed.flags.iter().filter(|_| name == "env") {
            if flag.is("--ignore-environment") {
                self.note(EnvironmentChange::Clear, Foresight::Sure);
            } else if let Some(unset) = flag.value(launcher.args).filter(|_| flag.is("--unset")) {
                self.note(EnvironmentChange::Unset(unset.text), Foresight::Sure);
            }
        }
        let command = match &launch.what {
            Launched::Words(words) => launcher.args.len().saturating_sub(words.len()),
            Launched::Script(_) | Launched::Tool(_) | Launched::File(_) | Launched::Input => {
                parsed.command.unwrap_or(0)
            }
        };
        let own = &launcher.args[..command];
        for arg in own.iter().filter(|_| launcher.program.runs.assignments) {
            if name_length(&arg.text) > 0 && arg.text.contains('=') {
                self.note(EnvironmentChange::Set(arg.clone()), Foresight::Sure);
            } else if arg.text == "-" {
                self.note(EnvironmentChange::Clear, Foresight::Sure);
            }
        }
    }

    /// The variables that a yes to `rule` is bound to here, and how sure that is. `unread` are words
    /// that no exec will show: the variables that fill their gaps are bound too.
    pub(super) fn foresee_target(&self, rule: &str, unread: &[Arg]) -> (Variables, Foresight) {
        let mut all = self.judge.context.host.variables();
        let mut set: HashMap<&str, (Option<&Arg>, Foresight)> = HashMap::new();
        let mut foresight = match self.environment.is_full {
            true => Foresight::Open,
            false => Foresight::Sure,
        };
        let (mut launchers, mut exports_all) = (Vec::new(), false);
        let mut unexported = Variables::new();
        for (change, sureness) in &self.environment.notes {
            match change {
                EnvironmentChange::Set(word) => {
                    let (name, rest) = word.text.split_at(name_length(&word.text));
                    let is_plain = word.is_known() && rest.starts_with('=');
                    let sureness = if is_plain { *sureness } else { Foresight::Open };
                    let shown = word.shown();
                    let value = shown.split_once('=').unwrap_or_default().1;
                    all.insert(name.to_owned(), bytes::to_path(value).into_owned().into());
                    set.insert(name, (Some(word), sureness));
                }
                EnvironmentChange::Unset(name) => {
                    all.remove(name);
                    set.insert(name, (None, *sureness));
                }
                EnvironmentChange::Clear => all.clear(),
                EnvironmentChange::ExportsAll => exports_all = true,
                EnvironmentChange::Sourced(file) => {
                    for (name, value, is_exported) in
                        assignments(&self.read(file).unwrap_or_default())
                    {
                        match is_exported || exports_all || all.contains_key(&name) {
                            true => all.insert(name, value.into()),
                            false => unexported.insert(name, value.into()),
                        };
                    }
                }
                EnvironmentChange::Unseen => foresight = Foresight::Open,
                EnvironmentChange::Launcher(name) => launchers.push(name.as_str()),
            }
        }
        set.retain(|name, _| chooses_target(name, rule));
        let words = set.values().filter_map(|(word, _)| *word).chain(unread);
        let fillers: Vec<_> = words.flat_map(variables_in).collect();
        all.retain(|name, _| chooses_target(name, rule) || fillers.contains(name));
        for (name, value) in unexported.into_iter().filter(|it| fillers.contains(&it.0)) {
            all.entry(name).or_insert(value);
        }
        let foresight = (set.values().map(|it| it.1)).fold(foresight, Foresight::max);
        let foresight = past_launchers(foresight, &launchers, !all.is_empty());
        (all, foresight)
    }

    /// For a question about text, whose target no exec will show. That may come from a dotenv file in a way
    /// that cannot be followed, as with `export $(xargs < .env)`, so the yes is bound to all that the file says.
    pub(super) fn bind_to_dotenv_files(&self, asked: &mut AskedInvocation) {
        let script = self.asked.scripts.last().map_or("", |script| script);
        let is_dotenv = |word: &&str| {
            let name = word.rsplit('/').next().unwrap_or_default();
            name.starts_with(".env") || name.ends_with(".env")
        };
        let words = script.split(|c: char| c.is_whitespace() || "'\"`;&|<>()=".contains(c));
        let host = self.judge.context.host;
        let (start, home) = (host.cwd().unwrap_or_default(), host.var_os("HOME"));
        let mut files = BTreeSet::new();
        for word in words.filter(is_dotenv) {
            let (first, rest) = word.split_once('/').unwrap_or_default();
            let (word, top) = match first.trim_matches(['$', '{', '}']) {
                "~" | "HOME" => (rest, home.as_ref().map(Path::new)),
                // What stood before the slash, as in `"$PWD"/.env`, is taken for the current folder.
                "PWD" | "" if !rest.is_empty() => {
                    files.insert(start.join(word));
                    (rest, None)
                }
                _ => (word, None),
            };
            let folders = [asked.folder.as_deref(), Some(&start)].map(|it| top.or(it));
            files.extend(folders.into_iter().flatten().map(|it| it.join(word)));
        }
        for (change, _) in &self.environment.notes {
            if let EnvironmentChange::Sourced(file) = change {
                files.insert(file.to_path_buf());
            }
        }
        for (file, text) in files.iter().filter_map(|it| Some((it, self.read(it)?))) {
            let file = file.strip_prefix(&start).unwrap_or(file).display();
            for (name, value, _) in assignments(&text) {
                let is_meant = chooses_target(&name, &asked.rule) || script.contains(&name);
                if is_meant && asked.variables.get(&name).is_none_or(|it| *it != *value) {
                    asked
                        .variables
                        .insert(format!("{file}:{name}"), value.into());
                }
            }
            asked
                .variables
                .insert(format!("{file}:(contents)"), text.into());
        }
    }

    fn read(&self, file: &Path) -> Option<String> {
        let reads = &self.environment.reads;
        reads.update(|reads| reads + 1);
        (reads.get() <= MAX_READS).then(|| self.judge.context.host.read_text(file))?
    }
}

/// The name and value in each line `[export] NAME=value`, and whether it has the `export`. A plain hook
/// learns of them no other way.
fn assignments(text: &str) -> Vec<(String, String, bool)> {
    let mut all = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        let exported = line.strip_prefix("export ");
        let line = exported.unwrap_or(line);
        // A comment can have a lone quote.
        let words =
            split_words(line).or_else(|_| split_words(line.split(" #").next().unwrap_or(line)));
        let words = words.unwrap_or_default();
        let pairs = words.iter().map_while(|word| word.split_once('='));
        let pairs = pairs.filter(|(name, _)| name_length(name) == name.len());
        all.extend(pairs.map(|(name, value)| (name.into(), value.into(), exported.is_some())));
    }
    all
}

/// Any launcher may set variables. A question is left to the exec only if there is sure to be one:
/// `python -m` and `bundle exec` run their tool in their own process.
fn past_launchers(foresight: Foresight, launchers: &[&str], has_variables: bool) -> Foresight {
    let mut opaque = launchers.to_vec();
    opaque.retain(|name| !catalogue::find(name).runs.transparent);
    let changes =
        |name: &&str| TARGETS.loaders.has(name) || has_variables && TARGETS.cleaners.has(name);
    let lists = [&TARGETS.loaders, &TARGETS.cleaners, &TARGETS.starters];
    if !(opaque.iter()).all(|name| lists.iter().any(|list| list.has(name))) {
        Foresight::Likely
    } else if opaque.iter().any(changes) {
        Foresight::Open
    } else if opaque.is_empty() {
        foresight
    } else {
        foresight.max(Foresight::Likely)
    }
}

/// The names after each `$` of a word that the text leaves open.
fn variables_in(word: &Arg) -> Vec<String> {
    let written = word.written.as_deref().filter(|_| !word.is_known());
    let starts = written.unwrap_or_default().split('$').skip(1);
    let starts = starts.map(|rest| rest.trim_start_matches('{'));
    starts
        .map(|rest| rest[..name_length(rest)].to_owned())
        .collect()
}
