//! Which changes are worth recording: all but a tool's churn and a task's own temp files.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use execgate_gate::proc::process::{self, Snapshot};
use execgate_gate::proc::view::OwnView;
use execgate_policy::{Context, PathGlobs};
use execgate_undo::capture::{Recorder, Target};
use execgate_undo::model::Actor;
use execgate_undo::model::paths::{bytes, lies_in, names};
use serde::Deserialize;

use super::temp_files::TempFiles;
use crate::config::data::built_in;
use crate::config::paths::{expand, resolve};

static LISTS: LazyLock<Lists> = LazyLock::new(|| built_in!("unkept"));

#[derive(Deserialize)]
struct Lists {
    never: Vec<PathBuf>,
    temp: Vec<PathBuf>,
    caches: Vec<PathBuf>,
    cache_tools: Vec<String>,
    harness_state: Vec<String>,
    mount_points: Vec<String>,
    sandboxes: Vec<String>,
    interpreters: Vec<String>,
    tool_folders: Vec<ToolFolder>,
}

#[derive(Deserialize)]
struct ToolFolder {
    names: Vec<String>,
    #[serde(default)]
    holds: Vec<String>,
    #[serde(default)]
    beside: Vec<String>,
    tools: Vec<String>,
}

/// The places of one supervisor that the lists are read against.
pub struct PlaceSettings {
    pub home: Option<PathBuf>,
    /// execgate's own files.
    pub own: Vec<PathBuf>,
    /// `$TMPDIR`.
    pub temp: Option<PathBuf>,
    /// `[undo] skip`.
    pub globs: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Ordinary,
    Never,
    Temp,
    Cache,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Worth {
    LeftOut,
    /// It is left out as one of the task's own temp files.
    OwnTemp,
    Remakeable,
    Ordinary,
}

impl Worth {
    pub fn is_recorded(self) -> bool {
        matches!(self, Self::Remakeable | Self::Ordinary)
    }
}

/// A caller and its ancestors within its command.
pub struct Family {
    pub processes: Vec<Snapshot>,
    programs: OnceCell<Vec<String>>,
    caller: OnceCell<Box<Family>>,
}

impl Family {
    pub fn new(processes: Vec<Snapshot>) -> Self {
        Self {
            processes,
            programs: OnceCell::new(),
            caller: OnceCell::new(),
        }
    }

    fn programs(&self) -> &[String] {
        self.programs.get_or_init(|| {
            let name = |word: &str| {
                word.split(' ')
                    .next()
                    .and_then(|it| it.rsplit('/').next())
                    .map(str::to_owned)
            };
            let mut all = Vec::new();
            for words in self.processes.iter().map(|one| process::argv(one.pid)) {
                all.extend(words.first().and_then(|word| name(word)));
                let is_interpreter = all
                    .last()
                    .is_some_and(|it| is_among(it, &LISTS.interpreters));
                // The text after `-c` or `-e` is the agent's own program.
                let script = words
                    .iter()
                    .skip(1)
                    .find(|word| !word.starts_with('-') || ["-c", "-e"].contains(&word.as_str()));
                all.extend(
                    script
                        .filter(|_| is_interpreter)
                        .and_then(|word| name(word)),
                );
            }
            all
        })
    }

    /// Whether the caller itself is one of `programs`.
    fn is_any(&self, programs: &[String]) -> bool {
        let alone = || Family::new(self.processes.iter().copied().take(1).collect()).into();
        self.caller.get_or_init(alone).has_any(programs)
    }

    fn has_any(&self, tools: &[String]) -> bool {
        self.programs()
            .iter()
            .any(|program| is_among(program, tools))
    }
}

fn rule_for(name: &OsStr) -> Option<&'static ToolFolder> {
    LISTS
        .tool_folders
        .iter()
        .find(|rule| is_among(name, &rule.names))
}

