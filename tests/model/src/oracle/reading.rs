//! The questions that the manual leaves open. Either answer to each is right.

use std::cell::Cell;
use std::collections::{HashSet, VecDeque};
use std::iter;

#[derive(Clone, Copy, Debug)]
pub enum Open {
    /// Of steps that ran side by side, the newest is the one that acted last, not began last.
    NewestActedLast,
    /// `--force` restores a mode that only a person changed.
    ForceRestoresMode,
    /// A file that the step both moved and edited is merged with later edits.
    MovedFileIsMerged,
    /// A file that a job edited belongs to a tool, and is not merged.
    JobsFileIsNotMerged,
    /// A moved file that is back under its old name is no conflict, even with later edits.
    EditedFileIsBack,
    /// Once a moved file has turned out to be gone for good, its step's created files stay.
    LossKeepsNewFiles,
    /// An undo that changes nothing, because of losses or `--keep-new`, leaves its steps standing.
    IdleUndoLeavesSteps,
    /// A folder that an undo or a step made anew counts as the moved folder whose place it has.
    RemadeFolderCounts,
    /// The file of a job that still runs may not be touched even if it ends up with the same content.
    AnyTouchDisturbsJob,
    /// A job's step that modified a file goes back whole, even under `--keep-new`.
    JobsNewFilesGo,
    /// A folder that was there already when a deleted one came back onto it is still another folder.
    MergedFolderIsAnother,
    /// A folder is not emptied or moved while a job that still runs has changed a path in it.
    JobGuardsItsFolder,
    /// A folder that another one comes back onto keeps its own mode.
    FolderInPlaceKeepsItsMode,
}

thread_local! {
    /// The questions that have come up under the reading that is being tried.
    static ARISEN: Cell<u32> = const { Cell::new(0) };
}

/// One answer to each question.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading(u32);

impl Reading {
    /// Calls `answer` under each reading that can make a difference, fewest yeses first.
    pub fn each<T>(mut answer: impl FnMut(Self) -> T) -> impl Iterator<Item = T> {
        let (mut waiting, mut seen) = (VecDeque::from([0]), HashSet::from([0]));
        iter::from_fn(move || {
            let yeses = waiting.pop_front()?;
            ARISEN.set(0);
            let answered = answer(Self(yeses));
            let others = (0..u32::BITS).map(|question| yeses | ARISEN.get() & 1 << question);
            waiting.extend(others.filter(|&other| seen.insert(other)));
            Some(answered)
        })
    }

    pub fn says(self, question: Open) -> bool {
        ARISEN.set(ARISEN.get() | 1 << question as u32);
        self.0 & 1 << question as u32 != 0
    }
}
