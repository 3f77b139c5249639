//! The task as a whole: its net effect, and all of it on one axis of time.

use execgate_policy::printable;
use maud::{Markup, html};

use super::steps::tone_of;
use super::tone;
use crate::output::text::plural;
use crate::output::time::clock;
use crate::report::task::story::{TaskStory, TimelineItem};
use crate::report::task::wording;

const MAX_NAMES: usize = 40;
/// The axis is this many units wide.
const WIDTH: f64 = 1000.0;
const THINNEST: f64 = 3.0;

pub fn made(story: &TaskStory) -> Markup {
    let counts = wording::net_counts(story);
    let commits = &story.commits[story.commits.len().saturating_sub(MAX_NAMES)..];
    html! {
        @if !counts.is_empty() || !commits.is_empty() {
            h2 { "Made and changed" }
            div.made {
                @for (change, count) in counts {
                    @let names = wording::net_names(story, change);
                    div {
                        span.kind.(tone_of(change)) { (count) " " (wording::verb(change)) }
                        div.names {
                            @for name in names.iter().take(MAX_NAMES) { code { (printable(name)) } }
                            @if names.len() > MAX_NAMES { span.quiet { "and more" } }
                        }
                    }
                }
                @if !commits.is_empty() {
                    div {
                        span.kind.running { (plural(story.commits.len(), "commit")) }
                        div { @for one in commits { div { code { (printable(&wording::commit(one))) } } } }
                    }
                }
            }
        }
    }
}

/// Commands above, and the steps that changed files below. Each leads to its line.
pub fn strip(story: &TaskStory, items: &[TimelineItem]) -> Markup {
    let (Some(start), Some(end), [_, _, ..]) = (story.started, story.ended, items) else {
        return html! {};
    };
    let scale = (WIDTH - THINNEST) / end.duration_since(start).as_secs_f64().max(0.001);
    html! {
        figure {
            svg viewBox={ "0 0 " (WIDTH) " 36" } preserveAspectRatio="none" role="img" aria-label="The commands over time" {
                @for (number, &item) in items.iter().enumerate() {
                    @let x = format!("{:.1}", (item.time().duration_since(start).as_secs_f64() * scale).max(0.0));
                    a href={ "#i" (number) } tabindex="-1" {
                        @if let TimelineItem::Command(one) = item {
                            @let width = (one.seconds.unwrap_or(0.0) * scale).max(THINNEST);
                            rect.(tone(one)) x=(x) y="0" width=(format!("{width:.1}")) height="24" {}
                        }
                        @if !story.steps_of(item).is_empty() { rect.edit x=(x) y="28" width=(THINNEST) height="8" {} }
                    }
                }
            }
            figcaption.quiet { span { (clock(start)) } span { "commands above, changes to files below" } span { (clock(end)) } }
        }
    }
}