fn is_among(name: impl AsRef<OsStr>, patterns: &[String]) -> bool {
    let name = name.as_ref().as_bytes();
    patterns.iter().any(|it| match it.as_bytes() {
        [start @ .., b'*'] => name.starts_with(start),
        whole => name == whole,
    })
}

/// The lists, for one workspace.
pub struct Places {
    /// Nearest first.
    listed: Vec<(PathBuf, Place)>,
    workspace: PathBuf,
    harness_state: Vec<PathBuf>,
    globs: PathGlobs,
    /// Remembered, since deleting such a folder deletes the file that tells what it is.
    tool_folders: HashSet<PathBuf>,
    /// What a sandbox has made to mount on.
    placeholders: HashSet<PathBuf>,
    /// The last folder with no tool's name on the way to it.
    plain_folder: Vec<u8>,
}

impl Places {
    pub fn new(settings: &PlaceSettings, workspace: &Path) -> Self {
        let home = settings.home.as_deref();
        let place = |path: &PathBuf| match path.starts_with("~") {
            true => home.map(|home| expand(path, home, Some(home))),
            false => Some(resolve(path)),
        };
        let ordinary = home
            .into_iter()
            .chain([workspace])
            .map(|path| (path.to_owned(), Place::Ordinary));
        let lists = [
            (&LISTS.never, Place::Never),
            (&LISTS.temp, Place::Temp),
            (&LISTS.caches, Place::Cache),
        ];
        let mut listed: Vec<_> =
            ordinary
                .chain(settings.own.iter().map(|path| (path.clone(), Place::Never)))
                .chain(settings.temp.clone().map(|path| (path, Place::Temp)))
                .chain(lists.into_iter().flat_map(|(all, kind)| {
                    all.iter().filter_map(place).map(move |path| (path, kind))
                }))
                .collect();
        listed.sort_by_key(|(path, _)| std::cmp::Reverse(path.as_os_str().len()));
        let start = |text: &String| match text.strip_prefix("~/") {
            Some(rest) => Some(home?.join(rest)),
            None => Some(text.into()),
        };
        let context = Context {
            workspace,
            home,
            protected: &[],
            host: &OwnView { cwd: None },
        };
        Self {
            listed,
            workspace: workspace.to_owned(),
            // A harness may keep the workspace itself among its state.
            harness_state: LISTS
                .harness_state
                .iter()
                .filter_map(start)
                .filter(|start| !bytes(workspace).starts_with(bytes(start)))
                .collect(),
            globs: PathGlobs::new(&settings.globs, &context),
            tool_folders: HashSet::new(),
            placeholders: HashSet::new(),
            plain_folder: Vec::new(),
        }
    }

    pub fn worth(
        &mut self,
        target: &Target,
        family: &Family,
        step: &Recorder,
        temp: &TempFiles,
    ) -> Worth {
        let path = target.path;
        let nearest = self.listed.iter().find(|(folder, _)| lies_in(path, folder));
        let (top, place) = nearest.map_or((0, Place::Ordinary), |(folder, place)| {
            (folder.as_os_str().len(), *place)
        });
        if place == Place::Never
            || self.globs.covers(path)
            || self.is_placeholder(target, family, step)
            || step.header.actor == Actor::Harness && self.is_harness_state(target, step)
        {
            return if step.has_old_at(path) {
                Worth::Ordinary
            } else {
                Worth::LeftOut
            };
        }
        // Calls come folder by folder, and mostly no name on the way is a tool's.
        let start = bytes(path)
            .iter()
            .rposition(|&byte| byte == b'/')
            .map_or(0, |slash| slash + 1);
        let (folder, name) = bytes(path).split_at(start);
        if folder != self.plain_folder && !names(path).any(|name| rule_for(name).is_some()) {
            self.plain_folder = folder.to_vec();
        }
        let is_plain = folder == self.plain_folder && rule_for(OsStr::from_bytes(name)).is_none();
        let below = OsStr::from_bytes(&bytes(path)[top..]).as_ref();
        let tool_folder = if is_plain {
            None
        } else {
            self.tool_folder(target, below, family)
        };
        let is_churn = match (tool_folder, place) {
            // Where the step has made the folder above, it has to know of this one to take it away.
            (Some((folder, tools)), _) => {
                family.has_any(tools)
                    && !step.has_been_in(folder)
                    && !(folder == path && step.follows(path))
            }
            (None, Place::Cache) => {
                let owner = names(below).next().unwrap_or_default().to_string_lossy();
                let is_owner = family
                    .programs()
                    .iter()
                    .any(|program| program.len() > 2 && owner.starts_with(&**program));
                (is_owner || family.has_any(&LISTS.cache_tools)) && !step.follows(path)
            }
            (None, Place::Ordinary | Place::Never | Place::Temp) => false,
        };
        if is_churn {
            Worth::LeftOut
        } else if place != Place::Ordinary && !step.follows(path) && temp.is_own(target) {
            Worth::OwnTemp
        } else if tool_folder.is_some() || place == Place::Cache {
            Worth::Remakeable
        } else {
            Worth::Ordinary
        }
    }

