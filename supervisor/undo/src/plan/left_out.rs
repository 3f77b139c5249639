//! What else has to stay when one change cannot go back.

use std::collections::BTreeSet;
use std::path::Path;

use hashbrown::HashSet;

use super::{Objection, Pick, Request, Servers, Why};
use crate::git;
use crate::model::{Change, Role, StepId, database, paths};

/// The picks that objections rule out: their own, and those that belong to them.
#[derive(Default)]
pub struct LeftOut<'a> {
    picks: BTreeSet<Pick<'a>>,
    /// Those of `picks` that no later undo could take back either.
    pub for_good: BTreeSet<Pick<'a>>,
    steps: HashSet<StepId>,
    databases: HashSet<&'a Path>,
    /// The steps whose changes to git all stay.
    repositories: HashSet<StepId>,
    /// The steps whose changes to a merge or rebase that is under way stay.
    operations: HashSet<StepId>,
}

impl<'a> LeftOut<'a> {
    pub fn add(&mut self, objection: &Objection<'a>, request: &Request, servers: &Servers<'a>) {
        let Objection { pick, why, .. } = objection;
        let (step, role) = (pick.step, pick.change().map(|change| change.role));
        let is_final = matches!(why, Why::Lost(_) | Why::Superseded)
            || *why == Why::RefMoved && request.is_forced;
        self.picks.insert(*pick);
        self.for_good.extend(is_final.then_some(*pick));
        if let Some(change) = pick.change().filter(|change| change.role.is_database()) {
            self.databases.insert(database::main_file(change.left_at()));
        }
        match role {
            None if is_final => self.operations.extend([step.id]),
            _ if !is_final && role.is_none_or(Role::is_gits) => self.repositories.extend([step.id]),
            _ => {}
        }
        if !self.steps.contains(&step.id) {
            let bound = servers.bound_to(objection, request);
            self.steps.extend(bound.iter().map(|step| step.id));
        }
    }

    pub fn has(&self, pick: Pick<'a>) -> bool {
        let (step, change) = (&pick.step.id, pick.change());
        let is_gits = change.is_none_or(|change| change.role.is_gits());
        let is_in_database = |change: &Change| {
            change.role.is_database()
                && self
                    .databases
                    .contains(database::main_file(change.left_at()))
        };
        self.picks.contains(&pick)
            || self.steps.contains(step)
            || change.is_some_and(is_in_database)
            || is_gits && self.repositories.contains(step)
            || is_gits
                && self.operations.contains(step)
                && paths::names(&pick.path()).any(|name| git::marks_operation(name.as_ref()))
    }
}
