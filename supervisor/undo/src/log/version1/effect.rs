//! Turns a replayed journal into the step's net effect.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use super::journal::{Saved, State};
use super::names::NodeId;
use super::replay::{OldFile, Replay, is_same_file};
use crate::files::{PathWalker, content, open_to_read};
use crate::model::{Change, Content, Kind, Loss, Nanos, Role, SECOND, Status, Version, paths};

/// How far the clock that files take their times from may be behind.
const CLOCK_LAG: Nanos = SECOND / 100;
const THROUGH_NEW_NAME: &str = "it changed an old file through a hard link that it had made";

pub struct Effect<'a> {
    replay: &'a Replay,
    /// The step's folder.
    folder: &'a Path,
    has_dropped_files: bool,
    started: Nanos,
    /// The new nodes that are the `after` of some change.
    listed: HashSet<NodeId>,
    /// Each change, with its node. A creation has the old node whose place it took.
    pub changes: Vec<(Change, NodeId)>,
    pub gaps: Vec<String>,
}

impl<'a> Effect<'a> {
    /// Later undos refer to changes by their position. So what is only known from the disk, and
    /// may differ at the next reading, is either always listed or comes last.
    pub fn of(replay: &'a Replay, folder: &'a Path, started: Nanos) -> Self {
        let names = &replay.names;
        let heirs = replay.successors.iter();
        let heirs = heirs.filter(|&(&old, _)| names.is_gone(old));
        let mut effect = Self {
            replay,
            folder,
            has_dropped_files: folder.join("dropped").exists(),
            started,
            listed: heirs.map(|(_, &new)| new).collect(),
            changes: Vec::new(),
            gaps: replay.gaps.clone(),
        };
        let mut at_stake = Vec::from_iter(names.ids().filter(|&node| replay.was_at_stake(node)));
        at_stake.iter().for_each(|&node| effect.add_change(node));
        at_stake.retain(|&node| !names[node].is_new);
        at_stake.iter().for_each(|&old| effect.add_newcomers(old));
        at_stake.iter().for_each(|&old| effect.add_contents(old));
        effect.gaps.dedup();
        effect
    }

    fn add_change(&mut self, node: NodeId) {
        let names = &self.replay.names;
        match self.change(node) {
            // One name cannot stand both for the file that it replaced and for another.
            Some(_) if names[node].is_new && (names.is_gone(node) || !self.listed.insert(node)) => {
                self.gaps.push(THROUGH_NEW_NAME.to_owned());
            }
            Some(change) => self.changes.push((change, node)),
            None => {}
        }
    }

    fn change(&self, id: NodeId) -> Option<Change> {
        let (names, file) = (&self.replay.names, self.replay.file(id)?);
        let (node, old, is_gone) = (&names[id], file.before.status, names.is_gone(id));
        // What stands for it after the step.
        let heir = match is_gone {
            true => self.replay.successors.get(&id).copied(),
            false => Some(id),
        };
        // A file in a closed folder cannot be seen, and is taken to have changed.
        let unseen = (!is_gone).then_some(Status {
            modified: self.replay.last_time,
            ..old
        });
        let left = heir.and_then(|heir| names[heir].state());
        let after = left.map(|left| left.status).or(unseen);
        let is_itself = !is_gone || after.is_some_and(|new| is_same_file(&old, &new));
        let is_from_disk = node.is_from_disk || heir.is_some_and(|it| names[it].is_from_disk);
        let looks_alike = after.is_some_and(|new| new.looks_like(&old));
        let is_written = file.was_opened_to_write
            && (is_gone || is_from_disk || file.is_rewritten || !looks_alike);
        let has_other_mode = after.is_some_and(|new| new.mode != old.mode);
        let is_move = node.has_moved() && !is_gone && !node.is_new;

        let has_changed = if node.is_new {
            // Through a new name, only a file that has an old one as well can be harmed.
            old.is_file() && old.links > 1 && (is_written || file.was_given_a_mode)
        } else if is_gone {
            let is_back = is_itself && looks_alike || old.is_folder() && after.is_some();
            // git rewrites its index whenever it looks at the files.
            let staged = file.before.staged;
            let is_refresh = staged != 0 && left.is_some_and(|left| left.staged == staged);
            is_from_disk || !is_refresh && (!is_back || is_written || has_other_mode)
        } else {
            is_from_disk || is_move || is_written || file.was_given_a_mode && has_other_mode
        };
        if !has_changed {
            return None;
        }
        let mut before = Version::of(old);
        match after {
            // Its content stays, so a later time is not this step's to take back.
            Some(new) if is_itself && !is_written => {
                (before.status.size, before.status.modified) = (new.size, new.modified);
            }
            Some(_) | None => before.content = self.content(node.serial?, file, is_gone),
        }
        if let Some(name) = before.stored_as().filter(|_| looks_alike) {
            // Without a digest, the two versions would count as the same.
            let stored = open_to_read(CWD, &self.folder.join(name));
            before.digest = stored.and_then(|it| content::digest(&it, old.size)).ok();
        }
        let path = match node.is_new {
            true => names.path_now(id),
            false => names.first_path(id),
        };
        let after_path = heir
            .filter(|_| after.is_some())
            .map(|it| names.path_now(it));
        Some(Change {
            at: node.at,
            role: role_of(&path),
            after_path: after_path.filter(|left_at| is_move || *left_at != path),
            path,
            before: Some(before.into()),
            after: after.map(|it| Version::of(it).into()),
            is_move,
        })
    }

