//! The secrets in a task's story: those that were hidden, and those that landed in ordinary files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use execgate_undo::model::ChangeKind;

use super::story::TaskStory;
use crate::output::text::relative;
use crate::secrets::Secrets;

/// Adds what the task's files hold now to what was noticed at the time, in another environment.
pub fn find_landed(story: &mut TaskStory) {
    let landed = &mut story.secrets.landed;
    landed.retain(|path, _| Path::new(path).exists());
    let written = story
        .files
        .iter()
        .filter(|file| file.change != ChangeKind::Deleted);
    let paths: Vec<_> = written.map(|file| PathBuf::from(&file.path)).collect();
    let Some(workspace) = story.workspace.as_ref().filter(|_| !paths.is_empty()) else {
        return;
    };
    for (path, names) in Secrets::of_workspace(workspace.as_ref()).landed_in(&paths) {
        landed.entry(path).or_default().extend(names);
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
