//! The packs that a user's policy has if it names none, from `data/defaults.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use execgate_rule_keys::Severity;
use serde::Deserialize;

use crate::model::data;

pub(super) static DEFAULT_PACKS: LazyLock<DefaultPacks> =
    LazyLock::new(|| data::read(data::digest!("defaults")));

/// Packs by name, each with its action.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DefaultPacks {
    pub always: BTreeMap<String, Severity>,
    pub where_nothing_is_kept: BTreeMap<String, Severity>,
}
