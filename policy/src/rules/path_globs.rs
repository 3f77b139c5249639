//! Path globs fixed to one workspace, so that matching a path costs no look at the machine.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::places::NamedPlace;
use crate::model::{Context, Entry, Host, bytes, glob, paths};

/// How many entries are looked at to find the symlinks that one glob matches.
pub const SHORT_SEARCH: usize = 2048;

/// Path globs as a policy writes them: with `~`, from the workspace, and with `*` and `**`.
#[derive(Clone, Debug, Default)]
pub struct PathGlobs(Vec<AnchoredGlob>);

/// The parts of a glob from its first wildcard on, and the path before them.
#[derive(Clone, Debug)]
pub(super) struct AnchoredGlob {
    pub start: PathBuf,
    pub wild: Vec<String>,
}

/// Globs, with what a search has found that they match.
pub(crate) struct SearchedGlobs {
    pub globs: PathGlobs,
    /// The regular files.
    pub files: Vec<PathBuf>,
    /// Whether those are all.
    pub is_complete: bool,
    /// Whether a folder matches.
    pub has_folder: bool,
}

impl PathGlobs {
    /// Fixes `globs` to a context. One that a policy would not load with matches nothing.
    pub fn new(globs: &[String], context: &Context) -> Self {
        let places = globs.iter().filter_map(|glob| NamedPlace::parse(glob).ok());
        Self(
            places
                .flat_map(|place| place.anchored(context, false))
                .collect(),
        )
    }

    /// The files of `place`, and those that its symlinks lead to. Each glob looks at `most` entries.
    pub(crate) fn through_links(
        place: &NamedPlace,
        most: usize,
        context: &Context,
    ) -> SearchedGlobs {
        let (mut files, mut is_complete, mut has_folder) = (Vec::new(), true, false);
        let mut links_in = |glob: &AnchoredGlob| {
            let mut entries = glob.entries_from(&glob.start, context.host);
            let mut targets = Vec::new();
            for (path, entry) in entries.by_ref().take(most) {
                match entry {
                    Entry::Symlink(_) if glob.covers(&path) => {
                        targets.push(paths::real(context.host, &path));
                    }
                    Entry::File { .. } if glob.covers(&path) => files.push(path),
                    Entry::Folder => has_folder |= glob.covers(&path),
                    _ => {}
                }
            }
            is_complete &= entries.next().is_none();
            targets
        };
        let mut globs = place.anchored(context, false);
        let mut targets = Vec::from_iter(globs.iter().flat_map(&mut links_in));
        // A link to a folder above, or to `/dev/null`, does not mean that nothing there may change.
        targets.retain(|target| {
            !target.starts_with("/dev")
                && !context.workspace.starts_with(target)
                && !globs.iter().any(|glob| glob.start.starts_with(target))
        });
        for start in targets {
            let glob = AnchoredGlob {
                start,
                wild: Vec::new(),
            };
            links_in(&glob);
            globs.push(glob);
        }
        SearchedGlobs {
            globs: Self(globs),
            files,
            is_complete,
            has_folder,
        }
    }

    /// Whether the last part of a glob matches `name`.
    pub(crate) fn end_like(&self, name: &OsStr) -> bool {
        self.0.iter().any(|glob| match glob.wild.last() {
            Some(last) => glob::matches(last, &bytes::encode(name)),
            None => glob.start.file_name() == Some(name),
        })
    }

    /// The files that match, at `top` or below it.
    pub(crate) fn files_in<'a>(
        &'a self,
        top: &'a Path,
        host: &'a dyn Host,
    ) -> impl Iterator<Item = PathBuf> {
        self.0.iter().flat_map(move |glob| {
            let top = if glob.start.starts_with(top) {
                &glob.start
            } else {
                top
            };
            let entries = glob.entries_from(top, host);
            let files =
                entries.filter(|(path, entry)| *entry != Entry::Folder && glob.covers(path));
            files.map(|(path, _)| path)
        })
    }

    /// Whether a glob matches `path` or a folder above it. `path` is absolute, with its folders
    /// resolved.
    pub fn covers(&self, path: &Path) -> bool {
        self.0.iter().any(|glob| glob.covers(path))
    }

    /// Whether something below `folder` matches, or a glob names a file there outright.
    pub(crate) fn reaches_into(&self, folder: &Path, host: &dyn Host) -> bool {
        self.0.iter().any(|glob| {
            let is_above = glob.start.starts_with(folder);
            let top = if is_above { &glob.start } else { folder };
            (is_above && glob.covers(top))
                || glob.entries(top, host).any(|(path, _)| glob.covers(&path))
        })
    }
}

impl AnchoredGlob {
    fn covers(&self, path: &Path) -> bool {
        self.fits(path, false)
    }

    /// With `is_partial`, also whether a path below this one could be covered.
    fn fits(&self, path: &Path, is_partial: bool) -> bool {
        let start = self.start.as_os_str().as_bytes();
        let start = start.strip_suffix(b"/").unwrap_or(start);
        match path.as_os_str().as_bytes().strip_prefix(start) {
            Some(rest @ ([] | [b'/', ..])) => {
                let rest = bytes::encode(OsStr::from_bytes(rest));
                starts_with_parts(rest.trim_start_matches('/'), &self.wild, is_partial)
            }
            _ => false,
        }
    }

    /// `top` itself, and then [`Self::entries`].
    fn entries_from(&self, top: &Path, host: &dyn Host) -> impl Iterator<Item = (PathBuf, Entry)> {
        let own = host.entry(top).map(|entry| (top.to_owned(), entry));
        own.into_iter().chain(self.entries(top, host))
    }

    /// What lies below `top` in the folders that could hold a match, shallowest first. What is
    /// neither a folder nor a match is not looked at, and given as a plain file.
    fn entries(&self, top: &Path, host: &dyn Host) -> impl Iterator<Item = (PathBuf, Entry)> {
        let mut folders = VecDeque::from([top.to_owned()]);
        let mut listed: Vec<(PathBuf, bool)> = Vec::new();
        std::iter::from_fn(move || {
            loop {
                let Some((path, may_be_folder)) = listed.pop() else {
                    let folder = folders.pop_front()?;
                    if self.fits(&folder, true) && host.entry(&folder) == Some(Entry::Folder) {
                        let names = host.list_kinds(&folder).into_iter();
                        listed.extend(
                            names.map(|(name, may_be_folder)| (folder.join(name), may_be_folder)),
                        );
                    }
                    continue;
                };
                let look = || match may_be_folder || self.covers(&path) {
                    true => host.entry(&path),
                    false => Some(Entry::File { executable: false }),
                };
                if self.fits(&path, true)
                    && let Some(entry) = look()
                {
                    folders.extend((entry == Entry::Folder).then(|| path.clone()));
                    return Some((path, entry));
                }
            }
        })
    }
}

/// Whether `wild` matches the first parts of a relative path.
fn starts_with_parts(path: &str, wild: &[String], is_partial: bool) -> bool {
    let Some((wanted, later)) = wild.split_first() else {
        return true;
    };
    let (part, rest) = path.split_once('/').unwrap_or((path, ""));
    if wanted == "**" {
        starts_with_parts(path, later, is_partial)
            || (!path.is_empty() && starts_with_parts(rest, wild, is_partial))
    } else if path.is_empty() {
        is_partial
    } else {
        glob::matches(wanted, part) && starts_with_parts(rest, later, is_partial)
    }
}
