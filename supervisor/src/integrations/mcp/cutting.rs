//! Cuts results down to what fits in a model's context. The counts in them stay those of everything.
//! Each function says whether it left anything out.

use execgate_undo::verbs::{StepSummary, UndoResult};

pub const MAX_STEPS: usize = 10;
/// A listing's steps share these.
const MAX_FILES: usize = 200;
const MAX_DIFF_BYTES: usize = 32 << 10;
/// For each list of an undo's paths or refs.
const MAX_PATHS: usize = 50;
const MAX_NOTES: usize = 10;

fn cut<T>(list: &mut Vec<T>, most: usize) -> bool {
    list.drain(most.min(list.len())..).len() > 0
}

pub fn cut_steps(steps: &mut [StepSummary]) -> bool {
    let (share, mut room, mut is_cut) = (MAX_FILES / steps.len().max(1), MAX_DIFF_BYTES, false);
    for step in steps {
        // Git's own files are the first to be left out.
        if step.files.len() > share {
            step.files.sort_by_key(|file| file.git);
        }
        is_cut |= cut(&mut step.files, share) | cut(&mut step.refs, share);
        is_cut |= cut(&mut step.undoes, MAX_STEPS) | cut(&mut step.notes, MAX_NOTES);
        for file in &mut step.files {
            is_cut |= file.diff.take_if(|diff| diff.len() > room).is_some();
            room -= file.diff.as_ref().map_or(0, String::len);
        }
    }
    is_cut
}

/// Cuts the lists that an undo's message would print whole. Git's own files move to the end and
/// stay, since the message takes them off its counts.
pub fn cut_for_message(result: &mut UndoResult) -> bool {
    let mut is_cut = cut(&mut result.notes, MAX_NOTES);
    for paths in [
        &mut result.restored,
        &mut result.removed,
        &mut result.merged,
    ] {
        let gits = Vec::from_iter(paths.extract_if(.., |path| result.gits.contains(path)));
        is_cut |= cut(paths, MAX_PATHS);
        paths.extend(gits);
    }
    is_cut
}

pub fn cut_lists(result: &mut UndoResult) -> bool {
    let mut is_cut = cut(&mut result.undone, MAX_STEPS) | cut(&mut result.refs, MAX_PATHS);
    for problems in [
        &mut result.conflicts,
        &mut result.unkept,
        &mut result.failed,
    ] {
        is_cut |= cut(problems, MAX_PATHS);
    }
    let mut listed = Vec::new();
    for paths in [
        &mut result.restored,
        &mut result.removed,
        &mut result.merged,
    ] {
        is_cut |= cut(paths, MAX_PATHS);
        listed.extend(paths.iter());
    }
    result.gits.retain(|path| listed.contains(&path));
    is_cut
}
