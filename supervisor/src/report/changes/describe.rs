//! Changes in words.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use execgate_policy::printable;
use execgate_undo::model::Actor;
use execgate_undo::model::ChangeCounts;
use execgate_undo::model::ChangeKind;
use execgate_undo::verbs::ChangedFile;
use execgate_undo::verbs::ChangedRef;
use execgate_undo::verbs::Listing;
use execgate_undo::verbs::StepSummary;

use crate::output::text::{clip, plural, printable_lines, relative, size};
use crate::output::time::clock_and_age;

/// A step with more lines than this is shown by folder.
pub(super) const MAX_LINES: usize = 12;
/// Who makes the steps between commands.
pub const HARNESS: &str = "the harness's own edits";
const MAX_COMMAND_BYTES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    ByFolder,
    EveryFile,
}

/// Colours, or none.
#[derive(Clone, Copy, Default)]
pub struct Palette {
    is_on: bool,
}

const BOLD: u8 = 1;
const DIM: u8 = 2;
const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;
const CYAN: u8 = 36;

impl Palette {
    pub fn for_stdout() -> Self {
        let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            is_on: is_wanted && std::io::stdout().is_terminal(),
        }
    }

    fn paint(self, code: u8, text: &str) -> String {
        match self.is_on {
            true => format!("\x1b[{code}m{text}\x1b[0m"),
            false => text.to_owned(),
        }
    }
}

fn files(count: usize) -> String {
    plural(count, "file")
}

pub(super) fn command_line(command: Option<&str>) -> String {
    let Some(command) = command.map(str::trim) else {
        return HARNESS.to_owned();
    };
    let start = clip(command, MAX_COMMAND_BYTES);
    let more = if start.len() < command.len() {
        "..."
    } else {
        ""
    };
    format!("`{}{more}`", printable(start))
}

/// The workspace itself keeps its full name, which is clearer in a list of changes than `.`.
pub(super) fn listed_path<'a>(path: &'a str, workspace: &str) -> &'a Path {
    Path::new(match relative(path, workspace) {
        "." => path,
        inside => inside,
    })
}

pub(super) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).to_string()
}

