//! The form that a client's user is shown, and what its result means.

use std::time::{Duration, Instant};

use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
};

use super::caller::McpCall;
use crate::integrations::hook::Harness;
use crate::outermost::Response;
use crate::store::approvals::ShownQuestion;

/// The name of the question, and of its one field. Some clients accept a form with none unasked.
pub const APPROVE: &str = "approve";
/// Nobody reads a form in less.
const READING_TIME: Duration = Duration::from_millis(300);

pub fn form(question: &ShownQuestion) -> ElicitRequest {
    let schema = ElicitationSchema::builder().required_bool_with(APPROVE, |field| {
        field.title("Let it run").with_default(false)
    });
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: format!(
            "execgate: this needs your approval.\n{}",
            question.summary()
        ),
        requested_schema: schema.build_unchecked(),
    })
}

pub fn response(result: Option<ElicitResult>, call: &McpCall, asked_at: Instant) -> Response {
    let no_answer = || Response::Failed("the client gave no answer".to_owned());
    let Some(result) = result else {
        return no_answer();
    };
    // In some modes a harness turns every form down unseen. Other clients may be relaying a decision.
    let hasty = harness_of(call).filter(|_| asked_at.elapsed() < READING_TIME);
    match (result.action, hasty) {
        (ElicitationAction::Accept, _) => {
            match result.content.and_then(|form| form.get(APPROVE)?.as_bool()) {
                Some(true) => Response::Yes(String::new()),
                Some(false) => Response::No(String::new()),
                None => no_answer(),
            }
        }
        (_, Some(harness)) if harness.presence.is_embedded() => Response::Absent,
        // A person's stray key looks the same, so the command must not run.
        (_, Some(harness)) => {
            Response::Failed(format!("{} did not show the question", harness.title))
        }
        (ElicitationAction::Decline, None) => Response::No(String::new()),
        (_, None) => no_answer(),
    }
}

fn harness_of(call: &McpCall) -> Option<&'static Harness> {
    let name = call.client_info()?.name;
    (Harness::all().iter()).find(|harness| harness.mcp_client.as_ref() == Some(&name))
}

pub fn answerer_name(call: &McpCall) -> String {
    let name = call.client_info().map(|client| client.name);
    format!("the user of MCP client {:.80}", name.unwrap_or_default())
}
