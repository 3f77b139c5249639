//! Reads the values of a git folder's refs.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use execgate_gate::proc::rights::Rights;

use super::layout::{has_reftable, is_linked};
use super::process::Git;
use super::{HEAD, STASH};
use crate::model::RefValue;

/// The refs that each worktree has for itself, beside those outside `refs/`. See git-worktree(1).
const PER_WORKTREE: [&str; 3] = ["refs/bisect/", "refs/rewritten/", "refs/worktree/"];

/// The refs that this git folder stores, which for a linked worktree are only its own.
///
/// Git lists no symbolic ref whose target is missing, so `HEAD` is the only such ref that is given.
pub fn read_refs(git_folder: &Path, rights: &Rights) -> io::Result<BTreeMap<String, RefValue>> {
    let git = Git::new(git_folder, rights);
    let mut refs = listed_refs(&git)?;
    if is_linked(git_folder) {
        let is_own = |name: &str| PER_WORKTREE.iter().any(|own| name.starts_with(own));
        refs.retain(|name, _| !name.starts_with("refs/") || is_own(name));
    }
    if !refs.contains_key(HEAD) {
        refs.insert(HEAD.into(), unborn_or_detached_head(&git)?);
    }
    if let Some(RefValue::Object(top)) = refs.get(STASH) {
        refs.insert(STASH.into(), stash(&git, top)?);
    }
    Ok(refs)
}

fn listed_refs(git: &Git) -> io::Result<BTreeMap<String, RefValue>> {
    let format = "--format=%(refname) %(objectname) %(symref) %(if)%(HEAD)%(then)current%(end)";
    let mut arguments = vec!["for-each-ref", format];
    if has_reftable(git.folder()) {
        arguments.push("--include-root-refs");
    }
    let mut refs = BTreeMap::new();
    for line in git.output(&arguments, "")?.lines() {
        let [name, id, target, current] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let value = match target {
            "" => RefValue::Object(id.into()),
            _ => RefValue::Symbolic(target.into()),
        };
        if !current.is_empty() && name != HEAD {
            refs.insert(HEAD.into(), RefValue::Symbolic(name.into()));
        }
        refs.insert(name.into(), value);
    }
    Ok(refs)
}

fn unborn_or_detached_head(git: &Git) -> io::Result<RefValue> {
    let ask = |arguments| Ok(git.output(arguments, "")?.trim_end_matches('\n').to_owned());
    let detached = ask(&["rev-parse", "--verify", HEAD]).map(RefValue::Object);
    detached.or_else(|_: io::Error| ask(&["symbolic-ref", HEAD]).map(RefValue::Symbolic))
}

/// The stash's entries are its reflog. Once that has expired, the stash is a ref like any other.
fn stash(git: &Git, top: &str) -> io::Result<RefValue> {
    let arguments = [
        "log",
        "--walk-reflogs",
        "-z",
        "--format=%H %gs",
        STASH,
        "--",
    ];
    let log = git.output(&arguments, "")?;
    let entries = log.split('\0').filter_map(|entry| entry.split_once(' '));
    let entries: Vec<_> = entries.map(|(id, text)| (id.into(), text.into())).collect();
    match entries.first() {
        None => Ok(RefValue::Object(top.into())),
        Some((id, _)) if id == top => Ok(RefValue::Stack(entries)),
        Some(_) => Err(io::Error::other("the stash disagrees with its reflog")),
    }
}
