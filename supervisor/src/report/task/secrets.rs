//! The secrets in a task's story: those that were hidden, and those that landed in ordinary files.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use execgate_undo::model::ChangeKind;

use super::story::TaskStory;
use crate::output::text::relative;
use crate::secrets::{Secrets, redact};

/// Hides secrets in what comes from git, and finds what the task's files hold now. A secret that only the
/// task's environment had cannot be searched for, so what was noticed of it at the time stands.
pub fn hide_and_find(story: &mut TaskStory) {
    let landed = &mut story.secrets.landed;
    let written = (story.files.iter()).filter(|file| file.change != ChangeKind::Deleted);
    let written = written.map(|file| &file.path).chain(landed.keys());
    let paths = Vec::from_iter(written.map(PathBuf::from));
    let has_work = !paths.is_empty() || !story.commits.is_empty();
    let Some(workspace) = story.workspace.as_ref().filter(|_| has_work) else {
        return;
    };
    let secrets = Secrets::of_workspace(workspace.as_ref());
    secrets.mask_texts(story.commits.iter_mut().map(|commit| &mut commit.subject));
    for commit in &mut story.commits {
        commit.subject = redact::text(&commit.subject).to_string();
    }
    let found = secrets.landed_in(&paths, usize::MAX);
    for (path, names) in landed.iter() {
        let is_found = found.get(path).is_some_and(|now| now.is_superset(names));
        (story.with_unknown_secrets).extend((!is_found).then(|| path.clone()));
    }
    landed.retain(|path, names| {
        let Ok(file) = fs::metadata(path) else {
            return false;
        };
        // The name may stand for another value here than it did in the task.
        let modified = (file.mtime(), file.mtime_nsec());
        let noticed = story.secret_times.get(path);
        let is_as_noticed =
            noticed.is_some_and(|it| modified <= (it.as_second(), it.subsec_nanosecond().into()));
        names.retain(|name| is_as_noticed || !secrets.has_name(name));
        !names.is_empty()
    });
    for (path, names) in found {
        landed.entry(path).or_default().extend(names);
    }
}

/// A value that is no longer known cannot be masked.
pub fn withhold_diffs(story: &mut TaskStory) {
    let files = story.changes.iter_mut().flat_map(|step| &mut step.files);
    for file in files.filter(|file| story.with_unknown_secrets.contains(&file.path)) {
        file.diff = None;
    }
}

pub fn lines(story: &TaskStory) -> Vec<String> {
    let list = |names: &BTreeSet<String>| Vec::from_iter(names.iter().cloned()).join(", ");
    let landed = story.secrets.landed.iter().map(|(path, names)| {
        format!(
            "Written to {}: {}",
            relative(path, story.folder()),
            list(names)
        )
    });
    let hidden = Some(&story.secrets.hidden).filter(|names| !names.is_empty());
    let hidden = hidden.map(|names| format!("Hidden from the agent: {}", list(names)));
    landed.chain(hidden).collect()
}
