//! The protocol's side of the server: progress, cancellation and the form of results.
#![expect(
    deprecated,
    reason = "older protocol versions notify by logging and resources/subscribe"
)]

use std::sync::Arc;
use std::time::Duration;

use execgate_gate::sys::trace::Harmless;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListResourceTemplatesResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ResourceContents, ResourceTemplate, ServerCapabilities, ServerConfig, SetLevelRequestParams,
    SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::SubscriptionContext;
use rmcp::{ErrorData, ServerHandler};
use serde_json::json;

use super::caller::{Caller, McpCall};
use super::elicitation::{RunOutcome, WaitingCalls};
use super::job_ends::{self, URI_PREFIX};
use super::schema::JobStatusCall;
use super::tools::{self, ToolResult};
use super::wording::name_tools;
use super::{Connection, jobs};
use crate::store::jobs::JobStatus;

pub struct Server {
    connection: Arc<Connection>,
    waiting_calls: WaitingCalls,
}

impl Server {
    pub(super) fn new(connection: Connection) -> Self {
        Self {
            connection: Arc::new(connection),
            waiting_calls: WaitingCalls::default(),
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_logging()
            .enable_resources();
        let capabilities = capabilities
            .enable_resources_subscribe()
            .enable_tools()
            .build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("execgate", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: McpCall,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        call: McpCall,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller = Caller::of(&self.connection, &call);
        let reply = tokio::select! {
            biased;
            () = call.ct.cancelled() => Err(anyhow::anyhow!("cancelled")),
            reply = tools::call(&caller, &self.waiting_calls, &request) => reply,
            never = report_progress(&call) => match never {},
        };
        let result = match reply {
            Ok(None) => {
                return Err(ErrorData::invalid_params(
                    format!("no tool is named {}", request.name),
                    None,
                ));
            }
            Err(error) => {
                let message = name_tools(&format!("execgate: {error:#}"));
                CallToolResult::error(vec![ContentBlock::text(message)])
            }
            Ok(Some(ToolResult::Ran(RunOutcome::NeedsAnswer(question)))) => {
                return Ok(question.into());
            }
            Ok(Some(ToolResult::Ran(RunOutcome::Over(mut reply)))) => {
                reply.message = reply.message.as_deref().map(name_tools);
                job_ends::watch(&self.connection, &reply, &call);
                // A command that ran and failed is an answer, not an error of the tool.
                match [JobStatus::Completed, JobStatus::Background].contains(&reply.status) {
                    true => CallToolResult::structured(json!(reply)),
                    false => CallToolResult::structured_error(json!(reply)),
                }
            }
            Ok(Some(ToolResult::Failed(reply))) => CallToolResult::structured_error(reply),
            Ok(Some(ToolResult::Other(reply))) => CallToolResult::structured(reply),
        };
        Ok(result.into())
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: McpCall,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let job = ResourceTemplate::new(format!("{URI_PREFIX}{{job_id}}"), "job")
            .with_description("A job's status. It is updated when the job ends.");
        Ok(ListResourceTemplatesResult::with_all_items(vec![job]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        call: McpCall,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let id = request.uri.strip_prefix(URI_PREFIX).unwrap_or(&request.uri);
        let (job_id, caller) = (id.to_owned(), Caller::of(&self.connection, &call));
        let status = jobs::status(
            &caller,
            JobStatusCall {
                job_id,
                since: None,
            },
        )
        .await;
        let status =
            status.map_err(|error| ErrorData::resource_not_found(format!("{error:#}"), None))?;
        let contents = ResourceContents::text(status.to_string(), request.uri)
            .with_mime_type("application/json");
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        self.connection.job_ends.listen(subscription).await;
        Ok(())
    }

    async fn subscribe(
        &self,
        request: SubscribeRequestParams,
        _: McpCall,
    ) -> Result<(), ErrorData> {
        self.connection
            .job_ends
            .wishes()
            .subscribed
            .insert(request.uri);
        Ok(())
    }

    async fn unsubscribe(
        &self,
        request: UnsubscribeRequestParams,
        _: McpCall,
    ) -> Result<(), ErrorData> {
        self.connection
            .job_ends
            .wishes()
            .subscribed
            .remove(&request.uri);
        Ok(())
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: McpCall) -> Result<(), ErrorData> {
        self.connection.job_ends.wishes().level = Some(request.level);
        Ok(())
    }
}

/// Reports the seconds that a call has taken, which keeps clients from timing it out.
async fn report_progress(call: &McpCall) -> std::convert::Infallible {
    let Some(token) = call.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let mut seconds = 0.0;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        seconds += 1.0;
        let progress = ProgressNotificationParam::new(token.clone(), seconds);
        call.peer
            .notify_progress(progress.with_message(format!("still running after {seconds} s")))
            .await
            .or_log("reporting progress");
    }
}
