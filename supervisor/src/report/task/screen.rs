//! A task's story as text that fits a screen.

use std::cmp::Reverse;
use std::collections::HashSet;

use execgate_policy::{printable, quote};
use execgate_undo::model::ChangeCounts;
use execgate_undo::verbs::StepSummary;

use super::losses::{self, LossGroup};
use super::story::{
    CommandOutcome, StoryAnswer, StoryApproval, StoryCommand, StoryMatch, TaskStory, TimelineItem,
};
use super::wording;
use crate::output::text::{plural, quote_command, relative};
use crate::output::time::clock;

const COLUMNS: usize = 100;
/// With two lines for each, the losses fit a terminal of 24 lines.
const LOSS_GROUPS: usize = 8;
const TIMELINE_LINES: usize = 14;
/// The most that each other section lists.
const SECTION_ITEMS: usize = 3;
const NAMED_FILES: usize = 5;

struct Screen {
    text: String,
    /// Whether nothing is to be cut or left out.
    is_whole: bool,
}

/// The commands in it are to be run in the folder `here`.
pub fn as_text(story: &TaskStory, here: &str, is_whole: bool) -> String {
    if story.workspace.is_none() && story.jobs.is_empty() {
        return format!("{}\n", wording::NOTHING);
    }
    let text = String::new();
    let mut screen = Screen { text, is_whole };
    screen.heading(story);
    screen.losses(story, here);
    screen.section("Secrets", &super::secrets::lines(story), |line| {
        vec![line.clone()]
    });
    screen.matches("Refused", &story.refusals);
    let (unasked, asked): (Vec<_>, Vec<_>) =
        story.approvals.iter().partition(|one| one.ran_unasked());
    screen.approvals("Ran unasked", &unasked);
    screen.matches("Would have been refused", &story.warnings);
    screen.approvals("Asked", &asked);
    screen.made(story);
    screen.section("Still running", &story.jobs, |job| {
        let state = match (job.waits_for_input, job.leftovers) {
            (true, _) => ", waiting for input",
            (false, true) => ", left running by",
            (false, false) => "",
        };
        vec![format!("job {}{state}: {}", job.job_id, job.command)]
    });
    screen.timeline(story);
    screen.section("Undone", &story.undos, |undo| {
        let (time, steps) = (clock(undo.time), undo.undoes.join(" "));
        vec![format!("{time}  step {} took back {steps}", undo.step)]
    });
    let is_standing = |step: &StepSummary| !step.undone && step.undoes.is_empty();
    if story.changes.iter().any(is_standing) {
        screen.line("");
        screen.line("`execgate changes --step ID --diff` shows a step, and `execgate undo --step ID` takes it back.");
        if !story.marks.is_empty() {
            screen.line(
                "`execgate undo --to MARK` goes back to before a prompt, or to another mark.",
            );
        }
    }
    screen.text
}

impl Screen {
    fn line(&mut self, text: &str) {
        self.line_ending_in(text, "");
    }

    /// Where the line is too long, `text` is cut and `tail` is not.
    fn line_ending_in(&mut self, text: &str, tail: &str) {
        let safe = printable(text.trim_end());
        let mut rest = safe.char_indices().skip(COLUMNS - 3 - tail.len());
        match rest
            .next()
            .filter(|_| !self.is_whole && rest.nth(2).is_some())
        {
            Some((end, _)) => self.text.extend([&safe[..end], "...", tail, "\n"]),
            None => self.text.extend([&safe, tail, "\n"]),
        }
    }

    /// For what is to be copied, and so is never cut.
    fn whole_line(&mut self, text: &str) {
        self.text.extend([&printable(text), "\n"]);
    }

    fn heading(&mut self, story: &TaskStory) {
        self.whole_line(&wording::title(story));
        let place = story
            .workspace
            .as_ref()
            .map(|folder| format!("in {}", quote(folder)));
        let parts: Vec<_> = wording::period(story).into_iter().chain(place).collect();
        self.line(&parts.join(", "));
    }

    fn losses(&mut self, story: &TaskStory, here: &str) {
        self.line("");
        let (verdict, detail) = (wording::verdict(story), wording::verdict_detail(story));
        self.line(&format!("{verdict}."));
        self.line(&detail);
        let groups = losses::fold(&story.lost, story.folder());
        let (shown, rest) = match self.is_whole {
            true => (
                groups.iter().flat_map(LossGroup::unfolded).collect(),
                Vec::new(),
            ),
            false => losses::first_and_rest(groups, LOSS_GROUPS),
        };
        for group in &shown {
            let (name, detail) = group.name_and_detail(story.folder());
            let cause = story
                .step(&group.first().step)
                .map(|step| format!(" at {} by {}", clock(step.time), wording::author(step)));
            let (verb, cause) = (group.verb(), cause.unwrap_or_default());
            self.line(&format!("  {verb:<11}  {name} ({detail}){cause}"));
            let line = group.undo_line(Some(here));
            let line = line.unwrap_or_else(|why| format!("NOT KEPT: {why}"));
            self.whole_line(&format!("{:15}{line}", ""));
        }
        if let more @ 1.. = rest.iter().map(|group| group.members.len()).sum::<usize>() {
            self.line(&format!("  and {more} more; --all lists every one"));
        }
        for caveat in wording::caveats(story) {
            self.whole_line(&caveat);
        }
    }

