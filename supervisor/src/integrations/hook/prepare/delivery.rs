//! The ways in which harnesses take hooks for one run. Each adds to what the user gives that way.

use std::env;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::Arguments;
use super::system_file::SystemFile;
use super::{ADDED_FLAG, Prepared, Recipe};
use crate::config::paths::path_var;
use crate::integrations::hook::install::parse_json;
use crate::integrations::hook::trust;
use crate::outermost::hook_folders::HOOK_FOLDER_PREFIX;

#[derive(Deserialize)]
#[serde(tag = "way", rename_all = "snake_case", deny_unknown_fields)]
pub enum Delivery {
    /// An option that names the folder, and that can be repeated.
    Option {
        option: String,
    },
    /// A variable that lists folders, as PATH does.
    PathList {
        variable: String,
    },
    /// A variable with settings in JSON, whose `key` lists folders.
    JsonList {
        variable: String,
        key: String,
    },
    /// Options that take `KEY=TOML`. The harness calls their layer of settings `source`.
    Overrides {
        options: Vec<String>,
        source: String,
    },
    SystemFile(SystemFile),
}

impl Delivery {
    /// Whether the hooks have been delivered already, to a harness or a wrapper that started this one.
    pub(super) fn is_inherited(&self, given: &Arguments) -> bool {
        let is_ours = |text: &str| text.contains(HOOK_FOLDER_PREFIX);
        match self {
            Self::PathList { variable }
            | Self::JsonList { variable, .. }
            | Self::SystemFile(SystemFile { variable, .. }) => {
                path_var(variable).is_some_and(|value| is_ours(&value.to_string_lossy()))
            }
            Self::Option { .. } | Self::Overrides { .. } => {
                let mut values = given.options.iter().filter_map(|one| one.value.as_deref());
                values.any(|value| is_ours(value) || value.contains(ADDED_FLAG))
            }
        }
    }

    /// `hooks_in` adds the hooks to the text of a settings file.
    pub(super) fn deliver(
        &self,
        recipe: &Recipe,
        given: &Arguments,
        hooks_in: impl Fn(&str) -> Result<String>,
        to: &mut Prepared,
    ) -> Result<()> {
        match self {
            Self::Option { option } => {
                let folder = to.write_plugin(recipe, &hooks_in("")?)?;
                to.arguments.splice(..0, [option.into(), folder.into()]);
            }
            Self::PathList { variable } => {
                let folder = to.write_plugin(recipe, &hooks_in("")?)?;
                let users = path_var(variable);
                let folders = users.iter().flat_map(env::split_paths).chain([folder]);
                to.set(variable, env::join_paths(folders)?);
            }
            Self::JsonList { variable, key } => {
                let folder = to.write_plugin(recipe, &hooks_in("")?)?;
                let folder = folder.to_str().context("the temp folder is not UTF-8")?;
                let users = path_var(variable).unwrap_or_else(|| "{}".into());
                let settings = with_entry(&users.to_string_lossy(), key, folder)
                    .with_context(|| format!("cannot add to ${variable}"))?;
                to.set(variable, settings);
            }
            Self::Overrides { options, source } => {
                let (users, end) = users_hooks(given, options)?;
                let hooks = trusted(&hooks_in(&users.to_string())?, &hooks_in("")?, source)?;
                let added = [options[0].clone().into(), hooks.into()];
                to.arguments.splice(end..end, added);
            }
            Self::SystemFile(system) => system.deliver(&recipe.hooks_file, hooks_in, to)?,
        }
        Ok(())
    }
}

fn with_entry(settings: &str, key: &str, entry: &str) -> Result<String> {
    let mut settings = parse_json(settings)?;
    let object = settings.as_object_mut().context("it is not an object")?;
    let list = object.entry(key).or_insert(json!([])).as_array_mut();
    list.with_context(|| format!("`{key}` is not a list"))?
        .push(entry.into());
    Ok(settings.to_string())
}

/// What the user's own options make of `hooks`, and where the last of those options ends. A later
/// option replaces an earlier one, so execgate's has to follow theirs and repeat it.
fn users_hooks(given: &Arguments, options: &[String]) -> Result<(Value, usize)> {
    let (mut settings, mut end) = (json!({}), 0);
    for option in given
        .options
        .iter()
        .filter(|one| options.contains(&one.name))
    {
        let Some((key, text)) = option.value.as_ref().and_then(|text| text.split_once('=')) else {
            continue;
        };
        let path = key.trim().split('.');
        if path.clone().next() != Some("hooks") {
            continue;
        }
        let value = toml::from_str::<Value>(&format!("value = {text}"))
            .with_context(|| format!("the value of `{key}` is not TOML"))?;
        let mut place = &mut settings;
        for part in path {
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[part];
        }
        (*place, end) = (value["value"].clone(), option.end);
    }
    Ok((settings, end))
}

/// `settings` as `hooks=TOML`, with trust for the hooks that are in `added` and for no other.
fn trusted(settings: &str, added: &str, source: &str) -> Result<String> {
    let mut hooks = parse_json(settings)?["hooks"].take();
    let added = parse_json(added)?;
    let is_added = |hook: &Value| {
        let mut events = added["hooks"].as_object().into_iter().flatten();
        events.any(|(_, groups)| groups[0]["hooks"][0] == *hook)
    };
    let entries = trust::entries(source, &hooks, is_added);
    let state = hooks["state"].take();
    let mut state = state.as_object().cloned().unwrap_or_default();
    state.extend(
        entries
            .into_iter()
            .map(|(key, hash)| (key, json!({ "trusted_hash": hash }))),
    );
    hooks["state"] = state.into();
    Ok(format!("hooks={}", toml::Value::try_from(hooks)?))
}
