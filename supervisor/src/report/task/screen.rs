//! A task's story as text that fits a screen.

use std::cmp::Reverse;

use execgate_policy::{printable, quote};
use execgate_undo::verbs::StepSummary;

use super::story::{CommandOutcome, StoryAnswer, StoryMatch, TaskStory, TimelineItem};
use super::wording::{self, clock};
use crate::output::text::{plural, quote_words};
use crate::report::changes::describe_counts;

const COLUMNS: usize = 100;
const TIMELINE_LINES: usize = 16;
/// The most that each other section lists.
const SECTION_ITEMS: usize = 3;
const NAMED_FILES: usize = 5;

struct Screen {
    text: String,
    /// Whether nothing is to be cut or left out.
    is_whole: bool,
}

pub fn as_text(story: &TaskStory, is_whole: bool) -> String {
    if story.workspace.is_none() && story.jobs.is_empty() {
        return format!("{}\n", wording::NOTHING);
    }
    let text = String::new();
    let mut screen = Screen { text, is_whole };
    screen.heading(story);
    screen.timeline(story);
    screen.matches("Refused", &story.refusals);
    screen.matches("Would have been refused", &story.warnings);
    screen.approvals(story);
    screen.section("Undone", &story.undos, |undo| {
        let steps = undo.undoes.join(" ");
        vec![format!(
            "{}  step {} took back {steps}",
            clock(undo.time),
            undo.step
        )]
    });
    screen.section("Still running", &story.jobs, |job| {
        let state = match (job.waits_for_input, job.leftovers) {
            (true, _) => ", waiting for input",
            (false, true) => ", left running by",
            (false, false) => "",
        };
        vec![format!("job {}{state}: {}", job.job_id, job.command)]
    });
    if story
        .changes
        .iter()
        .any(|step| !step.undone && step.undoes.is_empty())
    {
        screen.line("");
        screen.line("`execgate changes --step ID --diff` shows a step, and `execgate undo --step ID` takes it back.");
    }
    screen.text
}

impl Screen {
    fn line(&mut self, text: &str) {
        let safe = printable(text.trim_end());
        let mut rest = safe.char_indices().skip(COLUMNS - 3);
        match rest
            .next()
            .filter(|_| !self.is_whole && rest.nth(2).is_some())
        {
            Some((end, _)) => self.text.extend([&safe[..end], "...\n"]),
            None => self.text.extend([&safe, "\n"]),
        }
    }

    fn heading(&mut self, story: &TaskStory) {
        // The id is for other commands, so it is never cut.
        self.text += &format!("{}\n", printable(&wording::title(story)));
        let place = story
            .workspace
            .as_ref()
            .map(|folder| format!("in {}", quote(folder)));
        let parts: Vec<_> = wording::period(story).into_iter().chain(place).collect();
        self.line(&parts.join(", "));
        if let Some(agent) = story.agents.last() {
            self.line(&format!(
                "Agent ({}): {}",
                wording::outcome(agent),
                agent.command
            ));
        }
        let failed = story.commands.iter().filter(|one| one.has_failed()).count();
        let files = Some(describe_counts(&story.counts())).filter(|files| !files.is_empty());
        self.line(&format!(
            "{}, {failed} failed, {}. Files: {}.",
            plural(story.commands.len(), "command"),
            plural(story.refusals.len(), "refusal"),
            files.as_deref().unwrap_or("no change is recorded"),
        ));
    }

    fn title(&mut self, title: &str, shown: usize, of: usize) {
        self.line("");
        match shown < of {
            true => self.line(&format!("{title} ({shown} of {of}; --all lists every one)")),
            false => self.line(title),
        }
    }

