//! Decides on reading a file that `[files] hide` may name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use execgate_rule_keys::Severity;

use super::strictest::Strictest;
use crate::model::matched_rule::ids;
use crate::model::{Context, Decision, Entry, FileChange, MatchedRule, Process, paths};
use crate::programs::invocation::Invocation;
use crate::rules::ancestry::Ancestry;
use crate::rules::callee::script_index;
use crate::rules::files;
use crate::rules::layer::Layer;
use crate::rules::path_globs::{self, PathGlobs};
use crate::rules::reason::Reason;
use crate::rules::trial::Trial;
use crate::rules::truth::Truth;
use crate::syntax::words::Arg;

const IN_FOLDER: &str = "This folder holds a file that the policy hides, and nothing here can keep a \
    search or a copy out of it. Name the files or the subfolder that you need.";

/// What a policy hides, as it was when [`crate::Policy::hidden_files`] looked.
#[derive(Debug)]
pub struct HiddenFiles {
    /// By layer and entry.
    globs: Vec<Vec<PathGlobs>>,
    /// The hidden files that the search has found.
    pub found: Vec<PathBuf>,
    /// Whether those are all.
    pub is_complete: bool,
    /// Whether a whole folder is hidden, so that a file of any name can be.
    pub has_folder: bool,
}

impl HiddenFiles {
    /// Each entry's rule is this, a colon and the entry.
    pub const RULE: &str = ids::HIDE;

    /// A search of so many entries is quick enough to be waited for.
    pub const SHORT_SEARCH: usize = path_globs::SHORT_SEARCH;

    pub(crate) fn new(layers: &[Layer], most: usize, context: &Context) -> Self {
        let (mut found, mut is_complete, mut has_folder) = (Vec::new(), true, false);
        let of_layer = |layer: &Layer| {
            Vec::from_iter(layer.hidden.entries.iter().map(|(place, _)| {
                let searched = PathGlobs::through_links(place, most, context);
                found.extend(searched.files);
                is_complete &= searched.is_complete;
                has_folder |= searched.has_folder;
                searched.globs
            }))
        };
        Self {
            globs: layers.iter().map(of_layer).collect(),
            found,
            is_complete,
            has_folder,
        }
    }

    /// Whether a rule's id is that of a hidden file.
    pub fn is_rule(id: &str) -> bool {
        ids::is_of_hide(id)
    }

    /// Whether an entry could name a file that is called `name`.
    pub fn may_name(&self, name: &OsStr) -> bool {
        self.globs
            .iter()
            .flatten()
            .any(|globs| globs.end_like(name))
    }

    /// Whether an entry names `path`, which is absolute and has its folders resolved.
    pub fn covers(&self, path: &Path) -> bool {
        self.globs.iter().flatten().any(|globs| globs.covers(path))
    }
}

/// A way to come by a file's content.
#[derive(Clone, Copy, Debug)]
pub enum Exposure<'a> {
    /// The file is opened for reading.
    Read(&'a Path),
    /// A file or folder is moved or linked from the first path to the second.
    Renamed(&'a Path, &'a Path),
}

impl Exposure<'_> {
    /// A file that `globs` match, and whose content would come within reach.
    fn of(self, globs: &PathGlobs, context: &Context) -> Option<PathBuf> {
        match self {
            Self::Read(file) => globs.covers(file).then(|| file.to_owned()),
            Self::Renamed(from, to) => globs.files_in(from, context.host).find(|file| {
                let below = file.strip_prefix(from).unwrap_or(file);
                !globs.covers(&PathBuf::from_iter(to.iter().chain(below)))
            }),
        }
    }
}

/// Decides on what the context's process is about to do. `layers` are some of `all`.
pub(crate) fn decide(
    layers: &[Layer],
    (all, hidden): (&[Layer], &HiddenFiles),
    exposure: Exposure,
    context: &Context,
) -> Decision {
    let mut strictest = Strictest::default();
    let is_chosen = |layer: &Layer| layers.as_ptr_range().contains(&std::ptr::from_ref(layer));
    for (layer, globs) in all.iter().zip(&hidden.globs).filter(|it| is_chosen(it.0)) {
        for (reason, globs) in layer.hidden.reasons().zip(globs) {
            if let Some(file) = exposure.of(globs, context)
                && !is_caller_excepted(layer, reason, context)
            {
                strictest.add(layer.severity(reason), || refusal(reason, &file));
            }
        }
    }
    strictest.decision
}

