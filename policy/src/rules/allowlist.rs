//! Allowlist mode: whether a program's file and arguments have an entry.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use execgate_rule_keys::{AllowKeys, Severity};
use serde::Deserialize;

use super::ancestry::Ancestry;
use super::callee::Callee;
use super::patterns::Patterns;
use super::patterns::subject::{self, Subject};
use super::program_file::ProgramFile;
use super::reason::Reason;
use super::rule::callees;
use crate::model::matched_rule::ids;
use crate::model::name_index::NameIndex;
use crate::model::{Location, MatchedRule, bytes, data, paths};
use crate::programs::catalogue::Role;
use crate::programs::harness;
use crate::programs::invocation::Invocation;
use crate::programs::launch::launches;
use crate::syntax::words::Arg;

const OWN_PROGRAMS: [&str; 2] = ["execgate", "execgate-bash"];

static HELPERS: LazyLock<AllowedPrograms> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Helpers {
        allow: Vec<AllowKeys>,
    }
    let helpers: Helpers = data::read(data::digest!("helpers"));
    let mut entries = AllowedPrograms::default();
    for helper in helpers.allow {
        let read = |words| callees(words).expect("helpers.toml is tested");
        entries.push(read(&helper.program), read(&helper.parent));
    }
    entries
});

/// Programs, each with the parents that may start it. No parents means any.
#[derive(Debug, Default)]
pub(crate) struct AllowedPrograms {
    parents: Vec<Vec<Callee>>,
    by_name: NameIndex<(Callee, usize)>,
    by_path: Vec<(Callee, usize)>,
}

impl AllowedPrograms {
    pub fn push(&mut self, programs: Vec<Callee>, parents: Vec<Callee>) {
        for program in programs {
            match &program {
                Callee::Named(name, _) => self
                    .by_name
                    .insert(&name.clone(), (program, self.parents.len())),
                Callee::At(_) => self.by_path.push((program, self.parents.len())),
            }
        }
        self.parents.push(parents);
    }

    fn has_hidden_subcommand(&self, invocation: &Invocation, file: &ProgramFile) -> bool {
        let names = file.names();
        let mut named = names.iter().flat_map(|name| self.by_name.get(name));
        named.any(|(program, _)| {
            program.matches(invocation, &names, &[]) && !program.is_certain_in(invocation)
        })
    }

    fn allow(&self, invocation: &Invocation, file: &ProgramFile, ancestry: &Ancestry) -> bool {
        let (names, files) = (file.names(), file.paths());
        let named = names.iter().flat_map(|name| self.by_name.get(name));
        named.chain(&self.by_path).any(|(program, index)| {
            let parents = &self.parents[*index];
            program.matches(invocation, &names, &files)
                && program.is_certain_in(invocation)
                && (parents.is_empty()
                    || parents
                        .iter()
                        .any(|parent| parent.is_parent(ancestry.parents(), invocation.context)))
        })
    }
}

/// An allowlist's answer.
pub(crate) enum Admission {
    Allowed,
    /// Only run time can tell.
    Unsure,
    Unlisted(Box<MatchedRule>),
}

#[derive(Debug)]
pub(crate) struct Allowlist {
    pub patterns: Patterns<()>,
    pub entries: AllowedPrograms,
    pub location: Location,
}

impl Allowlist {
    pub fn new(location: Location) -> Self {
        Self {
            patterns: Patterns::default(),
            entries: AllowedPrograms::default(),
            location,
        }
    }

    pub fn judge(
        &self,
        invocation: &Invocation,
        file: &ProgramFile,
        ancestry: &Ancestry,
    ) -> Admission {
        if self.allows(invocation, file, ancestry)
            || self.allows_undashed(invocation, file, ancestry)
            || self.allows_script_of(invocation, file, ancestry)
            || (file.places.as_ref())
                .is_some_and(|(_, real)| invocation.context.host.is_execgate(real))
        {
            return Admission::Allowed;
        }
        // The gate may know better: it sees the real arguments, and a file that is not there yet.
        let name = invocation.name();
        let is_listed =
            self.patterns.words.contains(name) || self.entries.by_name.get(name).next().is_some();
        let word = &invocation.args[0];
        let is_missing =
            |(called, _): &(PathBuf, PathBuf)| invocation.context.host.entry(called).is_none();
        let may_be_made = is_listed && invocation.follows_others;
        let is_unplaced = file
            .places
            .as_ref()
            .is_none_or(|places| may_be_made && is_missing(places))
            && word.text.contains('/')
            && !invocation.is_remote;
        if is_unplaced
            || (is_listed
                && !file.trusted_names.is_empty()
                && !invocation.args.iter().all(Arg::is_known))
        {
            return Admission::Unsure;
        }
        let message = if file.trusted_names.is_empty() {
            "This file is in the workspace or a temp folder, and the allowlist does not give its path. Use an allowed program, or ask the user to list it."
        } else if self.entries.has_hidden_subcommand(invocation, file) {
            "An option hides which subcommand this runs, so the allowlist cannot admit it. Put options after the subcommand, or write them as --name=value."
        } else {
            "This command is not on the allowlist. Use an allowed one, or ask the user to list it."
        };
        let reason = Reason {
            id: ids::ALLOWLIST.into(),
            message: message.into(),
            location: self.location.clone(),
            severity: Severity::Deny,
        };
        let mut refusal = reason.refuse(invocation);
        refusal.missing_entry = Some(file.entry(invocation.context));
        Admission::Unlisted(refusal)
    }