    fn timeline(&mut self, story: &TaskStory) {
        let mut items = story.timeline();
        let all = items.len();
        if !self.is_whole {
            items.sort_by_cached_key(|&item| Reverse((weight(story, item), item.time())));
            let mut lines = 0;
            items.retain(|&item| {
                lines += 1 + story.steps_of(item).len();
                lines <= TIMELINE_LINES
            });
            items.sort_by_key(|item| item.time());
        }
        if all > 0 {
            self.title("Timeline", items.len(), all);
        }
        for item in items {
            let (outcome, seconds, text) = match item {
                TimelineItem::Command(one) => (wording::outcome(one), one.seconds, &*one.command),
                TimelineItem::Step(step) => (String::new(), None, wording::author(step)),
            };
            let (time, length) = (clock(item.time()), seconds.map(wording::duration));
            let length = length.unwrap_or_default();
            self.line(&format!(
                "  {time}  {outcome:<8} {length:>7}  {}",
                text.trim()
            ));
            for step in story.steps_of(item) {
                let (id, changed) = (&step.step, wording::changed(step));
                let names = names(step);
                let colon = if names.is_empty() { "" } else { ":" };
                self.line(&format!("            step {id}  {changed}{colon} {names}"));
            }
        }
    }

    /// Lists the last items, each in the lines that `describe` gives.
    fn section<T>(&mut self, title: &str, items: &[T], describe: impl Fn(&T) -> Vec<String>) {
        let most = if self.is_whole {
            usize::MAX
        } else {
            SECTION_ITEMS
        };
        let shown = &items[items.len().saturating_sub(most)..];
        if !shown.is_empty() {
            self.title(title, shown.len(), items.len());
        }
        for line in shown.iter().flat_map(describe) {
            self.line(&format!("  {line}"));
        }
    }

    fn matches(&mut self, title: &str, matches: &[StoryMatch]) {
        let is_whole = self.is_whole;
        self.section(title, &wording::distinct(matches), |&(one, count)| {
            let (time, what) = (clock(one.time), wording::invocation(one, count));
            let mut lines = vec![format!("{time}  [{}] {what}", one.rule)];
            let callers = wording::callers(one);
            if !callers.is_empty() {
                // Each gets its share, so that a long command cannot hide who came after it.
                let share = if is_whole {
                    usize::MAX
                } else {
                    (COLUMNS - 20) / callers.len()
                };
                let cut = |text: &&str| match text.char_indices().nth(share.max(12)) {
                    Some((end, _)) => format!("{}...", &text[..text.floor_char_boundary(end - 3)]),
                    None => (*text).to_owned(),
                };
                let callers: Vec<_> = callers.iter().map(cut).collect();
                lines.push(format!("          run by {}", callers.join(" > ")));
            }
            lines
        });
    }

    fn approvals(&mut self, story: &TaskStory) {
        self.section("Asked", &story.approvals, |one| {
            let (time, what) = (clock(one.time), quote_words(&one.argv));
            let is_open = one.answer == StoryAnswer::Unanswered && one.by.is_none();
            let id = one.id.as_ref().filter(|_| is_open);
            let hint = id.map(|id| format!("; `execgate approve {id}` allows it"));
            vec![
                format!(
                    "{time}  [{}] {what}",
                    one.rule.as_deref().unwrap_or_default()
                ),
                format!(
                    "          {}{}",
                    wording::answer(one),
                    hint.unwrap_or_default()
                ),
            ]
        });
    }
}

/// What matters most when not all fits: losses, then changes by size, then failures.
fn weight(story: &TaskStory, item: TimelineItem) -> (u64, u64, u64, bool) {
    let steps = story.steps_of(item);
    let sum = |count: fn(&StepSummary) -> u64| steps.iter().map(|step| count(step)).sum();
    let is_odd = match item {
        TimelineItem::Command(one) => one.has_failed() || one.outcome == CommandOutcome::Running,
        TimelineItem::Step(_) => false,
    };
    (
        sum(|step| step.counts.unkept),
        sum(|step| step.counts.deleted),
        sum(|step| step.counts.total()),
        is_odd,
    )
}

fn names(step: &StepSummary) -> String {
    let name =
        |file| wording::git_folder(file, step).unwrap_or(wording::relative(&file.path, step));
    let mut names: Vec<_> = step.files.iter().map(name).collect();
    names.dedup();
    let more = (names.len() > NAMED_FILES).then_some("...");
    names.truncate(NAMED_FILES);
    names.extend(more);
    names.join(", ")
}
