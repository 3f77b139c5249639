//! `reads` and `edits`: the files that a command names, as a harness's file rules see them.
//!
//! Unlike other path conditions, these take a folder for all that it holds, expand a shell's glob,
//! and can spare single files, so `["*.env*", "!*.env.example"]` lets `cat .env.example README` pass.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::LazyLock;

use serde::Deserialize;

use super::path_globs::PathGlobs;
use super::places::NamedPlace;
use super::trial::Trial;
use super::truth::Truth;
use crate::model::{Context, Entry, bytes, data, glob, paths};
use crate::programs::catalogue::WordSet;
use crate::programs::invocation::Invocation;
use crate::programs::targets::{self, Target, Targets};
use crate::syntax::words::Arg;

/// A glob that stands for more files is left to the gate.
const MAX_EXPANDED: usize = 4096;

/// What is done with a file.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum FileAccess {
    /// Its content is shown or copied.
    Read,
    /// It is made, changed or removed.
    Edit,
}

/// `data/files.toml`, which explains each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileCommands {
    readers: WordSet,
    copiers: WordSet,
    listers: WordSet,
    loaders: WordSet,
    keys: BTreeMap<String, String>,
    editors: WordSet,
    excluding_options: WordSet,
    streams: Vec<String>,
    harness_files: Vec<String>,
}

static KNOWN: LazyLock<FileCommands> = LazyLock::new(|| data::read(data::digest!("files")));

#[derive(Debug, Default)]
pub(crate) struct FileSet {
    globs: Vec<String>,
    spared: Vec<String>,
}

