//! Orders and folds what a task lost, and finds the command that brings each part back.
//!
//! Of two thousand lost files, the one that matters is usually unlike the others. So a file that
//! stands out gets a line of its own, all others that one step took from one folder share a line,
//! and each sort of line gets its turn at the top.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use execgate_policy::{is_control, quote};
use execgate_undo::model::ChangeKind;
use execgate_undo::verbs::{Lost, LostKind};

use super::knowledge::is_database_file;
use super::wording::common_folder;
use crate::config::this_program;
use crate::output::text::{clip, plural, relative, size};
use crate::secrets::is_sensitive_file;

/// More files than this, with one ending in one folder, are a crowd in which none stands out.
const FEW: usize = 3;
const SHORT_ID: usize = 10;

/// Finding out how to call this program takes a search of `PATH`.
static EXECGATE: LazyLock<String> = LazyLock::new(this_program::command);

/// What is hardest to do without comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Database,
    Secret,
    /// A repository, a branch or a stash.
    Git,
    /// Directly in the workspace.
    Loose,
    Other,
}

/// What one step did alike to one file, or to many in one folder.
pub struct LossGroup<'a> {
    /// Never empty.
    pub members: Vec<&'a Lost>,
    sort: Sort,
    /// Its place among the groups of its sort.
    rank: usize,
}

fn sort_of(lost: &Lost, workspace: &str) -> Sort {
    match lost.kind {
        LostKind::Database => Sort::Database,
        LostKind::Repository | LostKind::Branch | LostKind::Stash => Sort::Git,
        LostKind::File if is_database_file(&lost.path) => Sort::Database,
        LostKind::File if is_sensitive_file(&lost.path) => Sort::Secret,
        LostKind::File if top_folder(&lost.path, workspace).is_none() => Sort::Loose,
        LostKind::File => Sort::Other,
    }
}

/// The extension, or the whole name of a file like `.env`.
fn ending(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rfind('.').map_or("", |dot| &name[dot..])
}

/// The top folder in the workspace that holds `path`, or else the folder that it lies in.
fn top_folder<'a>(path: &'a str, workspace: &str) -> Option<&'a OsStr> {
    let folder = Path::new(path).parent()?;
    match folder.strip_prefix(workspace) {
        Ok(inside) => inside.iter().next(),
        Err(_) => Some(folder.as_os_str()),
    }
}

/// All groups, in the order in which they are shown.
pub fn fold<'a>(all: &'a [Lost], workspace: &str) -> Vec<LossGroup<'a>> {
    let place = |lost: &'a Lost| (&lost.step, top_folder(&lost.path, workspace));
    let (mut neighbours, mut endings) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for lost in all {
        *neighbours
            .entry((place(lost), ending(&lost.path)))
            .or_default() += 1;
        *endings.entry(ending(&lost.path)).or_default() += 1;
    }
    let (mut groups, mut crowds) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for lost in all {
        let is_in_crowd =
            lost.kind == LostKind::File && neighbours[&(place(lost), ending(&lost.path))] > FEW;
        let sort = (!is_in_crowd).then(|| sort_of(lost, workspace));
        match sort.filter(|&sort| sort != Sort::Other) {
            Some(sort) => groups.push(LossGroup::new(sort, vec![lost])),
            None => {
                let key = (place(lost), lost.change, &lost.reason);
                crowds.entry(key).or_default().push(lost);
            }
        }
    }
    groups.extend(
        crowds
            .into_values()
            .map(|all| LossGroup::new(Sort::Other, all)),
    );
    groups.sort_by_cached_key(|group| {
        let first = group.first();
        let alike = (group.sort != Sort::Other).then(|| endings[ending(&first.path)]);
        let weight = Reverse((group.members.len(), group.bytes()));
        (
            group.sort,
            first.kept,
            alike,
            first.change,
            weight,
            &first.path,
        )
    });
    for same_sort in groups.chunk_by_mut(|one, other| one.sort == other.sort) {
        for (rank, group) in same_sort.iter_mut().enumerate() {
            group.rank = rank;
        }
    }
    groups
}

/// Splits off the `most` groups to show first. Each sort gives one in turn.
pub fn first_and_rest(
    mut groups: Vec<LossGroup<'_>>,
    most: usize,
) -> (Vec<LossGroup<'_>>, Vec<LossGroup<'_>>) {
    groups.sort_by_key(|group| (group.rank, group.sort));
    let mut rest = groups.split_off(most.min(groups.len()));
    for part in [&mut groups, &mut rest] {
        part.sort_by_key(|group| (group.sort, group.rank));
    }
    (groups, rest)
}

