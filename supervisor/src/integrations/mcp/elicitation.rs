//! Puts a held command's question to the client's user.
//!
//! Up to protocol version 2025-11-25 the question is a request from the server. From 2026-07-28 it
//! is the call's result, and the client repeats the call with the answer. The command stays held
//! meanwhile. Its `requestState` is only a random name for it, good for one use with the same
//! arguments, so a client has nothing in it to change.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use execgate_gate::sys::trace::Harmless;
use rmcp::model::{
    CallToolRequestParams, ClientResult, ElicitRequest, ErrorCode, InputRequest,
    InputRequiredResult, JsonObject, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, ServiceError};

use super::caller::{Caller, McpCall, has_sessions};
use super::command::{CommandEvent, ExecChild};
use super::form::{APPROVE, answerer_name, form, response};
use crate::outermost::Response;
use crate::report::reply::ReplyBody;

const MAX_WAITING: usize = 64;

pub enum RunOutcome {
    Over(Box<ReplyBody>),
    NeedsAnswer(InputRequiredResult),
}

/// The commands whose calls the client has yet to repeat, by `requestState`.
#[derive(Default)]
pub struct WaitingCalls(Mutex<HashMap<String, WaitingCall>>);

struct WaitingCall {
    command: ExecChild,
    ticket: u64,
    asked_at: Instant,
    task: String,
    arguments: Option<JsonObject>,
}

impl WaitingCalls {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, WaitingCall>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// When it is full, commands whose questions have run out of time are dropped first.
    fn has_room(&self) -> bool {
        let mut all = self.lock();
        if all.len() >= MAX_WAITING {
            all.retain(|_, waiting| !waiting.command.is_over());
        }
        all.len() < MAX_WAITING
    }
}

/// Follows a command to its reply, or to a question that has to be the call's result.
pub async fn follow(
    caller: &Caller<'_>,
    waiting_calls: &WaitingCalls,
    request: &CallToolRequestParams,
    mut command: ExecChild,
) -> Result<RunOutcome> {
    loop {
        let (ticket, question) = match command.next_event().await? {
            CommandEvent::Over(reply) => return Ok(RunOutcome::Over(reply)),
            CommandEvent::Asks(ticket, question) => (ticket, form(&question)),
        };
        if has_sessions(caller.call) {
            if let Some(response) = ask(caller.call, question, &mut command, ticket).await {
                command
                    .answer(ticket, response, answerer_name(caller.call))
                    .await;
            }
        } else if waiting_calls.has_room() {
            let state = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
            let waiting = WaitingCall {
                command,
                ticket,
                asked_at: Instant::now(),
                task: caller.task.clone(),
                arguments: request.arguments.clone(),
            };
            waiting_calls.lock().insert(state.clone(), waiting);
            let questions = [(APPROVE.to_owned(), InputRequest::Elicitation(question))];
            let result = InputRequiredResult::new(Some(questions.into()), Some(state));
            return Ok(RunOutcome::NeedsAnswer(result));
        } else {
            let response = Response::Failed("too many questions are open".to_owned());
            command.answer(ticket, response, "nobody".to_owned()).await;
        }
    }
}

/// The command that a repeated call is about, now given its answer.
pub async fn resume(
    caller: &Caller<'_>,
    waiting_calls: &WaitingCalls,
    request: &CallToolRequestParams,
    state: &str,
) -> Result<ExecChild> {
    let waiting = waiting_calls.lock().remove(state);
    let mut waiting = waiting.context("the requestState is unknown, used up or too old")?;
    ensure!(
        waiting.arguments == request.arguments && waiting.task == caller.task,
        "the requestState belongs to another call, whose command is now ended"
    );
    let given = request
        .input_responses
        .as_ref()
        .and_then(|all| all.get(APPROVE));
    let result = given.and_then(|result| serde_json::from_value(result.clone()).ok());
    let by = answerer_name(caller.call);
    let response = response(result, caller.call, waiting.asked_at);
    waiting.command.answer(waiting.ticket, response, by).await;
    Ok(waiting.command)
}

/// Sends the question as a request. None if the command stops waiting first.
async fn ask(
    call: &McpCall,
    question: ElicitRequest,
    command: &mut ExecChild,
    ticket: u64,
) -> Option<Response> {
    let (request, options) = (
        ServerRequest::ElicitRequest(question),
        PeerRequestOptions::no_options(),
    );
    let asked_at = Instant::now();
    let Ok(mut sent) = call.peer.send_cancellable_request(request, options).await else {
        return Some(response(None, call, asked_at));
    };
    tokio::select! {
        result = &mut sent.rx => Some(match result {
            Ok(Ok(ClientResult::ElicitResult(result))) => response(Some(result), call, asked_at),
            // The client said that it can show forms, but does not implement the request.
            Ok(Err(ServiceError::McpError(error))) if error.code == ErrorCode::METHOD_NOT_FOUND => Response::Absent,
            _ => response(None, call, asked_at),
        }),
        () = command.withdrawal(ticket) => {
            let cancelled = sent.cancel(Some("the command no longer waits".to_owned())).await;
            cancelled.or_log("taking back a question from the client");
            None
        }
    }
}