    /// A sandbox makes empty files and folders for each command, and the harness removes them again.
    fn is_placeholder(&mut self, target: &Target, family: &Family, step: &Recorder) -> bool {
        let Some(found) = target.status else {
            let is_it = family.is_any(&LISTS.sandboxes);
            match is_it {
                true => self.placeholders.insert(target.path.to_owned()),
                false => !self.placeholders.is_empty() && self.placeholders.remove(target.path),
            };
            return is_it;
        };
        self.placeholders.contains(target.path)
            && (found.size == 0 || found.is_folder())
            && (step.header.actor == Actor::Harness || family.is_any(&LISTS.sandboxes))
    }

    fn is_harness_state(&self, target: &Target, step: &Recorder) -> bool {
        let is_mount_point = LISTS
            .mount_points
            .iter()
            .any(|name| target.path.ends_with(name))
            && target.status.is_none_or(|found| found.is_folder())
            && !step.has_been_in(target.path);
        // With a slash, so that the state's own folder counts too.
        let path = [bytes(target.path), b"/"].concat();
        let is_on_the_way =
            |start: &PathBuf| target.status.is_none() && bytes(start).starts_with(&path);
        is_mount_point
            || self
                .harness_state
                .iter()
                .any(|start| path.starts_with(bytes(start)) || is_on_the_way(start))
    }

    /// The tool's folder that the target is or lies in, with the tools that own it. Of several, one
    /// that is the family's own comes first, as `__pycache__` in `.venv` is Python's.
    fn tool_folder<'p>(
        &mut self,
        target: &Target<'p>,
        below: &Path,
        family: &Family,
    ) -> Option<(&'p Path, &'static [String])> {
        let mut found = None;
        for (name, folder) in names(below).rev().zip(target.path.ancestors()) {
            // Whatever its name, a folder that holds the workspace is no tool's.
            let Some(rule) = rule_for(name).filter(|_| !lies_in(&self.workspace, folder)) else {
                continue;
            };
            let inside = rule.holds.iter().map(|file| folder.join(file));
            let mut signs = inside
                .chain(rule.beside.iter().map(|file| folder.with_file_name(file)))
                .peekable();
            let is_it = self.tool_folders.contains(folder)
                || match folder.symlink_metadata() {
                    Ok(there) => {
                        there.is_dir()
                            && (signs.peek().is_none() || signs.any(|sign| sign.exists()))
                    }
                    // A `mkdir` that a tool's script runs could be making anything.
                    Err(_) => family.is_any(&rule.tools),
                };
            if is_it && !self.tool_folders.contains(folder) {
                self.tool_folders.insert(folder.to_owned());
            }
            if is_it && family.has_any(&rule.tools) {
                return Some((folder, &rule.tools));
            }
            found = is_it.then_some((folder, &rule.tools[..])).or(found);
        }
        found
    }
}
