//! A task's story as one page that needs nothing else: no script, font, image or network.
//!
//! `maud` escapes every value, and the page's own policy would stop markup that got through.

mod losses;
mod overview;
mod steps;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use execgate_policy::{printable, quote};
use jiff::ZonedDateTime;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::story::{
    CommandOutcome, StoryAnswer, StoryApproval, StoryCommand, StoryMark, StoryMatch, TaskStory,
    TimelineItem,
};
use super::wording;
use crate::output::text::{plural, quote_command, quote_words};
use crate::output::time::clock;
use steps::StepViews;

const STYLE: &str = include_str!("style.css");

pub fn as_page(story: &TaskStory) -> String {
    let style_hash = STANDARD.encode(Sha256::digest(STYLE));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'"
    );
    let (title, items) = (visible(&wording::title(story)), story.timeline());
    let (unasked, asked): (Vec<_>, Vec<_>) =
        story.approvals.iter().partition(|one| one.ran_unasked());
    let secrets = super::secrets::lines(story);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · execgate" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { p.brand { "execgate report" } h1 { (title) } (facts(story)) }
                (losses::losses(story))
                @for note in &story.notes { p.loss { (visible(note)) } }
                @if !secrets.is_empty() { h2 { "Secrets" } }
                @for line in &secrets { p { (visible(line)) } }
                (matches("Refused", "refused", &story.refusals))
                (approvals("Ran unasked", &unasked))
                (matches("Would have been refused", "failed", &story.warnings))
                (approvals("Asked", &asked))
                (overview::made(story))
                (jobs(story))
                (timeline(story, &items))
                (footer(story))
            }
        }
    };
    page.into_string() + "\n"
}

/// `text` with its lines and tabs, and with every other control character spelled out.
fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for part in text.split_inclusive(['\n', '\t']) {
        let body = part.trim_end_matches(['\n', '\t']);
        shown.extend([&printable(body), &part[body.len()..]]);
    }
    shown
}

/// The class that gives a command its colour.
fn tone(command: &StoryCommand) -> &'static str {
    match command.outcome {
        CommandOutcome::Refused | CommandOutcome::Terminated => "refused",
        CommandOutcome::Running => "running",
        CommandOutcome::Timeout | CommandOutcome::Killed => "failed",
        CommandOutcome::Completed if command.has_failed() => "failed",
        CommandOutcome::Completed if command.exit_code.is_some() => "ok",
        CommandOutcome::Completed | CommandOutcome::Unknown => "unknown",
    }
}

fn facts(story: &TaskStory) -> Markup {
    html! {
        dl {
            @if let Some(period) = wording::period(story) { div { dt { "When" } dd { (period) } } }
            @if let Some(folder) = &story.workspace { div { dt { "Workspace" } dd { code { (visible(folder)) } } } }
            @if let Some(agent) = story.agents.last() {
                div {
                    dt { "Agent" }
                    dd { code.agent { (visible(&agent.command)) } span.badge.(tone(agent)) { (wording::outcome(agent)) } }
                }
            }
        }
    }
}

fn jobs(story: &TaskStory) -> Markup {
    html! {
        @if !story.jobs.is_empty() { h2 { "Still running" } }
        @for job in &story.jobs {
            article.card.running {
                pre.command { (visible(&job.command)) }
                p.quiet {
                    @if let Some(time) = job.started_at { "Since " (clock(time)) ". " }
                    @if job.leftovers { "It has ended, and left processes running. " }
                    @if job.waits_for_input { "It is waiting for input. " }
                    "To end it: " code.copy { "execgate jobs kill " (job.job_id) }
                }
            }
        }
    }
}

fn matches(title: &str, tone: &str, matches: &[StoryMatch]) -> Markup {
    html! {
        @if !matches.is_empty() { h2 { (title) } }
        @for (one, count) in wording::distinct(matches) {
            article.card.(tone) {
                pre.command { (visible(&wording::invocation(one, count))) }
                p { span.badge.(tone) { (visible(&one.rule)) } " " (visible(&one.message)) }
                div.chain.quiet {
                    span { (clock(one.time)) ", run by the agent" }
                    @for caller in wording::callers(one) {
                        span { "→ " code { (visible(caller)) } }
                    }
                }
            }
        }
    }
}