/// Such as "14 deleted, 2 modified, 1 not kept".
pub fn describe_counts(counts: &ChangeCounts) -> String {
    let all = [
        (counts.deleted, "deleted"),
        (counts.modified, "modified"),
        (counts.moved, "moved"),
        (counts.created, "created"),
        (counts.unkept, "not kept"),
    ];
    let parts = all.iter().filter(|(count, _)| *count > 0);
    parts
        .map(|(count, what)| format!("{count} {what}"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn describe_listing(listing: &Listing, detail: Detail, palette: Palette) -> String {
    let (mut parts, mut marks) = (Vec::new(), listing.marks.iter().rev().peekable());
    let mark = |(name, time): &(String, _)| {
        palette.paint(
            DIM,
            &format!("mark {}  {}\n", printable(name), clock_and_age(*time)),
        )
    };
    for step in &listing.steps {
        parts.extend(std::iter::from_fn(|| marks.next_if(|(_, time)| *time > step.time)).map(mark));
        parts.push(describe_step(step, detail, palette));
    }
    parts.extend(marks.next().map(mark));
    let mut text = parts.join("\n");
    if listing.steps.is_empty() {
        text += "no changes are recorded here\n";
    }
    if listing.omitted > 0 {
        text += &format!(
            "\n{} older step(s) are left out; --limit shows more\n",
            listing.omitted
        );
    }
    text
}

fn describe_step(step: &StepSummary, detail: Detail, palette: Palette) -> String {
    let state = match (step.undone, step.running) {
        (true, _) => "  (undone)",
        (false, true) if step.actor == Actor::Background => "  (still running in the background)",
        (false, true) => "  (still running)",
        (false, false) if step.actor == Actor::Background => "  (in the background)",
        (false, false) => "",
    };
    let mut text = format!(
        "{}  {}  {}{state}\n",
        palette.paint(YELLOW, &step.step),
        palette.paint(DIM, &clock_and_age(step.time)),
        palette.paint(BOLD, &command_line(step.command.as_deref())),
    );
    for ((path, kind, reason), group) in group(step, detail) {
        let (colour, verb) = match kind {
            ChangeKind::Deleted => (RED, "deleted "),
            ChangeKind::Modified => (YELLOW, "modified"),
            ChangeKind::Moved => (CYAN, "moved   "),
            ChangeKind::Created => (GREEN, "created "),
        };
        let bytes = size(
            group
                .iter()
                .fold(0, |sum, file| file.bytes.saturating_add(sum)),
        );
        let what = match group[..] {
            [file] if listed_path(&file.path, &step.workspace) == path => {
                let to = file
                    .to
                    .as_ref()
                    .map(|to| format!(" -> {}", shown(listed_path(to, &step.workspace))));
                match file.folder {
                    true => format!("{}/{}", shown(&path), to.unwrap_or_default()),
                    false => format!(
                        "{}{}  {}",
                        shown(&path),
                        to.unwrap_or_default(),
                        palette.paint(DIM, &bytes)
                    ),
                }
            }
            _ => format!(
                "{}/  {}",
                shown(&path),
                palette.paint(DIM, &format!("{}, {bytes}", files(group.len())))
            ),
        };
        let loss = reason.map(|why| palette.paint(RED, &format!("  NOT KEPT: {}", printable(why))));
        text += &format!(
            "  {}  {what}{}\n",
            palette.paint(colour, verb),
            loss.unwrap_or_default()
        );
        for hunks in group.iter().filter_map(|file| file.diff.as_ref()) {
            text += &describe_diff(hunks, palette);
        }
    }
    let refs = step.refs.iter().filter_map(|one| describe_ref(one, false));
    for line in refs.take(if detail == Detail::ByFolder {
        MAX_LINES
    } else {
        usize::MAX
    }) {
        text += &format!("  {}  {line}\n", palette.paint(CYAN, "git     "));
    }
    let unlisted = step
        .counts
        .total()
        .saturating_sub((step.files.len() + step.refs.len()) as u64);
    if unlisted > 0 {
        text += &format!("  and {unlisted} more\n");
    }
    for note in &step.notes {
        let start = if step.complete { "note" } else { "incomplete" };
        text += &format!("  {}: {}\n", palette.paint(RED, start), printable(note));
    }
    text
}

/// Such as "feat moved back from abc1234 to def5678". None for git's notes to itself, like `ORIG_HEAD`.
pub fn describe_ref(change: &ChangedRef, is_undo: bool) -> Option<String> {
    const SHORT_ID: usize = 7;
    let short = |name: &str| {
        let kinds = [
            ("refs/heads/", ""),
            ("refs/tags/", "tag "),
            ("refs/remotes/", ""),
            ("refs/", ""),
        ];
        let named = kinds
            .iter()
            .find_map(|(start, kind)| Some(format!("{kind}{}", name.strip_prefix(start)?)));
        printable(&named.unwrap_or_else(|| clip(name, SHORT_ID).to_owned()))
    };
    let name =
        (change.name == "HEAD" || change.name.starts_with("refs/")).then(|| short(&change.name))?;
    let back = if is_undo { " back" } else { "" };
    Some(
        match (
            change.from.as_deref().map(short),
            change.to.as_deref().map(short),
        ) {
            (Some(from), Some(to)) => format!("{name} moved{back} from {from} to {to}"),
            (None, Some(to)) if is_undo => format!("{name} is back at {to}"),
            (None, Some(to)) => format!("{name} was made at {to}"),
            (from, None) => format!("{name} was deleted from {}", from.unwrap_or_default()),
        },
    )
}

type Groups<'a> = BTreeMap<(PathBuf, ChangeKind, Option<&'a str>), Vec<&'a ChangedFile>>;

/// The files by the deepest folders that fit on a few lines. `.git` is always one.
fn group(step: &StepSummary, detail: Detail) -> Groups<'_> {
    let is_git_gone = step.files.iter().any(ChangedFile::is_repository_gone);
    let at_depth = |depth: usize, most: usize| {
        let mut groups = Groups::new();
        // Where refs have moved, they say it better than git's files do.
        for file in step
            .files
            .iter()
            .filter(|file| !file.git || step.refs.is_empty() || !file.kept)
        {
            let path = listed_path(&file.path, &step.workspace);
            let git = path.iter().position(|part| part == ".git").map(|at| at + 1);
            let mut folder: PathBuf = path
                .iter()
                .take(git.unwrap_or(depth).min(depth.max(1)))
                .collect();
            if depth == 0 && (folder == path || folder.as_os_str().is_empty()) {
                folder = if path.is_absolute() {
                    "(elsewhere)"
                } else {
                    "."
                }
                .into();
            }
            let kind = if git.is_some() && folder != path && !is_git_gone {
                ChangeKind::Modified
            } else {
                file.change
            };
            groups
                .entry((folder, kind, file.reason.as_deref()))
                .or_default()
                .push(file);
            (groups.len() <= most).then_some(())?;
        }
        Some(groups)
    };
    let most = if detail == Detail::ByFolder {
        MAX_LINES
    } else {
        usize::MAX
    };
    let deepest = || {
        (1..=MAX_LINES)
            .map_while(|depth| at_depth(depth, most))
            .last()
    };
    let best = at_depth(usize::MAX, most).or_else(deepest);
    best.or_else(|| at_depth(0, usize::MAX)).unwrap_or_default()
}

fn describe_diff(hunks: &str, palette: Palette) -> String {
    let line = |line: &str| {
        let (first, line) = (line.bytes().next(), printable_lines(line));
        match first {
            Some(b'-') => palette.paint(RED, &line),
            Some(b'+') => palette.paint(GREEN, &line),
            Some(b'@') => palette.paint(CYAN, &line),
            _ => line,
        }
    };
    hunks.lines().map(line).map(|line| line + "\n").collect()
}
