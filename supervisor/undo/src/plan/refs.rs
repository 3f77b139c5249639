//! Takes back changes to git's refs, as values.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use super::revert::Reverter;
use super::tree::NodeId;
use super::{Objection, Pick, Why};
use crate::git::{self, RefUpdate};
use crate::model::{RefValue, Role, refs_digest};

type Values = BTreeMap<String, RefValue>;

/// The refs of each git folder that has come up. A folder is known by its node, since it can move.
#[derive(Default)]
pub struct Repositories<'a>(BTreeMap<NodeId, Repository<'a>>);

#[derive(Default)]
struct Repository<'a> {
    /// None if they cannot be read before the undo has put the files back.
    found: Option<Values>,
    /// For each ref that goes back: its value now, the one that it gets, and why.
    moves: BTreeMap<String, (Option<RefValue>, Option<RefValue>, Pick<'a>)>,
}

impl<'a> Repositories<'a> {
    fn at(&mut self, node: NodeId, reverter: &Reverter) -> &mut Repository<'a> {
        self.0.entry(node).or_insert_with(|| {
            let origin = reverter.tree.nodes[node].origin.as_ref();
            let found = origin.and_then(|origin| reverter.versions.disk.refs(origin));
            Repository {
                found,
                ..Repository::default()
            }
        })
    }

    /// To be called before the files of the same picks are taken back.
    pub fn revert(
        &mut self,
        picks: &[Pick<'a>],
        reverter: &mut Reverter<'a, '_>,
    ) -> io::Result<()> {
        for &pick in picks {
            let why = match (
                pick.ref_change(),
                pick.change().map(|change| (change, change.role)),
            ) {
                (Some(change), _) => match reverter.tree.find(&change.repository)? {
                    None => change.before.as_ref().map(|_| Why::RefMoved),
                    Some(node) => {
                        let Repository { found, moves } = self.at(node, reverter);
                        let found = found
                            .as_ref()
                            .map_or(change.after.as_ref(), |all| all.get(&change.name))
                            .cloned();
                        let now = moves
                            .get(&change.name)
                            .map_or(&found, |(_, wanted, _)| wanted);
                        let is_expected = *now == change.after || *now == change.before;
                        if is_expected {
                            moves.insert(change.name.clone(), (found, change.before.clone(), pick));
                        }
                        (!is_expected).then_some(if git::is_note(change.name.as_ref()) {
                            Why::Superseded
                        } else {
                            Why::RefMoved
                        })
                    }
                },
                (_, Some((made, Role::GitRepository(Some(left))))) => {
                    let node = reverter.tree.find(&made.path)?;
                    let now = node.and_then(|node| self.at(node, reverter).wanted());
                    now.filter(|now| refs_digest(now) != left)
                        .map(|_| Why::RefMoved)
                }
                _ => None,
            };
            let objection = |why| Objection {
                pick,
                path: pick.path(),
                why,
                now: None,
            };
            reverter.objections.extend(why.map(objection));
        }
        Ok(())
    }

    /// The updates for each git folder, where that is after the undo. If the undo
    /// `restores_objects`, git cannot yet tell whether a ref will be whole.
    pub fn updates(
        self,
        restores_objects: bool,
        reverter: &mut Reverter<'a, '_>,
    ) -> Vec<(PathBuf, Vec<RefUpdate>)> {
        let mut all = Vec::new();
        for (node, Repository { found, moves }) in self.0 {
            let Some(folder) = reverter.tree.path(node) else {
                continue;
            };
            let origin = reverter.tree.nodes[node].origin.clone();
            let origin = origin.filter(|_| found.is_some() && !restores_objects);
            let mut updates = Vec::new();
            for (name, (from, to, pick)) in
                moves.into_iter().filter(|(_, (from, to, _))| from != to)
            {
                if origin
                    .as_ref()
                    .zip(to.as_ref())
                    .is_some_and(|(at, to)| !reverter.versions.disk.is_whole(at, to))
                {
                    let (path, why) = (pick.path(), Why::ObjectsPruned);
                    reverter.objections.push(Objection {
                        pick,
                        path,
                        why,
                        now: None,
                    });
                }
                updates.push(RefUpdate { name, from, to });
            }
            all.extend((!updates.is_empty()).then_some((folder, updates)));
        }
        all
    }
}

impl Repository<'_> {
    fn wanted(&self) -> Option<Values> {
        let mut all = self.found.clone()?;
        for (name, (_, wanted, _)) in &self.moves {
            match wanted {
                Some(value) => all.insert(name.clone(), value.clone()),
                None => all.remove(name),
            };
        }
        Some(all)
    }
}