fn approvals(title: &str, approvals: &[&StoryApproval]) -> Markup {
    html! {
        @if !approvals.is_empty() { h2 { (title) } }
        @for one in approvals {
            @let tone = match one.answer {
                StoryAnswer::Approved if one.ran_unasked() => "failed",
                StoryAnswer::Approved => "ok",
                StoryAnswer::Denied => "refused",
                StoryAnswer::Unanswered => "failed",
            };
            article.card.(tone) {
                pre.command { (visible(&quote_command(&one.variables, &one.argv))) }
                p {
                    @if let Some(rule) = &one.rule { span.badge.(tone) { (visible(rule)) } " " }
                    (visible(&wording::answer(one)))
                }
                p.quiet {
                    @if one.ran_unasked() { "At " } @else { "Asked at " } (clock(one.time))
                    @if let Some(time) = one.answered.filter(|_| !one.ran_unasked()) { ", answered at " (clock(time)) }
                    "."
                    @if let (StoryAnswer::Unanswered, None, Some(id)) = (one.answer, &one.by, &one.id) {
                        " To allow it: " code.copy { "execgate approve " (visible(&quote(id))) }
                    }
                }
            }
        }
    }
}

fn timeline(story: &TaskStory, items: &[TimelineItem]) -> Markup {
    let (mut steps, mut heading) = (StepViews::new(story), None);
    html! {
        h2 { "Timeline " span.quiet { (plural(story.commands.len(), "command")) } }
        @if items.is_empty() { p.quiet { (wording::NOTHING) } }
        (overview::strip(story, items))
        ol.timeline {
            @for (number, &item) in items.iter().enumerate() {
                @if let Some(mark) = story.mark_before(item).filter(|&mark| heading.replace(mark) != Some(mark)) {
                    (mark_heading(story, mark))
                }
                @let (class, text) = match item {
                    TimelineItem::Command(one) => (tone(one), one.command.as_str()),
                    TimelineItem::Step(step) => ("edit", wording::author(step)),
                };
                li.(class) id={ "i" (number) } {
                    time datetime=(item.time()) { (clock(item.time())) }
                    div.body {
                        div.head {
                            pre.command { (visible(text.trim())) }
                            @if let TimelineItem::Command(one) = item {
                                @if let Some(seconds) = one.seconds { span.quiet { (wording::duration(seconds)) } }
                                span.quiet { (wording::usage(one)) }
                                span.badge.(class) { (wording::outcome(one)) }
                            }
                        }
                        @if let TimelineItem::Command(one) = item {
                            @if one.usage.out_of_memory { p.loss { (wording::OUT_OF_MEMORY) } }
                            @for (refusal, count) in wording::distinct(one.refusals.iter().map(|&at| &story.refusals[at])) {
                                p.loss { "Refused by " (visible(&refusal.rule)) ": " code { (visible(&wording::invocation(refusal, count))) } }
                            }
                        }
                        @for step in story.steps_of(item) { (steps.show(step)) }
                    }
                }
            }
        }
    }
}

fn mark_heading(story: &TaskStory, mark: &StoryMark) -> Markup {
    // Another task can have a mark of the same name.
    let task = story.task.iter().map(|task| format!("--task={task}"));
    let options = Vec::from_iter(task.chain([format!("--to={}", mark.name)]));
    html! {
        li.mark {
            h3 { (visible(&mark.name)) }
            span.quiet { (clock(mark.time)) }
            span.undo { "To go back to here: " code.copy { "execgate undo " (visible(&quote_words(&options))) } }
        }
    }
}

fn footer(story: &TaskStory) -> Markup {
    let now = ZonedDateTime::now();
    html! {
        footer.quiet {
            @if !story.harness_commands.is_empty() {
                details {
                    summary { (plural(story.harness_commands.len(), "command")) " that the harness ran for itself" }
                    @for one in &story.harness_commands { pre.command { (clock(one.time)) "  " (visible(&one.command)) } }
                }
            }
            @if !story.changes.is_empty() {
                @if let Some(task) = &story.task {
                    p { "To take back the whole task: " code.copy { "execgate undo " (visible(&quote(&format!("--task={task}")))) } }
                }
                p { "Each diff shows what that step did. Secrets are hidden by value, name and shape, so read the page before you share it." }
            }
            p { "Times are in " (now.strftime("%Z")) ", and those without a date are on " (now.date()) "." }
        }
    }
}
