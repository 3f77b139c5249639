//! A step on the page: its files, their diffs without secrets, and the line that takes it back.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use execgate_policy::printable;
use execgate_undo::model::{Actor, ChangeKind};
use execgate_undo::verbs::ChangedFile;
use execgate_undo::verbs::StepSummary;
use maud::{Markup, html};

use super::visible;
use crate::output::text::{clip, relative, size};
use crate::report::task::story::TaskStory;
use crate::report::task::wording;
use crate::secrets::is_sensitive_file;
use crate::secrets::redact;

const MAX_FILES: usize = 100;
const MAX_DIFF_LINES: usize = 400;
const MAX_LINE_BYTES: usize = 500;
const MAX_PAGE_DIFF_BYTES: usize = 8 << 20;
/// A step with so few files, and a diff with so few lines, starts unfolded.
const OPEN_FILES: usize = 6;
const OPEN_LINES: usize = 24;
/// In a step with more files, all diffs start folded.
const OPEN_DIFFS: usize = 2;

pub struct StepViews<'a> {
    story: &'a TaskStory,
    /// Where secret files and folders were moved to.
    moved_secrets: HashSet<&'a Path>,
    /// Where other folders came from, since a name such as `.docker/config.json` has two parts.
    moved_folders: HashMap<&'a Path, &'a Path>,
    diff_bytes: usize,
}

impl<'a> StepViews<'a> {
    pub fn new(story: &'a TaskStory) -> Self {
        let mut views = Self {
            story,
            moved_secrets: HashSet::new(),
            moved_folders: HashMap::new(),
            diff_bytes: 0,
        };
        for file in story.changes.iter().flat_map(|step| &step.files) {
            let inside = || format!("{}/any", file.path);
            if let Some(to) = &file.to
                && (views.is_secret(&file.path) || file.folder && views.is_secret(&inside()))
            {
                views.moved_secrets.insert(Path::new(to));
            } else if let (Some(to), true) = (&file.to, file.folder) {
                let from = Path::new(&file.path);
                let first = views.moved_folders.get(from).map_or(from, |first| *first);
                views.moved_folders.insert(Path::new(to), first);
            }
        }
        views
    }

    fn is_secret(&self, path: &str) -> bool {
        let mut places = Path::new(path).ancestors();
        let was_secret = |place: &Path| {
            let earlier = self
                .moved_folders
                .get(place)?
                .join(Path::new(path).strip_prefix(place).ok()?);
            Some(is_sensitive_file(earlier.to_str()?))
        };
        is_sensitive_file(path)
            || places
                .any(|place| self.moved_secrets.contains(place) || was_secret(place) == Some(true))
    }

    pub fn show(&mut self, step: &StepSummary) -> Markup {
        let mut files = Vec::from_iter(step.files.iter().filter(|file| !file.git));
        // What is lost for good must not be among those that are left out.
        files.sort_by_key(|file| file.kept);
        let shown = &files[..files.len().min(MAX_FILES)];
        let more = wording::counts(step)
            .total()
            .saturating_sub(shown.len() as u64);
        let (summary, git_lines) = (
            wording::changed(self.story, step),
            wording::git_lines(self.story, step),
        );
        html! {
            div.step id={ "s" (step.step) } {
                @if shown.is_empty() && more == 0 && git_lines.len() <= 1 {
                    div.summary { (printable(&summary)) }
                } @else {
                    details open[files.len() <= OPEN_FILES] {
                        summary { (printable(&summary)) }
                        @for file in shown { (self.file(file, step)) }
                        @for line in git_lines.iter().take(MAX_FILES) {
                            div.file { span.kind.running { "git" } code { (printable(line)) } }
                        }
                        @if more > 0 { div.file.quiet { "and " (more) " more, which " code.copy { "execgate changes --step " (step.step) } " lists" } }
                    }
                }
                @for note in &step.notes { p.loss { (visible(note)) } }
                @if !step.undone { p.undo { @if step.undoes.is_empty() { "To take it back: " } @else { "To redo: " } code.copy { "execgate undo --step " (step.step) } } }
            }
        }
    }

    fn file(&mut self, file: &ChangedFile, step: &StepSummary) -> Markup {
        let (kind, tone) = (wording::verb(file.change), tone_of(file.change));
        // What a command creates can be a copy of a secret under any name.
        let may_be_copy = file.change == ChangeKind::Created && step.actor != Actor::Harness;
        let hunks = file.diff.as_deref().filter(|_| !may_be_copy);
        let is_withheld = hunks.is_some_and(|hunks| {
            let mut names = [&file.path].into_iter().chain(&file.to);
            names.any(|path| self.is_secret(path)) || hunks.contains("PRIVATE KEY")
        });
        let name = html! {
            span.kind.(tone) { (kind) }
            code {
                (printable(relative(&file.path, &step.workspace)))
                @if file.folder { "/" }
                @if let Some(to) = &file.to { " → " (printable(relative(to, &step.workspace))) }
            }
            @if !file.folder { span.quiet { (size(file.bytes)) } }
            @if is_withheld { span.quiet { "contents left out: it may hold secrets" } }
            @if let Some(why) = &file.reason { span.loss { "not kept: " (visible(why)) } }
        };
        let has_room = self.diff_bytes < MAX_PAGE_DIFF_BYTES;
        let Some(hunks) = hunks.filter(|_| has_room && !is_withheld) else {
            return html! { div.file { (name) } };
        };
        let (count, diff) = (hunks.lines().count(), diff(hunks));
        self.diff_bytes += diff.0.len();
        html! {
            details open[count <= OPEN_LINES && step.files.len() <= OPEN_DIFFS && file.change != ChangeKind::Deleted] {
                summary.file { (name) span.more { "diff" } }
                pre.diff { (diff) @if count > MAX_DIFF_LINES { span.quiet { "and " (count - MAX_DIFF_LINES) " more lines" } } }
            }
        }
    }
}

/// The class that gives a change its colour.
pub fn tone_of(change: ChangeKind) -> &'static str {
    match change {
        ChangeKind::Deleted => "refused",
        ChangeKind::Modified => "edit",
        ChangeKind::Moved => "running",
        ChangeKind::Created => "ok",
    }
}

fn diff(hunks: &str) -> Markup {
    html! {
        @for line in hunks.lines().take(MAX_DIFF_LINES) {
            // Line by line, so that a stray quote cannot blank the rest, and without the sign.
            @let (sign, rest) = line.split_at_checked(1).unwrap_or(("", line));
            @let redacted = redact::text(rest);
            @let start = clip(&redacted, MAX_LINE_BYTES);
            @let text = format!("{sign}{}{}\n", visible(start), if start.len() < redacted.len() { "…" } else { "" });
            @match sign {
                "+" => ins { (text) },
                "-" => del { (text) },
                "@" => span.quiet { (text) },
                _ => span { (text) },
            }
        }
    }
}
