//! Whether an invocation meets a rule's conditions.

use super::callee::{Callee, subcommand_end};
use super::files::{FileAccess, FileSet};
use super::patterns::Pattern;
use super::patterns::subject::{self, Subject};
use super::places::{NamedPlace, Reach};
use super::statements::{self, Statements};
use super::trial::Trial;
use super::truth::Truth;
use super::{origin, repository};
use crate::model::{Process, glob, paths};
use crate::programs::targets;
use crate::syntax::words::{Arg, UNKNOWN};

/// All that are given must hold. Within a list, one is enough.
#[derive(Debug, Default)]
pub(crate) struct Conditions {
    pub program: Vec<String>,
    pub subcommand: Vec<String>,
    pub flags: Vec<String>,
    pub operands: Vec<String>,
    pub max_operands: Option<usize>,
    pub paths: Vec<NamedPlace>,
    pub trees: Vec<NamedPlace>,
    pub reads: FileSet,
    pub edits: FileSet,
    pub writes: Vec<NamedPlace>,
    pub moves: Vec<NamedPlace>,
    pub mirrors: Vec<NamedPlace>,
    pub redirects: Vec<NamedPlace>,
    pub text: Option<Box<Pattern>>,
    pub in_script: Option<Box<Pattern>>,
    /// Globs over a statement's words.
    pub statement: Vec<String>,
    pub every_row: Option<bool>,
    pub by_tool: Option<bool>,
    pub by_agent: Option<bool>,
    pub in_temp_clone: Option<bool>,
    pub names_files: Option<bool>,
    pub parent: Vec<Callee>,
    pub under: Vec<String>,
    pub code_from: Vec<String>,
    pub shows_output: Option<bool>,
    pub has_input: Option<bool>,
    pub unfiltered: Option<bool>,
    pub forks_itself: Option<bool>,
    pub any: Vec<Conditions>,
    pub all: Vec<Conditions>,
    pub unless: Vec<Conditions>,
}

impl Conditions {
    /// How many conditions are given.
    pub fn count(&self) -> usize {
        let words = [
            &self.program,
            &self.subcommand,
            &self.flags,
            &self.operands,
            &self.under,
            &self.code_from,
            &self.statement,
        ]
        .map(Vec::is_empty);
        let places = [
            &self.paths,
            &self.trees,
            &self.writes,
            &self.moves,
            &self.mirrors,
            &self.redirects,
        ]
        .map(Vec::is_empty);
        let files = [&self.reads, &self.edits].map(FileSet::is_empty);
        let tables = [&self.any, &self.all, &self.unless].map(Vec::is_empty);
        let switches = [
            self.shows_output,
            self.has_input,
            self.unfiltered,
            self.forks_itself,
            self.every_row,
            self.by_tool,
            self.by_agent,
            self.in_temp_clone,
            self.names_files,
        ]
        .map(|switch| switch.is_none());
        let others = [
            self.max_operands.is_none(),
            self.text.is_none(),
            self.in_script.is_none(),
            self.parent.is_empty(),
        ];
        [&words[..], &places, &files, &tables, &switches, &others]
            .concat()
            .iter()
            .filter(|is_absent| !**is_absent)
            .count()
    }

    /// The files that it keeps from a harness's file tools: all of them, if it asks for nothing else.
    pub fn files_alone(&self, access: FileAccess) -> Option<&FileSet> {
        let files = match access {
            FileAccess::Read => &self.reads,
            FileAccess::Edit => &self.edits,
        };
        let is_alone = || self.count() == 1 + usize::from(self.by_agent == Some(true));
        (!files.is_empty() && is_alone()).then_some(files)
    }

    pub fn test(&self, trial: Trial) -> Truth {
        self.test_unless(trial, &mut std::iter::empty())
    }

