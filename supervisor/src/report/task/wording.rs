//! The phrases that the text and the page share. None is yet safe to print.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use execgate_undo::model::{Actor, ChangeCounts, ChangeKind};
use execgate_undo::verbs::{ChangedFile, ChangedRef, Commit, Lost, LostKind, StepSummary};

use super::story::{
    CommandOutcome, StoryAnswer, StoryApproval, StoryCommand, StoryMatch, TaskStory,
};
use crate::output::text::{clip, plural, quote_words, relative, size};
use crate::output::time::clock;
use crate::report::changes::{HARNESS, describe_counts, describe_ref};

const SHORT_ID: usize = 7;
/// Up to so many files of one folder are each named.
const NAMED_IN_FOLDER: usize = 3;

pub const OUT_OF_MEMORY: &str = "Out of memory: the kernel killed one of its processes.";
pub const NOTHING: &str = "No commands are recorded for this folder.";

pub fn title(story: &TaskStory) -> String {
    match &story.task {
        Some(task) => format!("Task {task}"),
        None => "Commands without a task".to_owned(),
    }
}

/// Whether the steps list all that the task can have changed.
pub fn is_fully_seen(story: &TaskStory) -> bool {
    story.unwatched_commands == 0
        && story.notes.is_empty()
        && story
            .changes
            .iter()
            .all(|step| step.complete || step.undone)
}

/// The answer to "did I lose anything?", such as "Lost: 14 files and 1 branch".
pub fn verdict(story: &TaskStory) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for lost in &story.lost {
        let nouns = match lost.kind {
            LostKind::File | LostKind::Database => (0, "file", "files"),
            LostKind::Repository => (1, "repository", "repositories"),
            LostKind::Branch => (2, "branch", "branches"),
            LostKind::Stash => (3, "stash entry", "stash entries"),
        };
        *counts.entry(nouns).or_default() += 1;
    }
    let part = |((_, one, many), count)| format!("{count} {}", if count == 1 { one } else { many });
    match &Vec::from_iter(counts.into_iter().map(part))[..] {
        [] if is_fully_seen(story) && unasked(story) == 0 => "Nothing was lost".to_owned(),
        [] => "No loss is recorded".to_owned(),
        [only] => format!("Lost: {only}"),
        [first @ .., last] => format!("Lost: {} and {last}", first.join(", ")),
    }
}

/// How many commands ran without the yes that a rule wants. What they destroyed may be no file.
fn unasked(story: &TaskStory) -> usize {
    story
        .approvals
        .iter()
        .filter(|one| one.ran_unasked())
        .count()
}

pub fn verdict_detail(story: &TaskStory) -> String {
    let unkept = story.lost.iter().filter(|lost| !lost.kept).count();
    let hope = match (story.lost.len(), unkept) {
        (0, _) if unasked(story) > 0 => {
            return format!("But {} ran unasked.", plural(unasked(story), "command"));
        }
        (0, _) if !is_fully_seen(story) => return "But the record has gaps.".to_owned(),
        (0, _) if story.changes.is_empty() => return "No change to a file is recorded.".to_owned(),
        (0, _) => return "What was there before is still on disk or in git.".to_owned(),
        (_, 0) => "All of it can be brought back".to_owned(),
        (all, _) if all == unkept => "None of it could be kept".to_owned(),
        _ => format!("All but {unkept} can be brought back"),
    };
    format!("The old content is neither on disk nor in git. {hope}.")
}

/// What a reader has to know before relying on the verdict, or on an undo.
pub fn caveats(story: &TaskStory) -> Vec<String> {
    let mut caveats = Vec::new();
    let needs_force = |lost: &Lost| lost.kept && lost.changed_since && lost.commit.is_none();
    if story.lost.iter().any(needs_force) {
        caveats.push(
            "--force puts the old content over later changes; `execgate redo` reverses it."
                .to_owned(),
        );
    }
    if story.unwatched_commands > 0 {
        let commands = plural(story.unwatched_commands, "command");
        caveats.push(format!(
            "Only a hook saw {commands}, and a hook sees no change to a file."
        ));
    }
    let standing = || story.changes.iter().filter(|step| !step.undone);
    let incomplete = Vec::from_iter(standing().filter(|step| !step.complete));
    if let Some(first) = incomplete.first() {
        let (steps, why) = (plural(incomplete.len(), "step"), first.notes.join("; "));
        caveats.push(format!(
            "{steps} may have changed more than is listed. {}: {why}",
            first.step
        ));
    }
    let mut reasons = BTreeMap::<&str, usize>::new();
    for file in standing().flat_map(|step| &step.files) {
        if let Some(why) = &file.reason {
            *reasons.entry(why).or_default() += 1;
        }
    }
    let unkept = |(why, count)| {
        format!(
            "{} cannot be brought back: {why}.",
            plural(count, "old version")
        )
    };
    caveats.extend(reasons.into_iter().map(unkept));
    let in_background = standing().filter(|step| step.actor == Actor::Background);
    if let count @ 1.. = in_background.count() {
        let steps = plural(count, "step");
        caveats.push(format!(
            "Background processes made {steps}, which a plain undo passes over."
        ));
    }
    caveats
}

