//! What the history holds about secrets: their names, and never their values.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SecretsNote {
    /// Those that were masked on their way to the agent.
    pub hidden: BTreeSet<String>,
    /// The ordinary files that hold some, by their absolute paths.
    pub landed: BTreeMap<String, BTreeSet<String>>,
}
