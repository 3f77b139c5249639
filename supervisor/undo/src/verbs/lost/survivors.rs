//! Looks for destroyed content: in each place where the task has been, and then in git.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use execgate_gate::proc::rights::Rights;
use rustix::fs::{MemfdFlags, memfd_create};

use super::destroyed::Destroyed;
use crate::apply::LiveDisk;
use crate::git;
use crate::log::Step;
use crate::model::{Content, Digest, paths};
use crate::plan::{DatabaseChange, Disk, Source, Versions};

pub struct Survivors<'a> {
    steps: &'a [&'a Step],
    pub versions: &'a Versions<'a>,
    pub disk: &'a LiveDisk,
    rights: &'a Rights,
}

/// What is on disk now, in the places that the task has touched.
#[derive(Default)]
struct Present {
    by_size: HashMap<u64, Vec<PathBuf>>,
    /// Files are read only once something of their size is looked for.
    digests: HashMap<u64, HashSet<Digest>>,
    link_targets: HashSet<PathBuf>,
}

impl<'a> Survivors<'a> {
    pub fn new(
        steps: &'a [&'a Step],
        versions: &'a Versions<'a>,
        disk: &'a LiveDisk,
        rights: &'a Rights,
    ) -> Self {
        Self {
            steps,
            versions,
            disk,
            rights,
        }
    }

    /// Where a name that `step` left is now, since later steps may have moved a folder above it.
    pub fn follow(&self, path: &Path, step: &Step) -> PathBuf {
        self.versions.trail(path, step).last().unwrap_or_default()
    }

    /// Those of `files` whose content is neither on disk nor in git.
    pub fn without_survivor<'d>(&self, files: Vec<Destroyed<'d>>) -> Vec<Destroyed<'d>> {
        if files.is_empty() {
            return files;
        }
        let mut present = self.look_around();
        let lost = self.lacking(files, &mut present).into_iter();
        let (mut grown, mut lost): (Vec<_>, _) = lost.partition(|it| it.foreign < it.length);
        // What the task had added is its own, so the start alone would do too.
        grown.iter_mut().for_each(|it| it.length = it.foreign);
        grown.retain(|it| it.length > 0);
        lost.extend(self.lacking(grown, &mut present));
        lost
    }

    fn lacking<'d>(
        &self,
        mut files: Vec<Destroyed<'d>>,
        present: &mut Present,
    ) -> Vec<Destroyed<'d>> {
        files.retain(|file| {
            match DatabaseChange::of(file.step, file.change).filter(|_| file.has_changed_log) {
                Some(database) => (database.rows_now(self.versions))
                    .is_none_or(|now| database.rows_before(self.versions) != Some(now)),
                None => !present.has(file, self.versions),
            }
        });

        let mut roots = HashMap::new();
        let mut by_root = BTreeMap::<Option<PathBuf>, Vec<Destroyed>>::new();
        for file in files {
            let folder = file.change.path.parent().unwrap_or(&file.change.path);
            let root = roots
                .entry(self.follow(folder, file.step))
                .or_insert_with_key(|folder| {
                    let mut above = folder.ancestors();
                    above.find(|at| at.join(".git").exists()).map(PathBuf::from)
                });
            let root = root.clone().filter(|_| !file.has_changed_log);
            by_root.entry(root).or_default().push(file);
        }
        let not_in_git = |(root, files): (Option<PathBuf>, _)| match root {
            Some(root) => self.not_held(&root, files),
            None => files,
        };
        by_root.into_iter().flat_map(not_in_git).collect()
    }

    fn look_around(&self) -> Present {
        let mut places = HashSet::new();
        for step in self.steps {
            let changes = step.outcome().changes.iter();
            for change in changes.filter(|change| !change.role.is_gits()) {
                places.extend(change.paths().map(PathBuf::from));
                places.insert(self.follow(change.left_at(), step));
            }
        }
        // In order, the walker finds most folders already open.
        let mut places = Vec::from_iter(places);
        places.sort_unstable_by(|one, other| paths::bytes(one).cmp(paths::bytes(other)));
        let mut present = Present::default();
        for place in places {
            let Ok(Some(found)) = self.disk.version(&place) else {
                continue;
            };
            if let Content::Target(target) = found.content {
                present.link_targets.insert(target);
            } else if found.status.is_file() {
                let alike = present.by_size.entry(found.status.size).or_default();
                alike.push(place);
            }
        }
        present
    }

    fn not_held<'d>(&self, root: &Path, files: Vec<Destroyed<'d>>) -> Vec<Destroyed<'d>> {
        let (mut asked, mut missing) = (Vec::new(), Vec::new());
        // One at a time, since there can be more files than descriptors.
        let mut contents = files.into_iter().filter_map(|file| {
            let content = self.open(&file).ok();
            match content {
                Some(_) => asked.push(file),
                None => missing.push(file),
            }
            content
        });
        let answers = git::holds(root, self.rights, &mut contents);
        let answers = asked.into_iter().zip(answers);
        missing.extend(answers.filter_map(|(file, is_held)| (!is_held).then_some(file)));
        missing
    }

    /// Git stores a symlink as a file that holds its target.
    fn open(&self, file: &Destroyed) -> io::Result<(File, u64)> {
        let stored = self.versions.stored(file.step, file.old);
        match stored.map_err(io::Error::other)?.0 {
            Source::Target(target) => {
                let mut content = File::from(memfd_create("target", MemfdFlags::CLOEXEC)?);
                content.write_all(paths::bytes(&target))?;
                Ok((content, paths::bytes(&target).len() as u64))
            }
            source @ (Source::Stored { .. }
            | Source::Disk { .. }
            | Source::Text(_)
            | Source::Nothing) => self.disk.open(&source.cut(file.length)),
        }
    }
}

impl Present {
    fn has(&mut self, file: &Destroyed, versions: &Versions) -> bool {
        if let Content::Target(target) = &file.old.content {
            return self.link_targets.contains(target);
        }
        let length = file.length;
        let Some(alike) = self.by_size.get(&length) else {
            return false;
        };
        let Some(wanted) = file.digest(versions) else {
            return false;
        };
        let digests = self.digests.entry(length).or_insert_with(|| {
            let sources = alike
                .iter()
                .cloned()
                .map(|path| Source::Disk { path, length });
            sources
                .filter_map(|source| versions.digest(&source))
                .collect()
        });
        digests.contains(&wanted)
    }
}
