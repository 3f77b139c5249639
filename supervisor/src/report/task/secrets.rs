//! The secrets in a task's story: those that were hidden, and those that landed in ordinary files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use execgate_undo::model::ChangeKind;

use super::story::TaskStory;
use crate::output::text::relative;
use crate::secrets::Secrets;

/// Finds what the task's files hold now. A secret that only the task's environment had cannot be
/// searched for, so what was noticed of it at the time stands.
pub fn find_landed(story: &mut TaskStory) {
    let landed = &mut story.secrets.landed;
    let written = (story.files.iter()).filter(|file| file.change != ChangeKind::Deleted);
    let written = written.map(|file| &file.path).chain(landed.keys());
    let paths = Vec::from_iter(written.map(PathBuf::from));
    let Some(workspace) = story.workspace.as_ref().filter(|_| !paths.is_empty()) else {
        return;
    };
    let secrets = Secrets::of_workspace(workspace.as_ref());
    landed.retain(|path, names| {
        names.retain(|name| !secrets.has_name(name));
        !names.is_empty() && Path::new(path).exists()
    });
    for (path, names) in secrets.landed_in(&paths, usize::MAX) {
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
