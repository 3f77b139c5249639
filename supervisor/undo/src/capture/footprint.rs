//! The names that ending a step reads, in a form that another thread can ask.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Recorder, Target};
use crate::log::draft::ROOT;
use crate::model::paths;

/// By the hash of each path: true if it is read with all below it, false if it is only on the way.
pub struct Footprint(HashMap<u64, bool>);

fn below(folder: u64, name: &OsStr) -> u64 {
    xxh3_64_with_seed(name.as_bytes(), folder)
}

impl Footprint {
    /// Whether changing `target` could change what is read.
    pub fn meets(&self, target: &Target) -> bool {
        let mut hash = 0;
        for name in paths::names(target.path) {
            hash = below(hash, name);
            match self.0.get(&hash) {
                Some(true) => return true,
                Some(false) => {}
                // Its other names could be anywhere.
                None => return target.status.is_some_and(|it| it.is_file() && it.links > 1),
            }
        }
        true
    }
}

impl Recorder {
    pub fn footprint(&self) -> Footprint {
        let mut known = HashMap::with_capacity(self.draft.slots.len());
        let mut folders = vec![(ROOT, 0)];
        while let Some((folder, above)) = folders.pop() {
            for slot in self.draft.slots_in(folder) {
                let hash = below(above, &slot.name);
                known.insert(hash, slot.is_touched);
                // What lies in a touched folder is covered by it.
                folders.extend(slot.holds.filter(|_| !slot.is_touched).zip(Some(hash)));
            }
        }
        for repository in self.repositories.unread() {
            let hash = paths::names(repository).fold(0, |above, name| {
                known.entry(above).or_insert(false);
                below(above, name)
            });
            known.insert(hash, true);
        }
        Footprint(known)
    }
}