pub fn duration(seconds: f64) -> String {
    let minutes = (seconds / 60.0).floor();
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..60.0 => format!("{seconds:.1} s"),
        ..3600.0 => format!("{minutes} min"),
        _ => format!("{} h {} min", (minutes / 60.0).floor(), minutes % 60.0),
    }
}

/// Such as "22:10:05 to 23:12:40 (1 h 2 min)".
pub fn period(story: &TaskStory) -> Option<String> {
    let (start, end) = story.started.zip(story.ended)?;
    let length = duration(end.duration_since(start).as_secs_f64());
    Some(format!("{} to {} ({length})", clock(start), clock(end)))
}

pub fn outcome(command: &StoryCommand) -> String {
    match (command.outcome, command.exit_code) {
        (CommandOutcome::Completed, Some(0)) => "ok",
        (CommandOutcome::Completed, Some(code)) => return format!("exit {code}"),
        (CommandOutcome::Completed, None) => "ended",
        (CommandOutcome::Refused, _) => "refused",
        (CommandOutcome::Running, _) => "running",
        (CommandOutcome::Timeout, _) => "timeout",
        (CommandOutcome::Killed, _) => "killed",
        (CommandOutcome::Terminated, _) => "stopped",
        (CommandOutcome::Unknown, _) => "unknown",
    }
    .to_owned()
}

/// Such as "412.0 MB, 1.2 s CPU". It is empty for a command that used next to nothing.
pub fn usage(command: &StoryCommand) -> String {
    const NOTABLE_BYTES: u64 = 16 << 20;
    const NOTABLE_SECONDS: f64 = 0.1;
    let figures = command.usage.peak_bytes.zip(command.usage.cpu_seconds);
    let figures =
        figures.filter(|&(bytes, seconds)| bytes >= NOTABLE_BYTES || seconds >= NOTABLE_SECONDS);
    let words = |(bytes, seconds)| format!("{}, {} CPU", size(bytes), duration(seconds));
    figures.map(words).unwrap_or_default()
}

/// Who made a step.
pub fn author(step: &StepSummary) -> &str {
    step.command.as_deref().map_or(HARNESS, str::trim)
}

/// A step's counts without git's files and refs.
pub fn counts(step: &StepSummary) -> ChangeCounts {
    let mut counts = step.counts.clone();
    counts.modified = counts.modified.saturating_sub(step.refs.len() as u64);
    for file in step.files.iter().filter(|file| file.git) {
        let count = match file.change {
            ChangeKind::Deleted => &mut counts.deleted,
            ChangeKind::Modified => &mut counts.modified,
            ChangeKind::Moved => &mut counts.moved,
            ChangeKind::Created => &mut counts.created,
        };
        *count = count.saturating_sub(1);
    }
    counts
}

pub fn commit(commit: &Commit) -> String {
    let id = clip(&commit.id, SHORT_ID);
    format!("committed {id} on {}: {}", commit.branch, commit.subject)
}

/// What a step did to git's refs, a line for each.
pub fn git_lines(story: &TaskStory, step: &StepSummary) -> Vec<String> {
    let line = |moved: &ChangedRef| {
        let is_it = |one: &&Commit| {
            moved.to.as_ref() == Some(&one.id)
                && moved.name.strip_prefix("refs/heads/") == Some(&one.branch)
        };
        match story.commits_of(step).iter().find(is_it) {
            Some(one) => Some(commit(one)),
            None => describe_ref(moved, step.actor == Actor::Undo),
        }
    };
    step.refs.iter().filter_map(line).collect()
}

