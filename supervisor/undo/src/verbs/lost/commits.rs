//! What a task did to git's history: the repositories, branches and stash entries that it lost, and
//! the commits that it made.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use execgate_gate::proc::rights::Rights;

use super::survivors::Survivors;
use super::{Aftermath, Commit, Lost, LostKind};
use crate::git::{self, Standing};
use crate::log::Step;
use crate::model::{Change, ChangeKind, RefChange, RefValue, Role, paths};
use crate::plan::{Disk, Source};
use crate::verbs::listing::{is_gits, loss_of};
use crate::verbs::text_of;

const BRANCHES: &str = "refs/heads/";
const STASH: &str = "refs/stash";

/// The changes to one ref that no undo has taken back, oldest first.
type Moves<'a> = Vec<(&'a Step, &'a RefChange)>;

/// The git folders that the task made, each with the step that did.
fn made_repositories<'a>(steps: &[&'a Step]) -> Vec<(&'a Step, &'a Change)> {
    let agents = steps.iter().filter(|step| !step.header.actor.takes_back());
    let changes = agents.flat_map(|&step| step.outcome().changes.iter().map(move |it| (step, it)));
    let is_made = |change: &Change| matches!(change.role, Role::GitRepository(_));
    changes.filter(|(_, change)| is_made(change)).collect()
}

/// A repository is gone once its `objects` folder is, even if `git init` has made another.
pub fn lost_repositories(steps: &[&Step], survivors: &Survivors) -> Vec<Lost> {
    let (versions, made) = (survivors.versions, made_repositories(steps));
    let places = Vec::from_iter(
        made.iter()
            .map(|(step, it)| survivors.follow(&it.path, step)),
    );
    let mut lost = Vec::new();
    for &step in steps.iter().filter(|step| !step.header.actor.takes_back()) {
        let standing = versions.log.standing(step);
        for folder in standing.filter_map(|item| emptied_git_folder(step, step.change(item)?)) {
            let is_own = |((by, made), now): (&(&Step, &Change), &PathBuf)| {
                by.id < step.id && (made.path == folder || now == folder)
            };
            let changes = step.outcome().changes.iter();
            let inside = changes.filter(|change| paths::lies_in(&change.path, folder));
            let files = inside.filter_map(|change| Some((change, change.before.as_ref()?)));
            let files = Vec::from_iter(files.filter(|(_, old)| old.status.is_file()));
            // An object is named for its content.
            let objects = folder.join("objects");
            let is_copy = |copy: &PathBuf| {
                let paths = files.iter().map(|(change, _)| &change.path);
                paths.filter(|path| path.starts_with(&objects)).all(|path| {
                    let found = survivors.disk.version(&paths::rebased(path, folder, copy));
                    matches!(found, Ok(Some(_)))
                })
            };
            if made.iter().zip(&places).any(is_own) || places.iter().any(is_copy) {
                continue;
            }
            let loss = files
                .iter()
                .find_map(|(change, _)| loss_of(step, change, versions));
            lost.push(Lost {
                path: text_of(folder),
                step: step.id.to_string(),
                change: ChangeKind::Deleted,
                kept: loss.is_none(),
                kind: LostKind::Repository,
                bytes: files.iter().map(|(_, old)| old.status.size).sum(),
                reason: loss.map(|loss| loss.to_string()),
                repository: None,
                commit: None,
                changed_since: !matches!(survivors.disk.version(folder), Ok(None)),
            });
        }
    }
    lost
}

/// The git folder whose objects `change` has removed.
fn emptied_git_folder<'a>(step: &Step, change: &'a Change) -> Option<&'a Path> {
    let (old, folder) = (change.before.as_ref()?, change.path.parent()?);
    let is_gone = (change.after.as_ref()).is_none_or(|new| !new.status.is_same_file(&old.status));
    let has_lost_head = || {
        let head = folder.join("HEAD");
        step.outcome().changes.iter().any(|it| it.path == head)
    };
    let is_objects = old.status.is_folder()
        && change.path.ends_with("objects")
        && is_gits(&change.path, change.role);
    (is_objects && is_gone && (folder.ends_with(".git") || has_lost_head())).then_some(folder)
}

/// Adds the lost branches and stash entries, and the commits.
pub fn add_refs(steps: &[&Step], survivors: &Survivors, rights: &Rights, result: &mut Aftermath) {
    let mut repositories = BTreeMap::<PathBuf, BTreeMap<&str, Moves>>::new();
    for &step in steps.iter().filter(|step| !step.header.actor.takes_back()) {
        let outcome = step.outcome();
        let standing = survivors.versions.log.standing(step);
        let places = standing.filter_map(|item| (item as usize).checked_sub(outcome.changes.len()));
        for change in places.map(|at| &outcome.refs[at]) {
            if change.name == STASH || change.name.starts_with(BRANCHES) {
                let refs = repositories.entry(survivors.follow(&change.repository, step));
                let moves = refs.or_default().entry(&change.name).or_default();
                moves.push((step, change));
            }
        }
    }
    let made = made_repositories(steps).into_iter();
    let made: HashSet<_> = made
        .map(|(step, it)| survivors.follow(&it.path, step))
        .collect();
    repositories.retain(|folder, _| git::is_git_folder(folder));
    for (folder, refs) in &repositories {
        let repository = Repository {
            folder,
            refs,
            survivors,
            rights,
        };
        let mut add = || {
            result.commits.extend(repository.commits()?);
            if !made.contains(folder) {
                result.lost.extend(repository.lost()?);
            }
            io::Result::Ok(())
        };
        if let Err(error) = add() {
            let folder = folder.display();
            let warning = format!("cannot tell whether commits were lost in {folder}: {error}");
            result.warnings.push(warning);
        }
    }
    result
        .commits
        .sort_by(|one, other| one.step.cmp(&other.step));
    // A push to a folder moves the same branch there.
    let mut seen = HashSet::new();
    result
        .commits
        .retain(|it| seen.insert((it.id.clone(), it.branch.clone())));
}

