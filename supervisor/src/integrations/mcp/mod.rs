//! The MCP server. It supervises nothing itself: each command is an `execgate exec` of its own.

mod caller;
mod changes;
mod child;
mod command;
mod cutting;
mod elicitation;
mod form;
mod job_ends;
mod jobs;
mod schema;
mod server;
mod tools;
mod transport;
mod wording;

use anyhow::Context;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

pub use child::join_server;

use crate::config::setup::CommonOptions;
use crate::config::setup::Setup;
use crate::store::tasks::MCP_PREFIX;
use execgate_gate::decide::fresh_command_key;

/// What the calls on one connection share.
struct Connection {
    options: CommonOptions,
    /// Loaded once, so that no later change to the file loosens the policy.
    setup: Setup,
    /// The task of the calls that name no conversation.
    task: String,
    /// Whether an option, a variable or an enclosing execgate gave the task.
    is_task_given: bool,
    job_ends: job_ends::JobEnds,
}

/// Serves the client on stdio until it leaves.
// Inlined, its futures would give every verb a stack frame of several pages.
#[inline(never)]
pub fn serve(mut options: CommonOptions) -> anyhow::Result<u8> {
    let setup = Setup::load(&options)?;
    let fresh = || format!("{MCP_PREFIX}{}", fresh_command_key());
    options.workspace = Some(setup.workspace.clone());
    let server = server::Server::new(Connection {
        task: setup.task.clone().unwrap_or_else(fresh),
        is_task_given: setup.task.is_some(),
        options,
        setup,
        job_ends: job_ends::JobEnds::default(),
    });

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let served = runtime.block_on(async {
        match server.serve(transport::StdioTransport::start()).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            started => drop(
                started
                    .context("the MCP client did not start a session")?
                    .waiting()
                    .await?,
            ),
        }
        Ok(0)
    });
    // A read of stdin cannot be cancelled, and dropping the runtime would wait for it.
    runtime.shutdown_background();
    served
}