    /// Where the old content is of a file that the step wrote to or removed.
    fn content(&self, serial: u32, file: &OldFile, is_gone: bool) -> Content {
        let (has_link, is_written) = (file.is_linked && is_gone, file.was_opened_to_write);
        let link = || PathBuf::from(format!("{serial:040}"));
        let content = match &file.saved {
            _ if matches!(file.before.status.kind(), Kind::Folder | Kind::Fifo) => {
                Content::NotStored
            }
            Saved::SymlinkTarget(target) => Content::Target(target.clone()),
            // It is safer than the link, which may have been written to through another name.
            Saved::Copy => Content::Copy(format!("{serial}.copy").into()),
            Saved::Nothing | Saved::Length | Saved::Lost(_) if has_link && !is_written => {
                Content::Link(link())
            }
            // It was appended to and then deleted, so the link is longer than the old file.
            Saved::Length if has_link => Content::Copy(link()),
            Saved::Length if !is_gone => Content::Prefix,
            Saved::Nothing | Saved::Length => Content::Lost(Loss::WrittenUnseen),
            Saved::Lost(loss) => Content::Lost(*loss),
        };
        let is_dropped = |name| self.has_dropped_files && !self.folder.join(name).exists();
        if let Content::Copy(name) | Content::Link(name) = &content
            && is_dropped(name)
        {
            return Content::Lost(Loss::NoSpace);
        }
        content
    }

    /// Adds what was made under the first name of `old`, or under its last.
    fn add_newcomers(&mut self, old: NodeId) {
        let names = &self.replay.names;
        let successor = self.replay.successors.get(&old).copied();
        let (folder, name) = &names[old].now;
        for new in successor.into_iter().chain(names.child(*folder, name)) {
            if let Some(left) = names[new].state()
                && names[new].is_new
                && !names.is_gone(new)
                && self.listed.insert(new)
            {
                self.add_creation(old, names.path_now(new), left);
            }
        }
    }

    /// Adds what the step put into a new folder that is in the way of `old`, such as `d/f` after
    /// `mv d e; mkdir d; echo > d/f`. The journal has no word of it, so the files' times decide.
    fn add_contents(&mut self, old: NodeId) {
        let (replay, names) = (self.replay, &self.replay.names);
        let was_folder = replay
            .file(old)
            .is_some_and(|it| it.before.status.is_folder());
        // The files of a deleted folder come back one by one, so a new folder is not in their way.
        let top = replay
            .successors
            .get(&old)
            .filter(|_| !(was_folder && names.is_gone(old)));
        let Some((&top, left)) = top.and_then(|top| Some((top, names[*top].state()?.status)))
        else {
            return;
        };
        let (top, mut walker) = (names.path_now(top), PathWalker::default());
        let found = walker.status(&top).ok().flatten();
        let is_as_left = found.is_some_and(|it| it.is_folder() && is_same_file(&it, &left));
        let span = self.started.saturating_sub(CLOCK_LAG)..=replay.over_at();
        let mut folders = Vec::from_iter(is_as_left.then_some(top));
        while let Some(folder) = folders.pop() {
            let mut entries = walker.names_in(&folder).unwrap_or_default();
            entries.sort();
            for path in entries.iter().map(|name| folder.join(name)) {
                let node = names.find(&path);
                let is_new = node.is_none_or(|node| names[node].is_new);
                let Some(found) = walker.status(&path).ok().flatten().filter(|_| is_new) else {
                    continue;
                };
                folders.extend(found.is_folder().then(|| path.clone()));
                let is_own = span.contains(&found.modified) || span.contains(&found.changed);
                if is_own && node.is_none_or(|node| self.listed.insert(node)) {
                    self.add_creation(old, path, replay.as_left(found));
                }
            }
        }
    }

    fn add_creation(&mut self, old: NodeId, path: PathBuf, left: State) {
        let creation = Change {
            at: self.replay.names[old].at,
            role: role_of(&path),
            path,
            after_path: None,
            before: None,
            after: Some(Version::of(left.status).into()),
            is_move: false,
        };
        self.changes.push((creation, old));
    }
}

/// Version 1 kept git's refs as the files that they are, and so they go back as files.
fn role_of(path: &Path) -> Role {
    let mut inside = paths::names(path).skip_while(|&name| name != ".git");
    if inside.next().is_none() || path.ends_with(".git") {
        return Role::Ordinary;
    }
    match inside.find(|&name| name == "refs" || name == "logs" || name == "objects") {
        None if path.ends_with("index") => Role::GitIndex(None, None),
        // The stash's log is the list of stashes.
        Some(name) if name != "refs" && !path.ends_with("refs/stash") => Role::GitHistory,
        Some(_) | None => Role::GitState,
    }
}
