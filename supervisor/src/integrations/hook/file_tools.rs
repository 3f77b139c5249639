//! A call of one of a harness's file tools, which `data/file_tools.toml` lists.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use execgate_policy::{FileAccess, quote};
use serde::Deserialize;
use serde_json::{Value, json};

use super::harness::Harness;
use super::input::{first_text, parse_event};
use super::request::HookRequest;
use crate::config::data::built_in;
use crate::config::paths::expand;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileTools {
    keys: Vec<String>,
    searchers: Vec<String>,
    tools: BTreeMap<String, FileAccess>,
}

static KNOWN: LazyLock<FileTools> = LazyLock::new(|| built_in!("file_tools"));

pub struct FileCall {
    pub access: FileAccess,
    /// Whether it reads all that is below `path`.
    pub is_search: bool,
    /// Absolute.
    pub path: PathBuf,
}

/// The call in a hook's input, if it is one. Questions and the log know only commands, so to them
/// it is a request such as `Read .env`.
pub fn read(harness: &'static Harness, input: &[u8]) -> Result<Option<(HookRequest, FileCall)>> {
    let (_, mut event) = parse_event(harness, &harness.before, input)?;
    let tool = first_text(&event, &["tool_name", "toolName"]).unwrap_or_default();
    let arguments = match event.get("tool_input").unwrap_or(&event["toolArgs"]) {
        Value::String(json) => serde_json::from_str(json).unwrap_or_default(),
        arguments => arguments.clone(),
    };
    let keys = Vec::from_iter(KNOWN.keys.iter().map(String::as_str));
    let access = KNOWN.tools.get(&tool.to_lowercase());
    let is_search = KNOWN.searchers.contains(&tool.to_lowercase());
    let path = first_text(&arguments, &keys).or(is_search.then_some("."));
    let Some((&access, path)) = access.zip(path) else {
        return Ok(None);
    };
    event["tool_input"] = json!({ "command": format!("{tool} {}", quote(path)) });
    event["tool_name"] = harness.tools[0].as_str().into();
    let request = HookRequest::read(harness, &harness.before, event.to_string().as_bytes())?;
    Ok(request.map(|request| {
        let folder = request.cwd.clone().or_else(|| env::current_dir().ok());
        let path = expand(
            path.as_ref(),
            &folder.unwrap_or_default(),
            env::home_dir().as_deref(),
        );
        (
            request,
            FileCall {
                access,
                is_search,
                path,
            },
        )
    }))
}
