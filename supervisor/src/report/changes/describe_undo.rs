//! An undo in words.

use execgate_policy::printable;
use execgate_undo::model::Actor;
use execgate_undo::verbs::{PathProblem, UndoRequest, UndoResult};

use super::describe::{MAX_LINES, command_line, describe_ref, listed_path, shown};
use crate::config::this_program;
use crate::output::text::plural;
use crate::output::time::clock_and_age;

/// Adds to each conflict's reason who changed the file, and when.
pub fn explain_conflicts(result: &mut UndoResult) {
    for conflict in &mut result.conflicts {
        let who = match &conflict.by {
            Some(step) => format!(
                "{} in step {}",
                command_line(step.command.as_deref()),
                step.step
            ),
            None => "someone outside execgate".to_owned(),
        };
        if let Some(time) = conflict.time {
            conflict.reason += &format!(", by {who} at {}", clock_and_age(time));
        }
    }
}

pub fn describe_undo(result: &UndoResult, request: &UndoRequest) -> String {
    let notes: String = result
        .notes
        .iter()
        .map(|note| format!("{}\n", printable(note)))
        .collect();
    let Some(newest) = result.undone.first() else {
        return format!(
            "there is nothing to {}\n{notes}",
            if request.is_redo { "redo" } else { "undo" }
        );
    };
    let author = match result.undone.len() {
        1 if newest.actor == Actor::Undo => "the undo".to_owned(),
        1 => command_line(newest.command.as_deref()),
        count => format!("{count} steps"),
    };
    let name = |path: &String| shown(listed_path(path, &newest.workspace));
    let problems = |title: &str, problems: &[PathProblem]| {
        let lines = problems
            .iter()
            .map(|one| format!("{}: {}", name(&one.path), printable(&one.reason)));
        match problems.len() {
            0 => String::new(),
            count => format!("{title}\n{}", first_lines(lines, count)),
        }
    };

    let mut text = String::new();
    if result.blocked {
        let verb = if result.dry_run { "would be" } else { "was" };
        text += &problems(
            &format!("nothing {verb} changed, because these are not as {author} left them:"),
            &result.conflicts,
        );
        text += &choices(&result.conflicts);
    }
    let effect = match &request.into {
        Some(folder) => {
            let verb = if result.dry_run {
                "would write"
            } else {
                "wrote"
            };
            format!(
                "{verb} the old versions of {} into {}\n",
                plural(result.restored_count, "file"),
                shown(folder.as_ref())
            )
        }
        None => effect(result, &author, &name),
    };
    text += &match (effect.is_empty(), result.blocked) {
        (true, false) => {
            format!("nothing that {author} changed could be restored, or needed to be\n")
        }
        (false, true) => format!("with --skip-conflicts:\n{effect}"),
        _ => effect,
    };
    if !result.blocked {
        text += &problems("left as they are, because of conflicts:", &result.conflicts);
    }
    text += &problems("not kept, so not restored:", &result.unkept);
    text += &problems("could not be restored:", &result.failed);
    text += &notes;
    if let Some(step) = result.step.as_ref().filter(|_| result.has_effect()) {
        let verb = match result.undone.iter().all(|one| one.actor == Actor::Undo) {
            true => format!("undo --step {step}"),
            false => "redo".to_owned(),
        };
        text += &format!("`{} {verb}` reverses this.\n", this_program::command());
    }
    text
}

fn choices(conflicts: &[PathProblem]) -> String {
    let force = match conflicts.iter().all(|one| one.forceable) {
        true => "  --force           puts the old versions over these, which are kept in turn\n",
        false => "",
    };
    format!(
        "You can add:\n  --skip-conflicts  takes back all the rest\n{force}  --into DIR        writes the old versions there, to compare\n"
    )
}

/// What has changed, or would. Git's own files are left out, since its refs say it better.
fn effect(result: &UndoResult, author: &str, name: &dyn Fn(&String) -> String) -> String {
    let is_redo = result.undone.iter().all(|step| step.actor == Actor::Undo);
    let made = if is_redo { "brought back" } else { "created" };
    let lists = [
        (
            ["restored", "would restore"],
            format!("that {author} deleted or changed"),
            &result.restored,
            result.restored_count,
        ),
        (
            ["merged", "would merge"],
            format!("that {author} changed; later edits stay"),
            &result.merged,
            result.merged_count,
        ),
        (
            ["took away", "would take away"],
            format!("that {author} {made}"),
            &result.removed,
            result.removed_count,
        ),
    ];
    let mut text = String::new();
    for (verbs, what, paths, count) in lists {
        let own = Vec::from_iter(paths.iter().filter(|path| !result.gits.contains(*path)));
        let count = count - (paths.len() - own.len());
        if count > 0 {
            text += &format!(
                "{} {} {what}\n",
                verbs[usize::from(result.dry_run)],
                plural(count, "file")
            );
            text.extend(
                own.iter()
                    .filter(|_| result.dry_run)
                    .map(|path| format!("  {}\n", name(path))),
            );
        }
    }
    let refs = result.refs.iter().filter_map(|one| describe_ref(one, true));
    let refs = Vec::from_iter(
        refs.map(|line| format!("{}{line}", if result.dry_run { "would be: " } else { "" })),
    );
    text += first_lines(refs.iter().cloned(), refs.len())
        .replace("\n  ", "\n")
        .trim_start();
    if text.is_empty() && !(result.gits.is_empty() && result.refs.is_empty()) {
        let verb = if result.dry_run { "would put" } else { "put" };
        text = format!("{verb} git's own state back as it was before {author}\n");
    }
    text
}

fn first_lines(lines: impl Iterator<Item = String>, count: usize) -> String {
    let more =
        (count > MAX_LINES).then(|| format!("and {} more, which --json lists", count - MAX_LINES));
    lines
        .take(MAX_LINES)
        .chain(more)
        .map(|line| format!("  {line}\n"))
        .collect()
}