impl FileSet {
    pub fn parse(written: Vec<String>) -> Result<Self, String> {
        let mut set = Self::default();
        for entry in written {
            let (list, path) = match entry.strip_prefix('!') {
                Some(path) => (&mut set.spared, path),
                None => (&mut set.globs, &*entry),
            };
            NamedPlace::parse_files(path)?;
            list.push(path.to_owned());
        }
        match set.spared.first().filter(|_| set.is_empty()) {
            Some(path) => Err(format!(
                "`!{path}` only spares a file; add what it is among"
            )),
            None => Ok(set),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    /// Whether an invocation uses one of the files. An exception has to cover all that it uses.
    pub(super) fn is_used(&self, access: FileAccess, trial: &Trial) -> Truth {
        if self.is_empty() {
            return Truth::Yes;
        }
        let (paths, is_unsure) = used_by(trial.invocation, access);
        let held = self.count(&paths, trial.invocation.context);
        match trial.is_exception {
            true => Truth::of(held > 0 && held == paths.len() && !is_unsure, false),
            false => Truth::of(held > 0, is_unsure),
        }
    }

    /// How many of `paths` it holds. They are absolute, with their folders resolved.
    pub fn count(&self, paths: &[PathBuf], context: &Context) -> usize {
        let count_where = |is_inside: bool| {
            let is_there = |path: &&PathBuf| path.starts_with(context.workspace) == is_inside;
            let mut paths = paths.iter().filter(is_there).peekable();
            if self.is_empty() || paths.peek().is_none() {
                return 0;
            }
            // `/**/*test*` is not about a project whose own folder has such a name.
            let from_here = |glob: &String| match is_inside && glob.starts_with("/**/") {
                true => glob[1..].to_owned(),
                false => glob.clone(),
            };
            let [globs, spared] = [&self.globs, &self.spared]
                .map(|all| PathGlobs::new(&Vec::from_iter(all.iter().map(from_here)), context));
            let is_stream = |path: &Path| PathGlobs::new(&KNOWN.streams, context).covers(path);
            let held = paths.filter(|path| globs.covers(path) && !spared.covers(path));
            held.filter(|path| !is_stream(path)).count()
        };
        count_where(true) + count_where(false)
    }
}

/// Whether a harness may be changing `path` for itself, and not for the agent. Its sandbox leaves
/// empty files where it has hidden something, and it removes them after each command.
pub(crate) fn is_harness_file(path: &Path, context: &Context) -> bool {
    paths::is_scratch(path, context)
        || PathGlobs::new(&KNOWN.harness_files, context).covers(path)
        || context.host.read_text(path).is_some_and(|it| it.is_empty())
}

/// The files and folders whose content an invocation is sure to take in.
pub(crate) fn opened_by(invocation: &Invocation) -> Vec<PathBuf> {
    if KNOWN.listers.has(invocation.name()) {
        return Vec::new();
    }
    let (mut paths, _) = used_by(invocation, FileAccess::Read);
    if KNOWN.loaders.has(invocation.name()) && !invocation.is_remote {
        let loaded = invocation.resolve(invocation.args.get(1).into_iter());
        paths.extend(loaded.known.into_iter().map(|target| target.path));
    }
    paths
}

/// The paths, each as it is named and as a symlink leads it, and whether there may be more.
fn used_by(invocation: &Invocation, access: FileAccess) -> (Vec<PathBuf>, bool) {
    let context = invocation.context;
    let (operands, redirected): (_, Vec<_>) = match access {
        _ if invocation.is_remote => return (Vec::new(), false),
        FileAccess::Read => {
            let inputs = invocation.redirections.iter();
            let inputs = inputs.filter(|from| matches!(&*from.operator, "<" | "<>"));
            let inputs = inputs.map(|from| &from.target);
            (read_operands(invocation), inputs.collect())
        }
        FileAccess::Edit => {
            let files = invocation.parsed().files(invocation.args);
            let edited = files.filter(|_| KNOWN.editors.has(invocation.name()));
            (edited.cloned().collect(), invocation.redirected().collect())
        }
    };
    let folder = invocation.working_folder();
    let resolved = [false, true].map(|follows| {
        [
            targets::resolve(operands.iter(), &folder, follows, false, context),
            targets::resolve(
                redirected.iter().copied(),
                &invocation.cwd,
                follows,
                false,
                context,
            ),
        ]
    });
    let written = (access == FileAccess::Edit).then(|| invocation.written_targets());
    let (mut paths, mut is_unsure) = (Vec::new(), false);
    for targets in resolved.iter().flatten().chain(written) {
        let Targets {
            known, findable, ..
        } = targets;
        is_unsure |= targets.is_unsure || !findable.is_empty();
        for target in known {
            is_unsure |= !target.wild.is_empty() && invocation.follows_others;
            match expanded(target, context) {
                Some(files) => paths.extend(files),
                None => is_unsure = true,
            }
        }
    }
    if access == FileAccess::Read && redirected.is_empty() && KNOWN.listers.has(invocation.name()) {
        paths.retain(|path| context.host.entry(path) == Some(Entry::Folder));
    }
    (paths, is_unsure)
}

fn read_operands(invocation: &Invocation) -> Vec<Arg> {
    let (name, args) = (invocation.name(), invocation.args);
    if let Some(key) = KNOWN.keys.get(name) {
        let keyed = args.iter().filter(|arg| arg.text.starts_with(key));
        return keyed.map(|arg| arg.tail(key.len())).collect();
    }
    if !KNOWN.readers.has(name) && !KNOWN.copiers.has(name) && !KNOWN.listers.has(name) {
        return Vec::new();
    }
    let parsed = invocation.parsed();
    let pairs = args.iter().zip(&args[1..]);
    let excluding = pairs.filter(|(option, _)| KNOWN.excluding_options.has(&option.text));
    let excluded: HashSet<_> = excluding.map(|(_, value)| ptr::from_ref(value)).collect();
    let files = parsed.files(args);
    let files = files.filter(|file| !excluded.contains(&ptr::from_ref(*file)));
    let mut files = Vec::from_iter(files.cloned());
    if KNOWN.copiers.has(name) && !parsed.has_any(&invocation.program.write_options) {
        files.pop();
    }
    files
}

/// What a shell makes of a target: the files that its glob matches, or else the glob itself.
fn expanded(target: &Target, context: &Context) -> Option<Vec<PathBuf>> {
    let mut paths = vec![target.path.clone()];
    for part in &target.wild {
        let matches = |name: &str| {
            (part.starts_with('.') || !name.starts_with('.')) && glob::matches(part, name)
        };
        let within = paths.iter().flat_map(|folder| {
            let names = context.host.list_names(folder).into_iter();
            let names = names.filter(|name| matches(&bytes::encode(name)));
            names.map(|name| folder.join(name))
        });
        paths = within.take(MAX_EXPANDED + 1).collect();
        if paths.len() > MAX_EXPANDED {
            return None;
        }
    }
    if paths.is_empty() {
        paths.push(target.path.join(bytes::to_path(&target.wild.join("/"))));
    }
    Some(paths)
}