    fn made(&mut self, story: &TaskStory) {
        let counts = wording::net_counts(story);
        if !counts.is_empty() {
            self.title("Made and changed", 0, 0);
        }
        for (change, count) in counts {
            let names = wording::net_names(story, change).join(", ");
            self.line(&format!("  {count} {}: {names}", wording::verb(change)));
        }
        self.section("Commits", &story.commits, |one| vec![wording::commit(one)]);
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
            let has_lost: HashSet<&str> = story.lost.iter().map(|lost| &*lost.step).collect();
            items
                .sort_by_cached_key(|&item| Reverse((weight(story, item, &has_lost), item.time())));
            let (mut lines, mut marks) = (0, HashSet::new());
            items.retain(|&item| {
                let has_heading = story
                    .mark_before(item)
                    .is_some_and(|it| marks.insert(it.time));
                lines += 1 + story.steps_of(item).len() + usize::from(has_heading);
                lines <= TIMELINE_LINES
            });
            items.sort_by_key(|item| item.time());
        }
        if all > 0 {
            let commands = plural(story.commands.len(), "command");
            self.title(&format!("Timeline of {commands}"), items.len(), all);
        }
        if let Some(agent) = story.agents.last() {
            let outcome = wording::outcome(agent);
            self.line(&format!("  Agent ({outcome}): {}", agent.command));
        }
        let mut heading = None;
        for item in items {
            if let Some(mark) = story
                .mark_before(item)
                .filter(|&mark| heading != Some(mark))
            {
                self.line(&format!("  {}  -- {} --", clock(mark.time), mark.name));
                heading = Some(mark);
            }
            let time = clock(item.time());
            match item {
                TimelineItem::Command(one) => self.command(&time, one),
                TimelineItem::Step(step) => {
                    self.line(&format!("  {time}  {:18}{}", "", wording::author(step)));
                }
            }
            for step in story.steps_of(item) {
                let (id, changed) = (&step.step, wording::changed(story, step));
                let names = names(step);
                let colon = if names.is_empty() { "" } else { ":" };
                self.line(&format!("            step {id}  {changed}{colon} {names}"));
            }
        }
    }

    fn command(&mut self, time: &str, command: &StoryCommand) {
        let (outcome, length) = (
            wording::outcome(command),
            command.seconds.map(wording::duration),
        );
        let (length, text) = (length.unwrap_or_default(), command.command.trim());
        let start = format!("  {time}  {outcome:<8} {length:>7}  {text}");
        match wording::usage(command) {
            usage if usage.is_empty() => self.line(&start),
            usage => self.line_ending_in(&start, &format!("  ({usage})")),
        }
        if command.usage.out_of_memory {
            self.line(&format!("            {}", wording::OUT_OF_MEMORY));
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

    fn approvals(&mut self, title: &str, approvals: &[&StoryApproval]) {
        self.section(title, approvals, |one| {
            let (time, what) = (clock(one.time), quote_command(&one.variables, &one.argv));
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

/// What matters most when not all fits: losses, then changes by size, then commits and failures.
fn weight(story: &TaskStory, item: TimelineItem, has_lost: &HashSet<&str>) -> impl Ord + use<> {
    let (steps, mut counts) = (story.steps_of(item), ChangeCounts::default());
    for step in &steps {
        counts.merge(&wording::counts(step));
    }
    let is_odd = match item {
        TimelineItem::Command(one) => one.has_failed() || one.outcome == CommandOutcome::Running,
        TimelineItem::Step(_) => false,
    };
    (
        steps.iter().any(|step| has_lost.contains(&*step.step)),
        counts.unkept,
        counts.deleted,
        counts.total(),
        is_odd || steps.iter().any(|step| !step.refs.is_empty()),
    )
}

fn names(step: &StepSummary) -> String {
    let files = step.files.iter().filter(|file| !file.git);
    let names = files.map(|file| relative(&file.path, &step.workspace));
    let mut names = Vec::from_iter(names.take(NAMED_FILES + 1));
    if let Some(more) = names.get_mut(NAMED_FILES) {
        *more = "...";
    }
    names.join(", ")
}
