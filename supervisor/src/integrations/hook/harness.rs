//! What is known of each harness. `data/hooks.toml` holds it, and explains the fields.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::prepare::Recipe;
use super::presence::PresenceSigns;
use super::version::HarnessProgram;
use crate::config::data::built_in;

#[derive(Deserialize)]
struct HarnessTable {
    harness: Vec<Harness>,
}

static TABLE: LazyLock<HarnessTable> = LazyLock::new(|| built_in!("hooks"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Harness {
    pub name: String,
    pub title: String,
    pub replies: ReplyShape,
    pub tools: Vec<String>,
    #[serde(default)]
    pub watchers: Vec<String>,
    #[serde(default)]
    pub other_shells: Vec<String>,
    #[serde(default)]
    pub not_shells: Vec<String>,
    pub own_command: Option<String>,
    #[serde(default)]
    pub hides_cwd: bool,
    #[serde(default)]
    pub keeps_cwd: bool,
    #[serde(default)]
    pub stops: bool,
    #[serde(default)]
    pub modes_without_prompt: Vec<String>,
    #[serde(default)]
    pub presence: PresenceSigns,
    pub mcp_client: Option<String>,
    pub before: Vec<HookEvent>,
    pub after: Vec<HookEvent>,
    #[serde(default)]
    pub prompt: Vec<HookEvent>,
    #[serde(default)]
    pub own_prompts: Vec<String>,
    pub note: Option<String>,
    pub rewrite_note: Option<String>,
    pub settings: SettingsFile,
    #[serde(default)]
    pub program: HarnessProgram,
    pub run: Option<Recipe>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReplyShape {
    Claude,
    Codex,
    Gemini,
    Cursor,
    Copilot,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookEvent {
    pub name: String,
    #[serde(default)]
    pub rewrites: bool,
    #[serde(default)]
    pub asks: bool,
    #[serde(default)]
    pub commands_only: bool,
    #[serde(default)]
    pub file_tools: Vec<String>,
    #[serde(default)]
    pub result: Vec<String>,
    pub replaces: Option<String>,
    pub preface: Option<String>,
}

impl HookEvent {
    /// Whether a reply can replace this tool's result.
    pub fn can_replace(&self, tool: &str) -> bool {
        (self.replaces.as_ref()).is_some_and(|tools| tool.starts_with(tools.trim_end_matches('*')))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingsFile {
    pub folder: String,
    pub project_folder: Option<String>,
    pub file: String,
    pub variable: Option<String>,
    #[serde(default)]
    pub under_variable: String,
    pub layout: Layout,
    pub version: Option<u32>,
    #[serde(default)]
    pub command_key: String,
    #[serde(default)]
    pub fields: Map<String, Value>,
    #[serde(default)]
    pub before_fields: Map<String, Value>,
    #[serde(default)]
    pub fails_open: bool,
    pub off_switch: Option<OffSwitch>,
    pub trust_file: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OffSwitch {
    pub pointer: String,
    pub value: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Groups,
    List,
    Plugin,
}

/// What a tool does with its `command`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ShellTool {
    Plain,
    Watcher,
    OtherShell,
}

impl Harness {
    pub fn all() -> &'static [Self] {
        &TABLE.harness
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|harness| harness.name == name)
    }

    /// The event on which a hook is installed for commands.
    pub fn event_before(&self, is_rewriting: bool) -> &HookEvent {
        let mut events = self.before.iter();
        let suited = events.find(|event| event.rewrites || !is_rewriting);
        suited.unwrap_or(&self.before[0])
    }

    /// The tools for which the hook is called on one of the events in `before`.
    pub fn tools_before<'a>(&'a self, event: &'a HookEvent, has_commands: bool) -> Vec<&'a str> {
        let shells = self.tools.iter().filter(|_| has_commands);
        Vec::from_iter(shells.chain(&event.file_tools).map(String::as_str))
    }

    /// Whether a hook on the event has to name the tools that it is for.
    pub fn takes_matcher(&self, event: &HookEvent) -> bool {
        !event.commands_only && self.prompt.iter().all(|one| one.name != event.name)
    }
}

/// Whether some harness has a tool of this name whose `command` is no shell text.
pub fn is_not_a_shell(tool: &str) -> bool {
    let mut known = Harness::all().iter().flat_map(|one| &one.not_shells);
    known.any(|name| name.eq_ignore_ascii_case(tool))
}

impl ShellTool {
    /// Any harness's tool counts, since some harnesses run the hooks in another's settings.
    pub fn named(name: &str) -> Option<Self> {
        let is_in = |tools: &[String]| tools.iter().any(|tool| tool.eq_ignore_ascii_case(name));
        let harness = Harness::all().iter().find(|one| is_in(&one.tools))?;
        Some(if is_in(&harness.watchers) {
            Self::Watcher
        } else if is_in(&harness.other_shells) {
            Self::OtherShell
        } else {
            Self::Plain
        })
    }
}
