//! Gives refs new values.

use std::io;
use std::path::Path;

use execgate_gate::proc::rights::Rights;

use super::process::Git;
use super::{HEAD, read_refs};
use crate::model::RefValue::{self, Object, Stack, Symbolic};

const MESSAGE: &str = "execgate undo";

#[derive(Clone, Debug)]
pub struct RefUpdate {
    pub name: String,
    pub from: Option<RefValue>,
    pub to: Option<RefValue>,
}

/// Changes nothing if a ref is no longer at `from`. One that is already at `to` is passed over, so
/// that an interrupted undo can be run again.
pub fn write_refs(git_folder: &Path, rights: &Rights, updates: &[RefUpdate]) -> io::Result<()> {
    if git_folder.canonicalize()? != git_folder {
        return Err(io::Error::other("a symlink is in the way"));
    }
    if !rights.may_write(git_folder) {
        return Err(io::Error::other("[confine] does not allow writing there"));
    }
    let now = read_refs(git_folder, rights)?;
    let is_due = |one: &&RefUpdate| now.get(&one.name) != one.to.as_ref();
    let has_moved = |one: &&RefUpdate| now.get(&one.name) != one.from.as_ref();
    let due = updates.iter().filter(is_due);
    if let Some(moved) = due.clone().find(has_moved) {
        return Err(io::Error::other(format!("{} has moved", moved.name)));
    }
    let git = Git::new(git_folder, rights).without_configured_hooks()?;
    // Git cannot delete `feat` and create `feat/x` in one transaction, so deletions go first.
    let (deletions, others): (Vec<_>, Vec<_>) = due.partition(|one| one.to.is_none());
    for group in [deletions, others] {
        let (together, alone): (Vec<_>, Vec<_>) = group.into_iter().partition(|one| is_plain(one));
        transact(&git, &together)?;
        alone.iter().try_for_each(|one| write_alone(&git, one))?;
    }
    Ok(())
}

/// Whether it can share a transaction. `HEAD` cannot share one with the branch that it names.
fn is_plain(update: &RefUpdate) -> bool {
    let mut values = update.from.iter().chain(&update.to);
    update.name != HEAD && values.all(|value| matches!(value, Object(_)))
}

/// Deletes refs or points them at objects, all or none. Git checks the old ids under its locks.
fn transact(git: &Git, updates: &[&RefUpdate]) -> io::Result<()> {
    if updates.is_empty() {
        return Ok(());
    }
    let command = |RefUpdate { name, from, to }: &&RefUpdate| {
        let old = from.as_ref().map(id_of).unwrap_or_default();
        match (from, to.as_ref().map(id_of)) {
            (_, None) => format!("delete {name}\0{old}\0"),
            (None, Some(new)) => format!("create {name}\0{new}\0"),
            (Some(_), Some(new)) => format!("update {name}\0{new}\0{old}\0"),
        }
    };
    let commands: String = updates.iter().map(command).collect();
    let arguments = ["update-ref", "--no-deref", "-m", MESSAGE, "-z", "--stdin"];
    git.output(&arguments, &commands).map(drop)
}

/// The id in the ref itself. A symbolic ref has none, and to git an empty old id means any.
fn id_of(value: &RefValue) -> &str {
    match value {
        Object(id) => id,
        Stack(entries) => entries.first().map_or("", |(id, _)| id),
        Symbolic(_) => "",
    }
}

fn write_alone(git: &Git, update: &RefUpdate) -> io::Result<()> {
    match (&update.from, &update.to) {
        (_, Some(Stack(entries))) => write_stack(git, update, entries),
        (_, Some(Symbolic(target))) => {
            let arguments = ["symbolic-ref", "-m", MESSAGE, "--", &update.name, target];
            git.output(&arguments, "").map(drop)
        }
        // The entries would stay if the ref were only updated.
        (Some(Stack(_)), Some(Object(_))) => {
            delete(git, update)?;
            let mut creation = update.clone();
            creation.from = None;
            transact(git, &[&creation])
        }
        (_, Some(Object(_)) | None) => transact(git, &[update]),
    }
}

fn delete(git: &Git, update: &RefUpdate) -> io::Result<()> {
    let mut deletion = update.clone();
    deletion.to = None;
    transact(git, &[&deletion])
}

/// Drops entries down to those that both stacks share, and pushes the rest, as `git stash` would.
fn write_stack(git: &Git, update: &RefUpdate, wanted: &[(String, String)]) -> io::Result<()> {
    let name = update.name.as_str();
    let present = match &update.from {
        Some(Stack(entries)) => &entries[..],
        Some(Object(_) | Symbolic(_)) | None => &[],
    };
    let from_the_bottom = present.iter().rev().zip(wanted.iter().rev());
    let shared = from_the_bottom.take_while(|(old, new)| old == new).count();
    if shared > 0 {
        let top = format!("{name}@{{0}}");
        for _ in shared..present.len() {
            git.output(&["reflog", "delete", "--updateref", "--rewrite", &top], "")?;
        }
    } else if update.from.is_some() {
        delete(git, update)?;
    }
    for (id, message) in wanted.iter().rev().skip(shared) {
        let mut arguments = vec!["update-ref", "--no-deref", "--create-reflog"];
        if !message.is_empty() {
            arguments.extend(["-m", message]);
        }
        arguments.extend(["--", name, id]);
        git.output(&arguments, "")?;
    }
    Ok(())
}