impl<'a> LossGroup<'a> {
    fn new(sort: Sort, mut members: Vec<&'a Lost>) -> Self {
        members.sort_by_key(|lost| &lost.path);
        Self {
            members,
            sort,
            rank: 0,
        }
    }

    /// Its members, each as a group of its own.
    pub fn unfolded(&self) -> impl Iterator<Item = Self> {
        let members = self.members.iter();
        members.map(|&lost| Self::new(self.sort, vec![lost]))
    }

    pub fn first(&self) -> &'a Lost {
        self.members[0]
    }

    fn bytes(&self) -> u64 {
        let sizes = self.members.iter().map(|lost| lost.bytes);
        sizes.fold(0, u64::saturating_add)
    }

    /// The file, or the folder that holds all of them.
    fn path(&self) -> &'a str {
        match self.members[..] {
            [one] => &one.path,
            _ => common_folder(self.members.iter().map(|lost| lost.path.as_str())),
        }
    }

    pub fn verb(&self) -> &'static str {
        let is_deleted = self.first().change == ChangeKind::Deleted;
        match self.first().kind {
            LostKind::Stash => "dropped",
            LostKind::Branch if !is_deleted => "rewritten",
            LostKind::File | LostKind::Database if !is_deleted => "overwritten",
            LostKind::File | LostKind::Database | LostKind::Repository | LostKind::Branch => {
                "deleted"
            }
        }
    }

    /// Such as `data/` and "12 files, 48.2 kB".
    pub fn name_and_detail(&self, workspace: &str) -> (String, String) {
        let (first, bytes) = (self.first(), size(self.bytes()));
        let path = relative(self.path(), workspace);
        let commit = clip(first.commit.as_deref().unwrap_or_default(), SHORT_ID);
        let branch = path.split_once("/refs/heads/").map_or(path, |(_, it)| it);
        match (self.members.len(), first.kind) {
            (count @ 2.., _) => (
                format!("{}/", path.trim_end_matches('/')),
                format!("{}, {bytes}", plural(count, "file")),
            ),
            (_, LostKind::File) => (path.to_owned(), bytes),
            (_, LostKind::Database) => (path.to_owned(), format!("database, {bytes}")),
            (_, LostKind::Repository) => (format!("{path}/"), format!("repository, {bytes}")),
            (_, LostKind::Branch) => (
                format!("branch {branch}"),
                format!("no other branch has {commit}"),
            ),
            (_, LostKind::Stash) => ("a stash entry".to_owned(), commit.to_owned()),
        }
    }

    /// The command that brings it back when it is run in `folder`, or else why nothing can.
    pub fn undo_line(&self, folder: Option<&str>) -> Result<String, &'a str> {
        let first = self.first();
        if let Some(why) = &first.reason {
            return Err(why);
        }
        let has_changed = self.members.iter().any(|lost| lost.changed_since);
        // To move a branch back would pull it away from under the files that are checked out.
        if let (Some(repository), Some(commit)) = (&first.repository, &first.commit)
            && (has_changed || first.change != ChangeKind::Deleted)
        {
            let (repository, id) = (argument(repository, folder), clip(commit, SHORT_ID));
            return Ok(match first.kind == LostKind::Stash {
                true => format!("git --git-dir {repository} stash store -m recovered {id}"),
                false => format!("git --git-dir {repository} branch recovered-{id} {id}"),
            });
        }
        // A folder can hold other changes of the step, and their conflicts must not stop this.
        let path = typeable(self.path());
        let option = match (has_changed, path == first.path) {
            (true, _) => " --force",
            (false, false) => " --skip-conflicts",
            (false, true) => "",
        };
        let (execgate, path) = (&*EXECGATE, argument(path, folder));
        Ok(format!(
            "{execgate} undo --step {}{option} {path}",
            first.step
        ))
    }
}

/// `path`, or the nearest folder above it that can be copied from a screen.
fn typeable(path: &str) -> &str {
    match path.find(|c| is_control(c) || c == char::REPLACEMENT_CHARACTER) {
        Some(odd) => &path[..path[..odd].rfind('/').unwrap_or(0).max(1)],
        None => path,
    }
}

fn argument(path: &str, folder: Option<&str>) -> String {
    let path = folder.map_or(path, |folder| relative(path, folder));
    match path.starts_with('-') {
        true => quote(&format!("./{path}")).to_string(),
        false => quote(path).to_string(),
    }
}
