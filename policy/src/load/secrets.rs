//! The `[secrets]` table. Of the files that write a key, the one that hides the most decides.

use serde::Deserialize;

use super::error::{Lines, LoadError};
use super::file::{ListEntries, PolicyFile};
use crate::model::SecretSettings;
use crate::rules::places::NamedPlace;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SecretsTable {
    mask: Option<bool>,
    files: ListEntries,
    variables: Vec<String>,
    not_secret: Option<Vec<String>>,
}

pub(super) fn merged(files: &[(PolicyFile, Lines)]) -> Result<SecretSettings, LoadError> {
    let tables = || files.iter().map(|(file, _)| &file.secrets);
    let shown = tables().filter_map(|table| table.not_secret.clone());
    let shown = shown.reduce(|mut names, others| {
        names.retain(|name| others.contains(name));
        names
    });
    let mut merged = SecretSettings {
        is_off: tables().filter_map(|table| table.mask).max() == Some(false),
        variables: tables().flat_map(|table| table.variables.clone()).collect(),
        not_secret: shown.unwrap_or_default(),
        ..SecretSettings::default()
    };
    for (file, lines) in files {
        for entry in &file.secrets.files {
            let glob = entry.get_ref().trim();
            NamedPlace::parse_files(glob).map_err(|fault| lines.error(entry.span(), fault))?;
            merged.files.push(glob.to_owned());
        }
    }
    Ok(merged)
}
