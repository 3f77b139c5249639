//! Which of the packs' rules a file chooses.

use super::defaults::DEFAULT_PACKS;
use super::error::{Lines, LoadError};
use super::file::PolicyFile;
use crate::model::spelling::unknown;
use crate::rules::packs::{Outlined, PACKS, read_pack};

/// The names of the packs that always hold in `file`.
pub(super) fn chosen_names(file: &PolicyFile) -> Vec<&str> {
    if file.has_default_packs() {
        return DEFAULT_PACKS.always.keys().map(String::as_str).collect();
    }
    let written = file.shell.packs.iter().flatten();
    written.map(|entry| entry.get_ref().as_str()).collect()
}

/// The rules of the chosen packs, and then those that hold only where nothing is kept. Rules that
/// are switched off are left out.
pub(super) fn chosen_rules(
    file: &PolicyFile,
    lines: &Lines,
) -> Result<[Vec<Outlined>; 2], LoadError> {
    let names = PACKS.map(|(name, _)| name);
    for entry in file.shell.packs.iter().flatten() {
        if !names.contains(&entry.get_ref().as_str()) {
            return Err(lines.error(entry.span(), unknown("pack", entry.get_ref(), &names)));
        }
    }
    let dormant = DEFAULT_PACKS.where_nothing_is_kept.keys();
    let dormant = dormant.filter(|_| file.has_default_packs());
    let mut lists = [chosen_names(file), dormant.map(String::as_str).collect()].map(|chosen| {
        let packs = PACKS.iter().filter(|(name, _)| chosen.contains(name));
        Vec::from_iter(packs.flat_map(read_pack))
    });
    for entry in &file.shell.disabled_rules {
        let id = entry.get_ref();
        let switched_off = (lists.iter_mut())
            .flat_map(|rules| rules.extract_if(.., |(outline, _)| outline.id == *id));
        if switched_off.count() == 0 {
            let all: Vec<_> = PACKS.iter().flat_map(read_pack).collect();
            let ids: Vec<&str> = all.iter().map(|(outline, _)| outline.id.as_str()).collect();
            if !ids.contains(&id.as_str()) {
                return Err(lines.error(entry.span(), unknown("rule of a pack", id, &ids)));
            }
        }
    }
    Ok(lists)
}
