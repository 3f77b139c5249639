//! Three-way merges, which take a step's edit out of a file and leave later ones in.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::disk::Source;
use super::revert::Reverter;
use super::{Pick, Why};
use crate::files::now;
use crate::model::{Actor, Role, Status, Version, paths};

const MAX_REPLACED_LINES: usize = 5000;
const DIFF_TIME: Duration = Duration::from_secs(2);
const NEVER_MERGED: &str = include_str!("../../data/never-merged.txt");

/// The text of `current` without the edit of `pick`.
pub fn text<'a>(
    reverter: &Reverter<'a, '_>,
    pick: Pick<'a>,
    current: &Source,
) -> Result<Source, Why> {
    let (versions, step) = (reverter.versions, pick.step);
    let change = pick.change().ok_or(Why::Changed)?;
    let mut ends = NEVER_MERGED.lines().filter(|line| !line.starts_with('#'));
    let is_tools = ends.any(|end| paths::bytes(&change.path).ends_with(end.as_bytes()))
        || !matches!(change.role, Role::Ordinary | Role::Remakeable)
        || step.header.actor == Actor::Background;
    if reverter.request.is_forced || is_tools {
        return Err(Why::Changed);
    }
    let last = reverter.overlaps.last_of(pick);
    let texts = || {
        Some((
            versions.text(current)?,
            versions.text_of(step, change, change.before.as_ref()?)?,
            versions.text_of(last.step, last.change()?, last.change()?.after.as_ref()?)?,
        ))
    };
    let (current, old, left) = texts().ok_or(Why::Changed)?;
    if !is_quick_to_diff(&left, &current) || !is_quick_to_diff(&left, &old) {
        return Err(Why::Changed);
    }
    let merged = diffy::merge_bytes(&left, &current, &old).or(Err(Why::Overlaps))?;
    Ok(Source::Text(merged.into()))
}

/// The merge's own diff has no deadline, and takes the lines that go times the lines that come.
fn is_quick_to_diff(one: &[u8], other: &[u8]) -> bool {
    let [one, other] =
        [one, other].map(|text| Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n')));
    // Past the deadline, the rest counts as replaced.
    let deadline = Some(Instant::now() + DIFF_TIME);
    let edits = capture_diff_slices_deadline(Algorithm::Myers, &one, &other, deadline);
    let edits = edits.iter().filter(|edit| edit.tag() != DiffTag::Equal);
    let (gone, come) = edits.fold((0, 0), |(gone, come), edit| {
        (gone + edit.old_range().len(), come + edit.new_range().len())
    });
    gone * come <= MAX_REPLACED_LINES.pow(2)
}

/// The version that a merge makes of `current`.
pub fn version(current: &Version, text: &Source) -> Version {
    Version::of(Status {
        size: text.length().unwrap_or_default(),
        modified: now(),
        changed: -1,
        ..current.status
    })
}

/// The mode, user and group for a file that had `old`, was left with `left` and has `now`. Also
/// returns whether no two changes have met.
pub fn access(
    old: &Status,
    left: &Status,
    now: &Status,
    is_forced: bool,
) -> ((u32, u32, u32), bool) {
    let mut is_clean = true;
    let mut merged = |part: fn(&Status) -> u32| {
        let (old, left, now) = (part(old), part(left), part(now));
        is_clean &= old == left || now == left || now == old;
        if old == left && !is_forced { now } else { old }
    };
    let all = (
        merged(|it| it.mode),
        merged(|it| it.user),
        merged(|it| it.group),
    );
    (all, is_clean)
}
