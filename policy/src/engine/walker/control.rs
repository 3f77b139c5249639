//! Lists, branches and loops, and the folders that each of their commands could run in.

use super::walk::{Output, Walked, Walker};
use crate::programs::catalogue::Certainty;
use crate::programs::invocation::OutputRoute;
use crate::syntax::ast::{Command, Compound, Flow, Link, Repeats};
use crate::syntax::position::{self, Reached};
use crate::syntax::state::{StateKey, StateValue};
use crate::syntax::words::{Arg, Feed, Input};

/// What encloses the command being walked.
#[derive(Clone, Default)]
pub(super) struct Enclosure {
    /// Its status is tested, so `set -e` does not apply.
    pub is_tested: bool,
    pub in_function: bool,
    pub in_loop: bool,
    /// A loop's body is being read for its later turns.
    pub is_repeating: bool,
    /// How sure it is to start.
    pub certainty: Certainty,
    pub output: OutputRoute,
}

impl Walker<'_> {
    pub(super) fn enclosed<T>(
        &mut self,
        change: impl FnOnce(&mut Enclosure),
        visit: impl FnOnce(&mut Self) -> Walked<T>,
    ) -> Walked<T> {
        let outer = self.enclosure.clone();
        change(&mut self.enclosure);
        let walked = visit(self);
        self.enclosure = outer;
        walked
    }

    /// Visits a command in `folders`. One that never runs is judged all the same, and leads nowhere.
    fn command_in(
        &mut self,
        folders: &Reached,
        command: &Command,
        is_tested: bool,
        input: &Input,
    ) -> Walked<Output> {
        self.state.position.start(folders);
        let output = self.enclosed(
            |enclosure| enclosure.is_tested |= is_tested,
            |walker| walker.command(command, input),
        )?;
        if folders.is_none() {
            self.state.position.end(None, None);
        }
        Ok(output)
    }

    pub(super) fn negated(&mut self, command: &Command, input: &Input) -> Walked<Output> {
        let here = Some(self.state.position.current.clone());
        let output = self.command_in(&here, command, true, input)?;
        let position = &mut self.state.position;
        position.end(position.failure.clone(), position.success.clone());
        Ok(output)
    }

    pub(super) fn list(&mut self, items: &[(Command, Link)], input: &Input) -> Walked<Output> {
        let mut printed = Vec::new();
        let mut stage = None;
        let mut folders = Some(self.state.position.current.clone());
        for chain in items.split_inclusive(|(_, link)| !matches!(link, Link::And | Link::Or)) {
            let in_background = matches!(chain, [.., (_, Link::Background)]);
            let flow = match in_background {
                true => Flow::Subshell,
                false => Flow::Group,
            };
            let made = self.folder_changes.count();
            self.state.position.start(&folders);
            self.scoped(flow, |walker| {
                walker.chain(chain, &folders, input, &mut |output| {
                    printed.push(output.text);
                    stage = output.stage;
                })
            })?;
            if in_background {
                self.folder_changes.doubt_from(made);
            } else {
                folders = self.state.position.reached();
            }
        }
        let text = Feed::join(printed);
        self.charge(text.as_ref().map_or(0, |feed| feed.text.len() / 8))?;
        Ok(Output { text, stage })
    }

    /// Visits commands joined by `&&` and `||`.
    fn chain(
        &mut self,
        chain: &[(Command, Link)],
        folders: &Reached,
        input: &Input,
        take: &mut dyn FnMut(Output),
    ) -> Walked<()> {
        let (mut success, mut failure) = (folders.clone(), None);
        // The start of the run of `&&` and `||` that this command is in, and what that has had.
        let (mut start, mut has_and, mut has_or) = (self.state.mark(), false, false);
        let (mut follows_or, mut first_skippable) = (false, None);
        for (command, link) in chain {
            let (runs_in, skipped_in) = match follows_or {
                true => (failure, success),
                false => (success, failure),
            };
            if skipped_in.is_some() {
                first_skippable.get_or_insert_with(|| {
                    let notes = self.environment.len();
                    (self.folder_changes.count(), self.state.mark(), notes)
                });
            }
            let is_tested = matches!(link, Link::And | Link::Or);
            take(self.command_in(&runs_in, command, is_tested, input)?);
            let position = &self.state.position;
            (success, failure) = (position.success.clone(), position.failure.clone());
            let exits_on_error = matches!(
                self.state.get(&StateKey::ExitsOnError),
                Some(StateValue::On)
            );
            if exits_on_error
                && !is_tested
                && !self.enclosure.is_tested
                && matches!(command, Command::Simple(..))
            {
                failure = None;
            }
            match follows_or {
                true => success = position::usually(&success, &skipped_in),
                false => failure = position::usually(&failure, &skipped_in),
            }
            follows_or = *link == Link::Or;
            has_and |= *link == Link::And;
            if follows_or {
                // What follows `a && b ||` runs when either has failed.
                if std::mem::take(&mut has_and) {
                    self.state.leave(&start, Flow::Branch);
                }
                (start, has_or) = (self.state.mark(), true);
            }
        }
        if has_or {
            self.state.leave(&start, Flow::Branch);
        }
        let position = &mut self.state.position;
        let is_failure_likely = position.is_failure_likely;
        position.end_as(success, failure, is_failure_likely);
        if let Some((first, mark, notes)) = first_skippable {
            self.environment.leave(notes, Flow::Branch);
            self.state.doubt_safeguards(&mark);
            self.folder_changes.doubt_from(first);
        }
        Ok(())
    }

    pub(super) fn compound(&mut self, compound: &Compound, input: &Input) -> Walked<Output> {
        for word in &compound.words {
            self.substitutions(&word.parts, input, OutputRoute::Captured)?;
            self.note_stored_code(word);
            self.folder_changes.may_be_any = true;
        }
        let (redirections, input) = self.redirections(&compound.redirects, input)?;
        if let Some(name) = &compound.variable {
            for word in &compound.words {
                let assignment = Arg::plain(&format!("{name}={}", word.written()));
                self.masks.assign(&assignment, false, &self.judge)?;
            }
            self.state
                .set(StateKey::Variable(name.clone()), StateValue::Unknown);
        }
        let start = self.state.position.current.clone();
        let mut output = match (compound.flow, &compound.bodies[..]) {
            (Flow::Branch, _) if compound.repeats == Repeats::Never => {
                self.branches(compound, &input)?
            }
            (Flow::Branch, _) => self.turns(compound, &input)?,
            (flow, [body]) => self.scoped(flow, |walker| walker.command(body, &input))?,
            (Flow::Group | Flow::Subshell, _) => Output::default(),
        };
        if compound.flow == Flow::Branch {
            output.text = output.text.map(Feed::altered);
        }
        if !redirections.is_empty() {
            // The files are opened before the body runs.
            self.scoped(Flow::Subshell, |walker| {
                walker.state.position.start(&Some(start));
                walker.invoke(&[], &redirections, &input)
            })?;
            output.stage = self.judge.stage(output.stage, &redirections);
        }
        Ok(output)
    }

    /// Visits each arm of an `if` or a `case`, or one turn of a loop.
    fn branches(&mut self, compound: &Compound, input: &Input) -> Walked<Output> {
        let mut output = Output::default();
        // Where the shell is if no arm so far is taken.
        let mut rest = Some(self.state.position.current.clone());
        let (mut ends, mut texts) = (Vec::new(), Vec::new());
        for (index, body) in compound.bodies.iter().enumerate() {
            let made = self.folder_changes.count();
            output = self.scoped(Flow::Branch, |walker| {
                let (mut taken, mut printed) = (rest.clone(), Vec::new());
                if let Some(condition) = compound.conditions.get(index) {
                    printed.push(walker.command_in(&rest, condition, true, input)?.text);
                    let position = &walker.state.position;
                    (taken, rest) = (position.success.clone(), position.failure.clone());
                } else if !compound.conditions.is_empty() {
                    rest = None;
                }
                let Output { text, stage } = walker.command_in(&taken, body, false, input)?;
                printed.push(text);
                let text = Feed::join(printed);
                Ok(Output { text, stage })
            })?;
            texts.extend(output.text.take());
            ends.push(self.state.position.reached());
            self.folder_changes.doubt_from(made);
        }
        output.text = Feed::any_of(texts);
        // A loop's next turn starts where this one ends.
        if compound.repeats != Repeats::AtLeastTwice {
            ends.push(rest);
        }
        let end = position::one_of(&ends);
        self.state.position.end(end.clone(), end);
        Ok(output)
    }

    /// Visits a loop, and once more if a turn can end in another folder than it began in.
    fn turns(&mut self, compound: &Compound, input: &Input) -> Walked<Output> {
        let start = self.state.position.current.clone();
        let turn = |walker: &mut Self, is_repeating: bool| {
            let change = |enclosure: &mut Enclosure| {
                enclosure.in_loop = true;
                enclosure.is_repeating |= is_repeating;
            };
            walker.enclosed(change, |walker| {
                walker.with_jumps(true, |walker| walker.branches(compound, input))
            })
        };
        let output = turn(self, false)?;
        if let Some(end) = self.state.position.reached().filter(|end| *end != start) {
            let later = Some(end.or_any());
            // An inner loop has had its second reading, and another would double the cost.
            if !self.enclosure.is_repeating {
                self.state.position.start(&later);
                turn(self, true)?;
            }
            let end = position::one_of(&[later, self.state.position.reached()]);
            self.state.position.end(end.clone(), end);
        }
        Ok(output)
    }

    /// Visits a body that `return` or `break` can leave early. `passes_on` is for a loop, which
    /// a jump may leave for something further out.
    pub(super) fn with_jumps(
        &mut self,
        passes_on: bool,
        visit: impl FnOnce(&mut Self) -> Walked<Output>,
    ) -> Walked<Output> {
        let outer = self.jumps.take();
        let output = visit(self)?;
        let jumps = std::mem::replace(&mut self.jumps, outer);
        let position = &mut self.state.position;
        if jumps.is_some() {
            position.end(
                position::usually(&position.success, &jumps),
                position::usually(&position.failure, &jumps),
            );
        }
        if passes_on {
            self.jumps = position::either(&self.jumps, &jumps);
        }
        Ok(output)
    }

    /// Follows `return`, `break` or `continue`.
    pub(super) fn jump(&mut self) {
        let here = Some(self.state.position.current.clone());
        self.jumps = position::either(&self.jumps, &here);
        self.state.position.end(None, None);
    }
}
