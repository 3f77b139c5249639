//! The folders and files that every Linux machine has, from `data/places.toml`.

use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{data, glob};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownPlaces {
    system: String,
    devices: String,
    init_scripts: String,
    history: String,
}

static KNOWN: LazyLock<KnownPlaces> = LazyLock::new(|| data::read(data::digest!("places")));

pub(crate) fn system() -> impl Iterator<Item = &'static Path> {
    KNOWN.system.split_ascii_whitespace().map(Path::new)
}

pub(crate) fn is_init_script(file: &Path) -> bool {
    let mut folders = KNOWN.init_scripts.split_ascii_whitespace();
    folders.any(|folder| file.parent() == Some(Path::new(folder)))
}

/// Globs from a git folder.
pub(crate) fn history() -> impl Iterator<Item = &'static str> {
    KNOWN.history.split_ascii_whitespace()
}

/// Whether a path is named as block devices are.
pub(crate) fn names_device(path: &Path) -> bool {
    let mut names = KNOWN.devices.split_ascii_whitespace();
    path.starts_with("/dev") && names.any(|name| glob::matches(name, &path.to_string_lossy()))
}
