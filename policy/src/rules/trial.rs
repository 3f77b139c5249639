//! An invocation as a rule meets it, and the files that its operands lead to.

use super::ancestry::Ancestry;
use super::patterns::Pattern;
use super::places::{self, NamedPlace, Reach};
use super::truth::Truth;
use crate::model::pace::while_in_time;
use crate::programs::invocation::Invocation;
use crate::programs::targets::{Target, Targets};
use crate::syntax::words::Arg;

/// An invocation under test.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub invocation: &'a Invocation<'a>,
    pub ancestry: &'a Ancestry<'a>,
    /// The program's name in lower case.
    pub name: &'a str,
    /// How many operands the subcommand took.
    pub taken: usize,
    /// An exception has to be in the text; `$x` does not earn one.
    pub is_exception: bool,
    /// A `program` condition has matched.
    pub is_program_named: bool,
    /// The text speaks of a temp folder, so a folder that is not known yet may be one.
    pub may_be_in_temp: bool,
    /// The shell text that it was found in.
    pub script: &'a str,
}

impl<'a> Trial<'a> {
    pub fn new(invocation: &'a Invocation<'a>, ancestry: &'a Ancestry<'a>, name: &'a str) -> Self {
        Self {
            invocation,
            ancestry,
            name,
            taken: 0,
            is_exception: false,
            is_program_named: false,
            may_be_in_temp: false,
            script: "",
        }
    }

    /// Whether the shell text around it matches. An exec comes to the gate without any.
    pub(super) fn is_in_script(&self, pattern: &Pattern) -> bool {
        let found = || pattern.search(self.script, 0, self.invocation.context.host);
        self.invocation.input.is_some() && found().map_or(!self.is_exception, |at| at.is_some())
    }

    /// The operands after the subcommand, with the words of a carried command.
    pub(super) fn operands(&self) -> impl Iterator<Item = &Arg> {
        let (args, parsed) = (self.invocation.args, self.invocation.parsed());
        let own = parsed
            .operands
            .iter()
            .skip(self.taken)
            .map(|operand| &args[operand.at]);
        own.chain(&args[parsed.command.unwrap_or(args.len())..])
    }

    /// Where the operands after the subcommand lead, less the last if that is a destination.
    pub(super) fn files(&self, has_destination: bool) -> Targets {
        let Invocation { args, program, .. } = *self.invocation;
        let (parsed, here) = (self.invocation.parsed(), Arg::plain("."));
        let taken = self.taken.saturating_sub(parsed.subcommands);
        let mut files: Vec<&Arg> = parsed.files(args).skip(taken).collect();
        if has_destination && !parsed.has_any(&program.write_options) {
            files.pop();
        }
        if files.is_empty() && parsed.grammar.acts_here {
            files.push(&here);
        }
        self.invocation.resolve(files.into_iter())
    }

    /// The folders that `rsync` makes like its sources. Only `source/` stands for the destination itself.
    pub(super) fn mirrored(&self) -> Targets {
        let invocation = self.invocation;
        let mut sources: Vec<&Arg> = invocation.parsed().files(invocation.args).collect();
        let Some(destination) = sources.pop() else {
            return Targets::default();
        };
        let folders = sources.iter().map(|source| {
            let inside = match source.file_name().rsplit(':').next() {
                None | Some("." | "..") => "",
                Some(name) => name,
            };
            Arg {
                is_glob: destination.is_glob,
                ..destination.renamed(&format!("{}/{inside}", destination.text))
            }
        });
        invocation.resolve(folders.collect::<Vec<_>>().iter())
    }

    /// A rule is met by any one target. An exception has to cover them all.
    pub(super) fn reach(&self, places: &[NamedPlace], targets: &Targets, reach: Reach) -> Truth {
        let Invocation {
            context, is_remote, ..
        } = *self.invocation;
        let Targets {
            known,
            findable,
            is_unsure,
        } = targets;
        if known.is_empty() && findable.is_empty() {
            return Truth::of(false, *is_unsure);
        }
        let located: Vec<_> = places
            .iter()
            .map(|place| place.locate(context, is_remote))
            .collect();
        let is_hit = |target: &Target| located.iter().any(|place| place.holds(target, reach));
        if self.is_exception {
            let is_sure = !is_unsure && findable.is_empty();
            return Truth::of(known.iter().all(is_hit), false).min(Truth::of(is_sure, true));
        }
        let is_whole_folder = || {
            reach == Reach::Tree && !is_remote && places::has_whole_folder(known, context, is_hit)
        };
        let mut in_time = while_in_time(known, context.host);
        let could_be_found = || {
            !findable.is_empty()
                && located
                    .iter()
                    .any(|place| place.could_hold(findable, reach))
        };
        let could_expand = || {
            let mut targets = while_in_time(known, context.host);
            targets.any(|it| {
                located
                    .iter()
                    .any(|place| place.could_hold_expanded(it, reach))
            })
        };
        match in_time.any(is_hit) || is_whole_folder() {
            true => Truth::Yes,
            false => Truth::of(false, *is_unsure || could_be_found() || could_expand()),
        }
    }
}
