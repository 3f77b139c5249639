//! Reads the command from what a harness sends to its hook.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::harness::{Harness, HookEvent, ShellTool, is_not_a_shell};
use super::input::{first_text, text, tool_arguments, tool_name};
use super::session::HookSession;
use crate::output::text::quote_words;

// Each harness's word for the same thing.
const COMMAND_FOLDER: [&str; 4] = ["dir_path", "workdir", "working_directory", "cwd"];

/// A command that a harness is about to run, or has run.
pub struct HookRequest {
    pub harness: &'static Harness,
    pub event: &'static HookEvent,
    pub tool: ShellTool,
    /// An unknown tool's command is checked as a shell's, but cannot be rewritten as one.
    pub is_tool_known: bool,
    pub command: String,
    /// Where the command starts.
    pub cwd: Option<PathBuf>,
    pub session: HookSession,
    pub permission_mode: Option<String>,
    /// All the arguments of the tool.
    pub arguments: Value,
}

impl HookRequest {
    /// The command in an event's input; None for a call that runs no command.
    pub fn read(
        harness: &'static Harness,
        event: &'static HookEvent,
        input: &Value,
    ) -> Result<Option<Self>> {
        let tool = tool_name(input).filter(|_| !event.commands_only);
        if tool.is_some_and(is_not_a_shell) {
            return Ok(None);
        }
        let known = tool.map_or(Some(ShellTool::Plain), ShellTool::named);
        let tool = known.unwrap_or(ShellTool::Plain);
        let arguments = match event.commands_only {
            true => serde_json::json!({ "command": input["command"] }),
            false => tool_arguments(input),
        };
        if tool == ShellTool::Watcher && arguments.is_object() && arguments["command"].is_null() {
            return Ok(None);
        }
        let command = match (&arguments["command"], known) {
            (Value::String(text), _) => text.clone(),
            (_, Some(_)) => bail!("the hook's input has no command"),
            (other, None) => match Vec::<String>::deserialize(other) {
                Ok(argv) => quote_words(&argv),
                Err(_) => return Ok(None),
            },
        };
        Ok(Some(Self {
            tool,
            is_tool_known: known.is_some(),
            ..Self::new(harness, event, input, command, arguments)
        }))
    }

    /// A request for `command`, in the conversation that `input` is of.
    pub fn new(
        harness: &'static Harness,
        event: &'static HookEvent,
        input: &Value,
        command: String,
        arguments: Value,
    ) -> Self {
        let session = HookSession::read(harness, input);
        let from_session = |folder| session.folder.clone().unwrap_or_default().join(folder);
        let cwd = first_text(&arguments, &COMMAND_FOLDER).map(from_session);
        Self {
            harness,
            event,
            tool: ShellTool::Plain,
            is_tool_known: true,
            command,
            cwd: cwd.or_else(|| session.folder.clone()),
            session,
            permission_mode: text(&input["permission_mode"]).map(str::to_owned),
            arguments,
        }
    }

    /// Whether the harness carries the command out itself, and would not if it were rewritten.
    pub fn is_own_command(&self) -> bool {
        let mut lines = self.command.trim_end().split('\n');
        let mut end = || {
            let start = lines
                .next()?
                .strip_prefix(self.harness.own_command.as_ref()?)?;
            let quoted = start
                .trim_start_matches(' ')
                .strip_prefix("<<")?
                .trim_start_matches(' ');
            let end = quoted.strip_prefix('\'')?.strip_suffix('\'')?;
            let is_word = end.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_word.then_some(end)
        };
        end().is_some_and(|end| lines.any(|line| line == end) && lines.next().is_none())
    }

    /// Whether the command is sure to start in `cwd`.
    pub fn is_cwd_certain(&self) -> bool {
        !self.harness.hides_cwd || first_text(&self.arguments, &COMMAND_FOLDER).is_some()
    }
}
