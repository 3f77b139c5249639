//! Whose call it is.
//!
//! Up to protocol version 2025-11-25 a connection is one session. From 2026-07-28 it may carry
//! many conversations, and the protocol has no name for them.

use execgate_gate::sys::trace::Harmless;
use rmcp::RoleServer;
use rmcp::model::ProtocolVersion;
use rmcp::service::RequestContext;

use super::Connection;
use crate::config::clients::mcp_threshold;
use crate::integrations::hook::Harness;
use crate::store::tasks::{MCP_PREFIX, TaskStore};

/// Where clients that do name the conversation put it in a request's `_meta`, as JSON pointers.
const CONVERSATION: [&str; 4] = [
    "/x-codex-turn-metadata/session_id",
    "/threadId",
    "/vscode.conversationId",
    "/openai~1session",
];

pub type McpCall = RequestContext<RoleServer>;

pub struct Caller<'a> {
    pub connection: &'a Connection,
    pub call: &'a McpCall,
    pub task: String,
    /// Whether other conversations' calls may have the same task, though nobody asked for that.
    is_among_strangers: bool,
}

pub fn has_sessions(call: &McpCall) -> bool {
    let version = call.protocol_version();
    version.is_none_or(|version| version.as_str() < ProtocolVersion::V_2026_07_28.as_str())
}

impl<'a> Caller<'a> {
    pub fn of(connection: &'a Connection, call: &'a McpCall) -> Self {
        let is_one_task = connection.is_task_given || has_sessions(call);
        let meta = serde_json::json!(call.meta);
        let mut names = CONVERSATION.iter();
        let conversation =
            names.find_map(|at| meta.pointer(at)?.as_str().filter(|id| !id.is_empty()));
        Self {
            connection,
            call,
            task: match conversation.filter(|_| !is_one_task) {
                Some(id) => format!("{MCP_PREFIX}{id}"),
                None => connection.task.clone(),
            },
            is_among_strangers: !is_one_task && conversation.is_none(),
        }
    }

    /// How many seconds a tool may take, if the client is not to give up on it.
    pub fn patience(&self) -> f64 {
        let client = self.call.client_info();
        mcp_threshold(client.as_ref().map(|client| &*client.name)).as_secs_f64()
    }

    /// The threshold that the policy has, in seconds.
    pub fn written_threshold(&self) -> Option<f64> {
        let settings = self.connection.setup.policy.settings();
        settings.background_threshold.map(|time| time.as_secs_f64())
    }

    /// Whether the client can show a form to a person. A headless harness offers to, and declines.
    pub fn can_ask(&self) -> bool {
        let offered = self
            .call
            .client_capabilities()
            .and_then(|all| all.elicitation);
        offered.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
            && Harness::all()
                .iter()
                .all(|harness| harness.presence.is_attended() != Some(false))
    }

    /// Keeps refusals that may have been another conversation's from counting against this call.
    pub fn forget_others_retries(&self) {
        let tasks = TaskStore::new(&self.connection.setup.state_dir);
        let is_counting = || matches!(tasks.load(&self.task), Ok(Some(record)) if record.is_counting() || record.ended.is_some());
        if self.is_among_strangers && is_counting() {
            // If this fails the counts stay, which refuses no less.
            tasks
                .reset(&self.task)
                .or_log("resetting a task's retry counts");
        }
    }
}
