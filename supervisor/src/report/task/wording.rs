//! The phrases that the text and the page share. None is yet safe to print.

use std::collections::HashMap;
use std::path::Path;

use execgate_undo::verbs::ChangedFile;
use execgate_undo::verbs::StepSummary;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::story::{
    CommandOutcome, StoryAnswer, StoryApproval, StoryCommand, StoryMatch, TaskStory,
};
use crate::output::text::{plural, quote_words};
use crate::report::changes::describe_counts;

pub const NOTHING: &str = "No commands are recorded for this folder.";

pub fn title(story: &TaskStory) -> String {
    match &story.task {
        Some(task) => format!("Task {task}"),
        None => "Commands without a task".to_owned(),
    }
}

pub fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system())
        .strftime(format)
        .to_string()
}

pub fn clock(time: Timestamp) -> String {
    local(time, "%H:%M:%S")
}

pub fn day(time: Timestamp) -> String {
    local(time, "%a %-d %b %Y")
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

/// Such as "Sat 26 Dec 2026 22:10 to 23:12 UTC (1 h 2 min)".
pub fn period(story: &TaskStory) -> Option<String> {
    let (start, end) = story.started.zip(story.ended)?;
    let end_format = match day(start) == day(end) {
        true => "%H:%M %Z",
        false => "%a %-d %b %H:%M %Z",
    };
    let length = duration(end.duration_since(start).as_secs_f64());
    let (date, from, to) = (day(start), local(start, "%H:%M"), local(end, end_format));
    Some(format!("{date} {from} to {to} ({length})"))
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

/// Who made a step that is no listed command's.
pub fn author(step: &StepSummary) -> &str {
    step.command
        .as_deref()
        .unwrap_or("the agent's own file tools")
}

pub fn changed(step: &StepSummary) -> String {
    let states = [(step.undone, "undone"), (!step.complete, "incomplete")];
    let states = states.iter().filter(|(is, _)| *is).map(|(_, mark)| *mark);
    let counts = match step.undoes.len() {
        0 => describe_counts(&step.counts),
        steps => format!("took back {}", plural(steps, "step")),
    };
    let parts = [counts.as_str()]
        .into_iter()
        .filter(|counts| !counts.is_empty());
    parts.chain(states).collect::<Vec<_>>().join(", ")
}

pub fn relative<'a>(path: &'a str, step: &StepSummary) -> &'a str {
    let inside = Path::new(path).strip_prefix(&step.workspace).ok();
    inside
        .and_then(Path::to_str)
        .filter(|rest| !rest.is_empty())
        .unwrap_or(path)
}

/// The repository's folder, for a file of git's own.
pub fn git_folder<'a>(file: &'a ChangedFile, step: &StepSummary) -> Option<&'a str> {
    let end = file.path.find("/.git/")? + "/.git".len();
    Some(relative(&file.path[..end], step))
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
        (StoryAnswer::Approved, Some("unattended")) => "ran unattended".to_owned(),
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
