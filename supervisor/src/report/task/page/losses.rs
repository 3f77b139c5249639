//! The page's first answer: what was lost, and how to get it back.

use execgate_policy::printable;
use maud::{Markup, html};

use crate::output::time::clock;
use crate::report::task::losses::{self, LossGroup};
use crate::report::task::story::TaskStory;
use crate::report::task::wording;

/// So many fit on the first screen of a laptop.
const FIRST_GROUPS: usize = 6;
const MAX_FOLDED_GROUPS: usize = 300;

pub fn losses(story: &TaskStory) -> Markup {
    let groups = losses::fold(&story.lost, story.folder());
    let (first, rest) = losses::first_and_rest(groups, FIRST_GROUPS);
    let members = |groups: &[LossGroup]| groups.iter().map(|it| it.members.len()).sum::<usize>();
    let (folded, unlisted) = rest.split_at(rest.len().min(MAX_FOLDED_GROUPS));
    let caveats = wording::caveats(story);
    let tone = match (story.lost.is_empty(), wording::is_fully_seen(story)) {
        (false, _) => "refused",
        (true, false) => "failed",
        (true, true) => "ok",
    };
    html! {
        section.losses.(tone) #lost {
            div.verdict {
                h2 { (wording::verdict(story)) }
                p.quiet {
                    (wording::verdict_detail(story))
                    @if story.lost.iter().any(|lost| lost.kept) { " Run the commands in the workspace." }
                }
            }
            @for group in &first { (row(story, group)) }
            @if !rest.is_empty() {
                details {
                    summary { "and " (members(&rest)) " more" }
                    @for group in folded { (row(story, group)) }
                    @if !unlisted.is_empty() {
                        p.quiet.remark { "and " (members(unlisted)) " more, which " code.copy { "execgate report --all" } " lists" }
                    }
                }
            }
            @for caveat in caveats { p.quiet.remark { (printable(&caveat)) } }
        }
    }
}

fn row(story: &TaskStory, group: &LossGroup) -> Markup {
    let (name, detail) = group.name_and_detail(story.folder());
    html! {
        div.lost {
            span.kind { (group.verb()) }
            div.what {
                div { code.name { (printable(&name)) } " " span.quiet { (detail) } }
                @if let Some(step) = story.step(&group.first().step) {
                    a.cause.quiet href={ "#s" (step.step) } {
                        (clock(step.time)) @if let Some(mark) = &step.mark { ", " (printable(mark)) }
                        ": " code { (printable(wording::author(step))) }
                    }
                }
            }
            @match group.undo_line(story.workspace.as_deref()) {
                Ok(line) => code.copy { (printable(&line)) },
                Err(why) => span.loss { b { "Not kept: " } (printable(why)) },
            }
        }
    }
}