    fn allows(&self, invocation: &Invocation, file: &ProgramFile, ancestry: &Ancestry) -> bool {
        let is_named = |entry: &str| {
            Callee::parse(entry)
                .is_ok_and(|callee| callee.matches(invocation, &file.names(), &file.paths()))
        };
        needs_no_entry(invocation, file)
            || self.has_pattern_for(invocation, file)
            || self.entries.allow(invocation, file, ancestry)
            || harness::is_orphaned_trial(invocation, &file.names(), ancestry.parents())
            || (!ancestry.parents().is_empty()
                && (HELPERS.allow(invocation, file, ancestry)
                    || harness::is_housekeeping(
                        invocation,
                        &file.names(),
                        &file.paths(),
                        ancestry.parents(),
                        is_named,
                    )))
    }

    /// Whether this is the `cargo-clippy` that an allowed `cargo clippy` becomes.
    fn allows_undashed(
        &self,
        invocation: &Invocation,
        file: &ProgramFile,
        ancestry: &Ancestry,
    ) -> bool {
        Invocation::undashed(invocation.args).is_some_and(|args| {
            let plain = Invocation::new(&args, invocation.context);
            file.names().contains(&invocation.args[0].file_name())
                && self.allows(&plain, &ProgramFile::named(plain.name()), ancestry)
        })
    }

    fn has_pattern_for(&self, invocation: &Invocation, file: &ProgramFile) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let subject = Subject::new(subject::pieces(invocation, false), false);
        // A pattern gives a path when it spells out the folders, in full or from the workspace.
        let allows = |program: &str| {
            let subject = subject.with_program(program);
            self.patterns
                .candidates(&subject.text)
                .into_iter()
                .any(|index| {
                    let (pattern, ()) = &self.patterns.entries[index];
                    let found = pattern
                        .find(&subject, invocation.context.host)
                        .ok()
                        .flatten();
                    found.is_some_and(|found| match program.rfind('/') {
                        Some(slash) => {
                            pattern.written.contains('/') && found.start == 0 && found.end > slash
                        }
                        None => true,
                    })
                })
        };
        let spellings = |path: &Path| {
            let inside = path.strip_prefix(invocation.context.workspace).ok();
            let relative = inside
                .into_iter()
                .flat_map(|inside| [Path::new(".").join(inside), inside.to_owned()]);
            relative
                .filter(|path| path.iter().count() > 1)
                .chain([path.to_owned()])
                .collect::<Vec<_>>()
        };
        file.names().into_iter().any(allows)
            || file
                .paths()
                .into_iter()
                .flat_map(spellings)
                .any(|path| allows(&bytes::encode(&path)))
    }

    /// Whether this is the interpreter that `#!/usr/bin/env NAME` starts for an allowed script.
    fn allows_script_of(
        &self,
        invocation: &Invocation,
        file: &ProgramFile,
        ancestry: &Ancestry,
    ) -> bool {
        let (args, context) = (invocation.args, invocation.context);
        let Some(at) = args
            .iter()
            .skip(1)
            .position(|arg| arg.text.contains('/'))
            .map(|at| at + 1)
        else {
            return false;
        };
        let path = invocation.cwd.join(&args[at], context).path(context);
        let Some(real) = path
            .filter(|_| invocation.input.is_none())
            .map(|path| paths::real(context.host, &path))
        else {
            return false;
        };
        let line = context.host.shebang(&real).unwrap_or_default();
        let mut words = line.split_whitespace();
        let is_env = words
            .next()
            .is_some_and(|first| paths::base_name(first) == "env");
        let words: Vec<&str> = words
            .skip_while(|word| word.starts_with('-') || word.contains('='))
            .collect();
        let script = Invocation::new(&args[at..], context);
        is_env
            && words.split_first().is_some_and(|(name, options)| {
                file.names().contains(name)
                    && options.iter().eq(args[1..at].iter().map(|arg| &arg.text))
            })
            && self.allows(
                &script,
                &ProgramFile::at(
                    &args[at].text,
                    &real,
                    script.name(),
                    &invocation.cwd,
                    context,
                ),
                ancestry,
            )
    }
}

/// Builtins, execgate itself, and shells and launchers that only pass on what is judged anyway.
fn needs_no_entry(invocation: &Invocation, file: &ProgramFile) -> bool {
    let names = file.names();
    let passes_on =
        || invocation.parsed().grammar.runs.transparent && launches(invocation).next().is_some();
    file.is_builtin
        || names.iter().any(|name| OWN_PROGRAMS.contains(name))
        || (names.contains(&invocation.name())
            && (invocation.program.role == Role::Shell || invocation.does_nothing() || passes_on()))
}