fn refusal(reason: &Reason, file: &Path) -> Box<MatchedRule> {
    Box::new(reason.refusal(&[file.to_string_lossy().into_owned()]))
}

/// An exception sees the process as the invocation that it was, under each of its names.
fn is_caller_excepted(layer: &Layer, reason: &Reason, context: &Context) -> bool {
    let caller = (layer.exceptions_to(reason).next()).and_then(|_| context.host.caller());
    let Some(caller) = caller else {
        return false;
    };
    let (args, ancestry) = (
        Arg::all_plain(&caller.argv),
        Ancestry::new(context.host, None),
    );
    let script = (!args.is_empty()).then(|| script_index(&caller.path, &args, context));
    let script = script
        .flatten()
        .map(|at| (args[at].file_name(), &args[at..]));
    let own = [
        Some(paths::name_of(&caller.path)),
        called_name(&caller, context),
    ];
    let own = own.into_iter().flatten().map(|name| (name, &args[..]));
    own.chain(script).any(|(name, args)| {
        let (invocation, name) = (Invocation::named(name, args, context), name.to_lowercase());
        excusal(layer, reason, Trial::new(&invocation, &ancestry, &name)) == Truth::Yes
    })
}

/// The name that a process was called by, if that leads to its file, as `python3` does to `python3.13`.
fn called_name<'a>(caller: &'a Process, context: &Context) -> Option<&'a str> {
    let called = caller.argv.first()?;
    let name = paths::base_name(called);
    let is_link = || paths::real(context.host, &Path::new("/usr/bin").join(called)) == caller.path;
    let is_unversioned =
        paths::without_version(name) == paths::without_version(paths::name_of(&caller.path));
    (is_unversioned || is_link()).then_some(name)
}

fn excusal(layer: &Layer, reason: &Reason, trial: Trial) -> Truth {
    let trial = Trial {
        is_exception: true,
        ..trial
    };
    let exceptions = layer.exceptions_to(reason).map(|it| it.test(trial));
    exceptions.max().unwrap_or(Truth::No)
}

/// The entries that name `path`. With `is_searched`, so do those that name a file below it.
fn hiding<'a>(
    layer: &'a Layer,
    path: &Path,
    is_searched: bool,
    context: &Context,
) -> impl Iterator<Item = (&'a Reason, Option<&'static str>)> + use<'a> {
    let is_folder = context.host.entry(path) == Some(Entry::Folder);
    let reasons = match (is_folder, is_searched) {
        (true, true) => layer.hidden.with_files_in(path, context),
        (true, false) => Vec::new(),
        (false, _) => layer
            .hidden
            .forbidding(&FileChange::new(path, false), context),
    };
    let message = is_folder.then_some(IN_FOLDER);
    reasons.into_iter().map(move |reason| (reason, message))
}

fn reworded(mut refusal: Box<MatchedRule>, message: Option<&str>) -> Box<MatchedRule> {
    if let Some(message) = message {
        message.clone_into(&mut refusal.message);
    }
    refusal
}

/// The static check. Where a gate will see each read, it is left the folders, questions and warnings.
pub(super) fn judge_text(layer: &Layer, trial: Trial, strictest: &mut Strictest) {
    if layer.hidden.entries.is_empty() {
        return;
    }
    let invocation = trial.invocation;
    for path in files::opened_by(invocation) {
        for (reason, message) in hiding(layer, &path, layer.is_ungated, invocation.context) {
            let severity = layer.severity(reason);
            if (layer.is_ungated || severity == Severity::Deny)
                && excusal(layer, reason, trial) == Truth::No
            {
                strictest.add(severity, || reworded(reason.refuse(invocation), message));
            }
        }
    }
}

/// Decides on a harness's file tool, which no exception reaches. `names` are those of one path.
pub(crate) fn decide_tool(
    layers: &[Layer],
    names: &[PathBuf],
    is_searched: bool,
    context: &Context,
) -> Decision {
    let mut strictest = Strictest::default();
    for layer in layers.iter().filter(|it| !it.hidden.entries.is_empty()) {
        // A new file has nothing to hide yet.
        for path in names.iter().filter(|it| context.host.entry(it).is_some()) {
            for (reason, message) in hiding(layer, path, is_searched, context) {
                strictest.add(layer.severity(reason), || {
                    reworded(refusal(reason, path), message)
                });
            }
        }
    }
    strictest.decision
}
