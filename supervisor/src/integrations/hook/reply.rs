//! Writes a hook's answer in the shape that its harness reads.

use serde::Serialize;
use serde_json::Value;

use super::harness::{Harness, HookEvent, ReplyShape};
use super::input::unpacked;

/// What a hook says before a command.
pub enum HookAnswer {
    /// No objection, and no approval either: the harness's own permissions decide.
    Pass,
    /// A pass, for these arguments of the tool instead.
    Rewrite(Value),
    /// The harness is to ask its user, with this text, and maybe for other arguments.
    Ask(String, Option<Value>),
    Deny(String),
    /// A denial that also stops the agent, where the harness can.
    Stop(String),
}

/// What a hook says after a tool's call.
#[derive(Default)]
pub struct AfterAnswer {
    /// In place of the tool's own.
    pub result: Option<Value>,
    /// For the model.
    pub notes: Vec<String>,
    /// For the user, where the harness shows such a thing.
    pub warning: Option<String>,
}

impl AfterAnswer {
    /// For both the model and the user.
    pub fn warning(text: String) -> Self {
        Self {
            result: None,
            notes: vec![text.clone()],
            warning: Some(text),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum HookReply {
    Nested(NestedReply),
    Cursor(CursorReply),
    Copilot(CopilotReply),
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum HookPermission {
    Allow,
    Ask,
    Deny,
    Block,
}

/// Of Claude Code, Codex and Gemini CLI.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NestedReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    hook_specific_output: Option<EventOutput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<HookPermission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#continue: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_message: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct EventOutput {
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision: Option<HookPermission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_input: Option<Value>,
    #[serde(rename = "tool_input", skip_serializing_if = "Option::is_none")]
    tool_input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    additional_context: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_tool_output: Option<Value>,
    hook_event_name: String,
}

#[derive(Default, Serialize)]
pub struct CursorReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    permission: Option<HookPermission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_mcp_tool_output: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    additional_context: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CopilotReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision: Option<HookPermission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified_args: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified_result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    additional_context: Option<String>,
}

impl HookReply {
    /// The reply before a command; None for silence.
    pub fn before(harness: &Harness, answer: HookAnswer) -> Option<Self> {
        let stops = harness.stops && matches!(answer, HookAnswer::Stop(_));
        let (permission, reason, arguments) = match answer {
            HookAnswer::Pass => (None, None, None),
            HookAnswer::Rewrite(arguments) => (None, None, Some(arguments)),
            HookAnswer::Ask(text, arguments) => (Some(HookPermission::Ask), Some(text), arguments),
            HookAnswer::Deny(why) | HookAnswer::Stop(why) => {
                (Some(HookPermission::Deny), Some(why), None)
            }
        };
        let is_silent = permission.is_none() && arguments.is_none();
        let event = EventOutput {
            hook_event_name: harness.before[0].name.clone(),
            ..EventOutput::default()
        };
        let nested = NestedReply {
            r#continue: stops.then_some(false),
            stop_reason: reason.clone().filter(|_| stops),
            ..NestedReply::default()
        };
        // Codex and Cursor want `allow` beside a rewrite, and still ask the user as they would have.
        let or_allow = permission.or(Some(HookPermission::Allow));
        let claude = |permission_decision, nested, reason, arguments, event| NestedReply {
            hook_specific_output: Some(EventOutput {
                permission_decision,
                permission_decision_reason: reason,
                updated_input: arguments,
                ..event
            }),
            ..nested
        };
        Some(match harness.replies {
            // With `failClosed`, Cursor takes silence for a failure.
            ReplyShape::Cursor => Self::Cursor(CursorReply {
                permission: or_allow,
                agent_message: reason.clone(),
                user_message: reason,
                updated_input: arguments,
                ..CursorReply::default()
            }),
            _ if is_silent => return None,
            ReplyShape::Claude => {
                Self::Nested(claude(permission, nested, reason, arguments, event))
            }
            ReplyShape::Codex => Self::Nested(claude(or_allow, nested, reason, arguments, event)),
            ReplyShape::Gemini => Self::Nested(NestedReply {
                decision: permission,
                reason,
                hook_specific_output: arguments.map(|arguments| EventOutput {
                    tool_input: Some(arguments),
                    ..event
                }),
                ..nested
            }),
            ReplyShape::Copilot => Self::Copilot(CopilotReply {
                permission_decision: permission,
                permission_decision_reason: reason,
                modified_args: arguments,
                ..CopilotReply::default()
            }),
        })
    }

    /// The reply after a tool's call; None for silence.
    pub fn after(harness: &Harness, event: &HookEvent, answer: AfterAnswer) -> Option<Self> {
        let additional_context = (!answer.notes.is_empty()).then(|| answer.notes.join("\n"));
        let nested = NestedReply {
            system_message: answer.warning,
            ..NestedReply::default()
        };
        Some(match (harness.replies, answer.result) {
            (_, None) if additional_context.is_none() => return None,
            // These can only block a result. The model then gets the reason in its place.
            (ReplyShape::Codex | ReplyShape::Gemini, Some(result)) => {
                let text = (result.as_str()).map_or_else(|| result.to_string(), String::from);
                let preface = event.preface.as_ref().map(|it| format!("execgate: {it}"));
                let lines = [additional_context, preface, Some(text)];
                Self::Nested(NestedReply {
                    decision: Some(HookPermission::Block),
                    reason: Some(Vec::from_iter(lines.into_iter().flatten()).join("\n")),
                    ..nested
                })
            }
            (ReplyShape::Claude | ReplyShape::Codex | ReplyShape::Gemini, result) => {
                Self::Nested(NestedReply {
                    hook_specific_output: Some(EventOutput {
                        hook_event_name: event.name.clone(),
                        additional_context,
                        updated_tool_output: result,
                        ..EventOutput::default()
                    }),
                    ..nested
                })
            }
            (ReplyShape::Cursor, result) => Self::Cursor(CursorReply {
                additional_context,
                updated_mcp_tool_output: result.map(unpacked),
                ..CursorReply::default()
            }),
            (ReplyShape::Copilot, modified_result) => Self::Copilot(CopilotReply {
                additional_context,
                modified_result,
                ..CopilotReply::default()
            }),
        })
    }
}