struct Repository<'a, 'log> {
    folder: &'a Path,
    refs: &'a BTreeMap<&'a str, Moves<'a>>,
    survivors: &'a Survivors<'log>,
    rights: &'a Rights,
}

fn commits_of(value: Option<&RefValue>) -> Vec<&str> {
    match value {
        Some(RefValue::Object(id)) => vec![id],
        Some(RefValue::Stack(entries)) => entries.iter().map(|(id, _)| id.as_str()).collect(),
        Some(RefValue::Symbolic(_)) | None => Vec::new(),
    }
}

impl Repository<'_, '_> {
    /// A move of a branch is a commit if it leads to a child of where the branch was, or to a new commit.
    fn commits(&self) -> io::Result<Vec<Commit>> {
        let moves = || self.refs.values().flatten();
        let tips = moves().flat_map(|(_, change)| commits_of(change.after.as_ref()));
        let known = git::describe_commits(self.folder, self.rights, &Vec::from_iter(tips))?;
        // A new branch at a commit that was made on another is only a name for it.
        let mut seen = HashSet::new();
        let commit = |&(step, change): &(&Step, &RefChange)| {
            let id = *commits_of(change.after.as_ref()).first()?;
            let (parent, second, subject) = known.get(id)?;
            let is_made = match commits_of(change.before.as_ref()).first() {
                Some(&old) => parent.as_deref() == Some(old),
                None => git::is_made_since(self.folder, id, *second, step.header.started),
            };
            let branch = change.name.strip_prefix(BRANCHES).filter(|_| is_made)?;
            (seen.insert(id.to_owned()) || change.before.is_some()).then_some(())?;
            Some(Commit {
                step: step.id.to_string(),
                branch: branch.to_owned(),
                id: id.to_owned(),
                subject: subject.clone(),
            })
        };
        let mut moves = Vec::from_iter(moves());
        moves.sort_by_key(|(step, change)| (step.id, change.before.is_none()));
        Ok(moves.into_iter().filter_map(commit).collect())
    }

    fn lost(&self) -> io::Result<Vec<Lost>> {
        let now = git::read_refs(self.folder, self.rights)?;
        let stashed = commits_of(now.get(STASH));
        let moves = self.refs.values().flatten();
        let old = moves.flat_map(|(_, change)| commits_of(change.before.as_ref()));
        let old = Vec::from_iter(old.filter(|id| !stashed.contains(id)));
        let adrift = git::unreached_commits(self.folder, self.rights, &old)?;
        let mut lost = Vec::new();
        for (&name, moves) in self.refs {
            let is_stash = name == STASH;
            for id in foreign_commits(moves) {
                // The task may have added commits to a branch before it let go of them all.
                let lets_go = |(_, change): &&(&Step, &RefChange)| {
                    let old = commits_of(change.before.as_ref());
                    match is_stash {
                        true => old.contains(&id),
                        false => old.iter().any(|tip| adrift.contains_key(*tip)),
                    }
                };
                let (Some(&standing), Some(&(step, change))) =
                    (adrift.get(id), moves.iter().rfind(lets_go))
                else {
                    continue;
                };
                let (kept, is_deleted) = (standing == Standing::Unreached, change.after.is_none());
                // After `git stash pop` or `git commit --amend`, only the commit's id is gone.
                if kept && (is_stash || !is_deleted) && self.is_content_safe(id) {
                    continue;
                }
                lost.push(Lost {
                    path: text_of(&change.path()),
                    step: step.id.to_string(),
                    change: match is_stash || is_deleted {
                        true => ChangeKind::Deleted,
                        false => ChangeKind::Modified,
                    },
                    kept,
                    kind: match is_stash {
                        true => LostKind::Stash,
                        false => LostKind::Branch,
                    },
                    bytes: 0,
                    reason: (!kept).then(|| "git has pruned it since".to_owned()),
                    repository: Some(text_of(self.folder)),
                    commit: Some(id.to_owned()),
                    changed_since: now.get(name) != change.after.as_ref()
                        || change.repository != self.folder
                        || !commits_of(change.before.as_ref()).contains(&id),
                });
            }
        }
        Ok(lost)
    }

    fn is_content_safe(&self, commit: &str) -> bool {
        let in_work_tree = |name: &Path| {
            let path = self.folder.parent()?.join(name);
            let length = self.survivors.disk.version(&path).ok()??.status.size;
            self.survivors
                .disk
                .open(&Source::Disk { path, length })
                .ok()
        };
        git::has_all_files_of(self.folder, self.rights, commit, &in_work_tree)
    }
}

/// The commits that a ref has held without the task having put them there.
fn foreign_commits<'a>(moves: &Moves<'a>) -> Vec<&'a str> {
    let (mut seen, mut foreign) = (HashSet::new(), Vec::new());
    for (_, change) in moves {
        let old = commits_of(change.before.as_ref()).into_iter();
        foreign.extend(old.filter(|&id| seen.insert(id)));
        seen.extend(commits_of(change.after.as_ref()));
    }
    foreign
}
