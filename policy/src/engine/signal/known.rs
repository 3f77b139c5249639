//! `data/signallers.toml`, which explains each key.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::data;
use crate::programs::catalogue::WordSet;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KnownSignallers {
    pub signallers: WordSet,
    pub finder: Vec<Finder>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Finder {
    pub programs: WordSet,
    pub options_of: Option<String>,
    #[serde(default)]
    pub kills: bool,
    pub operands: Operands,
    #[serde(default)]
    pub with: BTreeMap<String, Operands>,
    #[serde(default)]
    pub any_case: WordSet,
    #[serde(default)]
    pub never_with: WordSet,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Operands {
    Ids,
    Names,
    Patterns,
    WholePatterns,
    Lines,
}

pub(super) static KNOWN: LazyLock<KnownSignallers> =
    LazyLock::new(|| data::read(data::digest!("signallers")));
