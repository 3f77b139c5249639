//! The names that a file has had, since a secret stays one when it or its folder is moved.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::log::Log;

/// A folder that is moved into its own old place would give names without end.
const MAX_NAMES: usize = 64;

pub struct FileNames<'a> {
    log: &'a Log,
    /// For each path, the paths that were moved there.
    moved_from: OnceCell<HashMap<&'a Path, Vec<&'a Path>>>,
}

impl<'a> FileNames<'a> {
    pub fn of(log: &'a Log) -> Self {
        let moved_from = OnceCell::new();
        Self { log, moved_from }
    }

    /// `path`, and each name from which a step may have brought a file there.
    pub fn all(&self, path: &Path) -> Vec<PathBuf> {
        let moved_from = self.moved_from.get_or_init(|| {
            let mut moves = HashMap::<_, Vec<_>>::new();
            let steps = self.log.steps.iter();
            let changes = steps.flat_map(|step| &step.outcome().changes);
            for change in changes.filter(|change| change.is_move) {
                moves
                    .entry(change.left_at())
                    .or_default()
                    .push(&*change.path);
            }
            moves
        });
        let (mut names, mut done) = (vec![path.to_owned()], 0);
        while let Some(name) = names.get(done).filter(|_| done < MAX_NAMES).cloned() {
            for place in name.ancestors() {
                let below = name.strip_prefix(place).unwrap_or(&name);
                for from in moved_from.get(place).into_iter().flatten() {
                    let earlier: PathBuf = from.iter().chain(below).collect();
                    names.extend((!names.contains(&earlier)).then_some(earlier));
                }
            }
            done += 1;
        }
        names
    }
}
