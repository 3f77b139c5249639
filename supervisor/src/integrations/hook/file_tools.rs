//! A call of one of a harness's file tools, which `data/file_tools.toml` lists.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, mem};

use execgate_policy::{FileAccess, quote};
use serde::Deserialize;
use serde_json::Value;

use super::harness::{Harness, HookEvent};
use super::input::{strings, tool_arguments, tool_name};
use super::request::HookRequest;
use crate::config::data::built_in;
use crate::config::paths::expand;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileTools {
    keys: Vec<String>,
    searchers: Vec<String>,
    written: Vec<String>,
    patchers: Vec<String>,
    tools: BTreeMap<String, FileAccess>,
}

static KNOWN: LazyLock<FileTools> = LazyLock::new(|| built_in!("file_tools"));

pub struct FileCall {
    pub tool: String,
    pub access: FileAccess,
    /// Whether it reads all that is below its paths.
    pub is_search: bool,
    /// Absolute. A patch has none.
    pub paths: Vec<PathBuf>,
    /// The text that it puts into files.
    pub written: Vec<String>,
}

/// The call in a hook's input, if it is one. Questions and the log know only commands, so to them
/// it is a request such as `Read .env`.
pub fn read(
    harness: &'static Harness,
    event: &'static HookEvent,
    input: &Value,
) -> Option<(HookRequest, FileCall)> {
    let tool = tool_name(input)?;
    let name = tool.to_lowercase();
    let access = *KNOWN.tools.get(&name)?;
    let (mut paths, mut written) = (Vec::new(), Vec::new());
    for (key, text) in strings("", &mut tool_arguments(input)) {
        let is_in = |keys: &[String]| keys.iter().any(|known| known == key);
        if KNOWN.patchers.contains(&name) {
            let added = text.lines().filter_map(|line| line.strip_prefix('+'));
            written.extend(added.map(String::from));
        } else if is_in(&KNOWN.written) {
            written.push(mem::take(text));
        } else if is_in(&KNOWN.keys) && !text.is_empty() {
            paths.push(mem::take(text));
        }
    }
    if paths.is_empty() && access == FileAccess::Read {
        paths.push(".".to_owned());
    }
    let command = (paths.iter()).fold(tool.to_owned(), |line, path| line + " " + &quote(path));
    let request = HookRequest::new(harness, event, input, command, Value::Null);
    let folder = request.cwd.clone().or_else(|| env::current_dir().ok());
    let (folder, home) = (folder.unwrap_or_default(), env::home_dir());
    let absolute = |path: &String| expand(path.as_ref(), &folder, home.as_deref());
    let call = FileCall {
        tool: tool.to_owned(),
        access,
        is_search: KNOWN.searchers.contains(&name),
        paths: paths.iter().map(absolute).collect(),
        written,
    };
    Some((request, call))
}