/// Such as "2 deleted, undone". With no file to count, it tells what happened in git.
pub fn changed(story: &TaskStory, step: &StepSummary) -> String {
    let mut parts = vec![match step.undoes.len() {
        0 => describe_counts(&counts(step)),
        steps => format!("took back {}", plural(steps, "step")),
    }];
    parts.extend(git_lines(story, step).into_iter().take(1));
    if step.files.iter().any(ChangedFile::is_repository_gone) {
        parts.push("a repository deleted".to_owned());
    }
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() && step.files.iter().any(|file| file.git) {
        parts.push("only git's own files".to_owned());
    }
    let states = [
        (step.actor == Actor::Background, "in the background"),
        (step.undone, "undone"),
        (!step.complete, "incomplete"),
    ];
    let states = states.into_iter().filter(|(is, _)| *is);
    parts.extend(states.map(|(_, state)| state.to_owned()));
    parts.join(", ")
}

/// The deepest folder that holds all of these.
pub fn common_folder<'a>(paths: impl Iterator<Item = &'a str>) -> &'a str {
    let folders = paths.filter_map(|path| Path::new(path).parent());
    let common = folders.reduce(|common, next| {
        let mut above = common.ancestors();
        above.find(|it| next.starts_with(it)).unwrap_or(common)
    });
    common.and_then(Path::to_str).unwrap_or_default()
}

/// The files that the task has left changed in this way. Many in one folder are one name.
pub fn net_names(story: &TaskStory, change: ChangeKind) -> Vec<String> {
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for file in story.files.iter().filter(|file| file.change == change) {
        let name = relative(&file.path, story.folder());
        let top = name.split_once('/').map_or(name, |(top, _)| top);
        let key = (top.is_empty(), top);
        by_folder.entry(key).or_default().push(name);
    }
    let names = |all: Vec<&str>| match all.len() {
        ..=NAMED_IN_FOLDER => all.into_iter().map(str::to_owned).collect(),
        count => {
            let folder = common_folder(all.into_iter()).trim_end_matches('/');
            vec![format!("{folder}/ ({count} files)")]
        }
    };
    by_folder.into_values().flat_map(names).collect()
}

/// What the task has made, changed, moved and deleted, each with its number.
pub fn net_counts(story: &TaskStory) -> Vec<(ChangeKind, u64)> {
    let all = [
        (ChangeKind::Created, story.counts.created),
        (ChangeKind::Modified, story.counts.modified),
        (ChangeKind::Moved, story.counts.moved),
        (ChangeKind::Deleted, story.counts.deleted),
    ];
    all.into_iter().filter(|&(_, count)| count > 0).collect()
}

pub fn verb(change: ChangeKind) -> &'static str {
    match change {
        ChangeKind::Deleted => "deleted",
        ChangeKind::Modified => "modified",
        ChangeKind::Moved => "moved",
        ChangeKind::Created => "created",
    }
}

/// The agent's command and each program after it, up to the one that tried the invocation.
/// None if the invocation is the agent's whole command.
pub fn callers(matched: &StoryMatch) -> Vec<&str> {
    let mut callers = vec![matched.command.as_str()];
    callers.extend(matched.chain.iter().map(String::as_str));
    callers.dedup();
    if callers == [quote_words(&matched.argv)] {
        callers.clear();
    }
    callers
}

pub fn answer(approval: &StoryApproval) -> String {
    let by = approval.by.as_deref();
    let what = match (approval.answer, by) {
        _ if approval.ran_unasked() => "ran unattended".to_owned(),
        (StoryAnswer::Approved, _) => format!("approved by {}", by.unwrap_or("someone")),
        (StoryAnswer::Denied, _) => format!("denied by {}", by.unwrap_or("someone")),
        (StoryAnswer::Unanswered, Some(by)) => format!("left to {by}"),
        (StoryAnswer::Unanswered, None) => "not answered".to_owned(),
    };
    match &approval.reason {
        Some(reason) => format!("{what} ({reason})"),
        None => what,
    }
}

/// Equal matches as one, with their number, in the order of their first times.
pub fn distinct<'a>(
    matches: impl IntoIterator<Item = &'a StoryMatch>,
) -> Vec<(&'a StoryMatch, usize)> {
    let (mut places, mut groups) = (HashMap::new(), Vec::new());
    for one in matches {
        let key = (&one.rule, &one.argv, &one.command, &one.chain);
        let at = *places.entry(key).or_insert_with(|| {
            groups.push((one, 0));
            groups.len() - 1
        });
        groups[at].1 += 1;
    }
    groups
}

pub fn invocation(matched: &StoryMatch, count: usize) -> String {
    match count {
        1 => quote_words(&matched.argv),
        _ => format!("{} ({count} times)", quote_words(&matched.argv)),
    }
}