    /// Tests it as if `more` stood in its `unless`.
    pub fn test_unless<'a>(
        &'a self,
        mut trial: Trial,
        more: &mut dyn Iterator<Item = &'a Self>,
    ) -> Truth {
        let invocation = trial.invocation;
        if !self.program.is_empty()
            && !self
                .program
                .iter()
                .any(|wanted| glob::matches(wanted, trial.name))
        {
            return Truth::No;
        }
        trial.is_program_named |= !self.program.is_empty();
        let mut truth = Truth::Yes;
        if !self.subcommand.is_empty() {
            let ends = self.subcommand.iter().map(|words| {
                subcommand_end(invocation, &words.split_whitespace().collect::<Vec<_>>())
            });
            match ends.max_by_key(|end| end.map_or_else(|truth| truth, |_| Truth::Yes)) {
                Some(Ok(taken)) => trial.taken = taken,
                Some(Err(Truth::Maybe)) if !trial.is_exception => truth = Truth::Maybe,
                _ => return Truth::No,
            }
        }

        // Cheapest first, so that the file system is rarely asked.
        let tests: [&dyn Fn() -> Truth; 12] = [
            &|| Truth::of(self.shape_holds(&trial), false),
            &|| self.flags_hold(&trial),
            &|| self.operands_hold(&trial),
            &|| test_each(&self.all, trial).min().unwrap_or(Truth::Yes),
            &|| test_each(&self.any, trial).max().unwrap_or(Truth::Yes),
            &|| self.text_holds(&trial),
            &|| self.statements_hold(&trial),
            &|| self.places_hold(&trial),
            &|| self.reads.is_used(FileAccess::Read, &trial),
            &|| self.edits.is_used(FileAccess::Edit, &trial),
            &|| self.repository_holds(&trial),
            &|| Truth::of(self.ancestry_holds(&trial), false),
        ];
        for test in tests {
            truth = truth.min(test());
            if truth == Truth::No {
                return truth;
            }
        }
        let exception = Trial {
            is_exception: !trial.is_exception,
            ..trial
        };
        self.unless
            .iter()
            .chain(more)
            .fold(truth, |truth, unless| match truth {
                Truth::No => truth,
                Truth::Maybe | Truth::Yes => truth.min(unless.test(exception).not()),
            })
    }

    fn shape_holds(&self, trial: &Trial) -> bool {
        let invocation = trial.invocation;
        let agrees =
            |wanted: Option<bool>, is_so: Option<bool>| wanted.is_none() || wanted == is_so;
        agrees(self.forks_itself, Some(invocation.forks_itself))
            && agrees(
                self.has_input,
                invocation.input.map(|input| input.since.is_some()),
            )
            && self
                .unfiltered
                .is_none_or(|wanted| wanted == invocation.parsed().is_unfiltered)
            && (self.in_script.as_ref()).is_none_or(|pattern| trial.is_in_script(pattern))
            && self
                .max_operands
                .is_none_or(|most| trial.operands().count() <= most)
            && (self.code_from.is_empty()
                || invocation
                    .code_from
                    .iter()
                    .any(|from| self.code_from.iter().any(|name| name == from)))
    }

    fn ancestry_holds(
        &self,
        Trial {
            invocation,
            ancestry,
            ..
        }: &Trial,
    ) -> bool {
        let context = invocation.context;
        let is_parent = |parent: &Callee| {
            !invocation.is_remote && parent.is_parent(ancestry.parents(), context)
        };
        let is_under = |name: &String| {
            let is_it = |above: &Process| {
                paths::name_of(&above.path) == name && paths::is_trusted(&above.path, context)
            };
            invocation.launchers.contains(name) || ancestry.parents().iter().any(is_it)
        };
        (self.parent.is_empty() || self.parent.iter().any(is_parent))
            && (self.under.is_empty() || self.under.iter().any(is_under))
            && self.by_tool.is_none_or(|wanted| {
                wanted == origin::is_tools_work(invocation, ancestry.parents())
            })
            && (self.by_agent)
                .is_none_or(|wanted| wanted == origin::is_agents_own(invocation, ancestry))
            && (self.shows_output).is_none_or(|wanted| wanted == origin::shows_output(invocation))
    }

    fn statements_hold(&self, trial: &Trial) -> Truth {
        if self.statement.is_empty() && self.every_row.is_none() {
            Truth::Yes
        } else if trial.is_program_named || statements::is_client(trial.invocation, trial.name) {
            let found = Statements::of(trial.invocation, trial.name);
            found.include(&self.statement, self.every_row, !trial.is_exception)
        } else {
            Truth::No
        }
    }

    fn repository_holds(&self, trial: &Trial) -> Truth {
        let agrees = |wanted: Option<bool>, test: &dyn Fn() -> Truth| match wanted {
            None => Truth::Yes,
            Some(true) => test(),
            Some(false) => test().not(),
        };
        let in_temp_clone = || match repository::acts_on_temp_clone(trial.invocation) {
            Truth::Maybe if !trial.may_be_in_temp => Truth::No,
            truth @ (Truth::No | Truth::Maybe | Truth::Yes) => truth,
        };
        let names_files = || repository::names_files(trial.invocation, trial.taken);
        agrees(self.in_temp_clone, &in_temp_clone).min(agrees(self.names_files, &names_files))
    }

    fn flags_hold<'a>(&'a self, trial: &Trial) -> Truth {
        if self.flags.is_empty() {
            return Truth::Yes;
        }
        let (args, parsed) = (trial.invocation.args, trial.invocation.parsed());
        let values = |name| {
            let given = parsed.flags.iter().filter(move |flag| flag.is(name));
            given.filter_map(|flag| Some(flag.value(args)?.text.to_lowercase()))
        };
        let mut with_values = self
            .flags
            .iter()
            .filter_map(|wanted| wanted.split_once('='));
        let may_be_given = parsed.may_have_more_flags
            || with_values.any(|(name, value)| {
                values(name).any(|given| could_match(&value.to_lowercase(), &given))
            });
        let is_given = |wanted: &'a String| match wanted.split_once('=') {
            Some((name, value)) => {
                values(name).any(|given| glob::matches(&value.to_lowercase(), &given))
            }
            // `--dry-run=false` does not give the flag.
            None => parsed.flag(wanted).is_some_and(|flag| {
                flag.value.is_none_or(|(at, offset)| {
                    offset == 0 || !matches!(&args[at].text[offset..], "false" | "none")
                })
            }),
        };
        Truth::of(
            self.flags.iter().any(is_given),
            may_be_given && !trial.is_exception,
        )
    }

    fn operands_hold(&self, trial: &Trial) -> Truth {
        if self.operands.is_empty() {
            return Truth::Yes;
        }
        let pairs = || {
            trial.operands().flat_map(|operand| {
                self.operands
                    .iter()
                    .map(move |wanted| (wanted, &operand.text))
            })
        };
        Truth::of(
            pairs().any(|(wanted, text)| glob::matches(wanted, text)),
            !trial.is_exception && pairs().any(|(wanted, text)| could_match(wanted, text)),
        )
    }

    fn text_holds(&self, trial: &Trial) -> Truth {
        let Some(pattern) = &self.text else {
            return Truth::Yes;
        };
        let subject = Subject::new(subject::pieces(trial.invocation, false), false);
        let is_found = pattern
            .find(&subject, trial.invocation.context.host)
            .map_or(!trial.is_exception, |found| found.is_some());
        Truth::of(
            is_found,
            !trial.is_exception && !trial.invocation.args.iter().all(Arg::is_known),
        )
    }

    fn places_hold(&self, trial: &Trial) -> Truth {
        let invocation = trial.invocation;
        let files = |places: &[NamedPlace], reach, has_destination| {
            trial.reach(places, &trial.files(has_destination), reach)
        };
        let redirects = |places: &[NamedPlace]| {
            let files = invocation.redirected();
            let targets = targets::resolve(
                files,
                &invocation.cwd,
                true,
                invocation.is_remote,
                invocation.context,
            );
            trial.reach(places, &targets, Reach::Itself)
        };
        let writes = |places: &[NamedPlace]| {
            let by_operand = trial.reach(places, invocation.written_targets(), Reach::Itself);
            by_operand.max(redirects(places))
        };
        let given = |places: &[NamedPlace], test: &dyn Fn(&[NamedPlace]) -> Truth| match places {
            [] => Truth::Yes,
            _ => test(places),
        };
        given(&self.paths, &|places| files(places, Reach::Itself, false))
            .min(given(&self.trees, &|places| {
                files(places, Reach::Tree, false)
            }))
            .min(given(&self.moves, &|places| {
                files(places, Reach::Tree, true)
            }))
            .min(given(&self.mirrors, &|places| {
                trial.reach(places, &trial.mirrored(), Reach::Tree)
            }))
            .min(given(&self.writes, &writes))
            .min(given(&self.redirects, &redirects))
    }
}

fn test_each<'a>(tables: &'a [Conditions], trial: Trial<'a>) -> impl Iterator<Item = Truth> {
    tables.iter().map(move |table| table.test(trial))
}

/// Whether `text` has an unknown part that could make it match the glob.
fn could_match(wanted: &str, text: &str) -> bool {
    let fixed = glob::fixed_start(wanted);
    text.split_once(UNKNOWN)
        .is_some_and(|(start, _)| fixed.starts_with(start) || start.starts_with(fixed))
}
