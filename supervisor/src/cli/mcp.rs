//! `execgate mcp`: the shell tool, as an MCP server on stdio.

use std::ffi::OsString;

use clap::Parser;

use super::exec;
use crate::config::setup::{CommonOptions, Setup};
use crate::integrations::mcp;
use crate::store::jobs::JobStatus;
use crate::supervise::{Plan, foreground};

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print a failure to start as JSON, like all else")))]
pub struct McpArgs {
    #[command(flatten)]
    options: CommonOptions,
    /// Do this work for the server.
    #[arg(last = true, hide = true)]
    work: Vec<OsString>,
}

#[derive(Parser)]
#[command(no_binary_name = true)]
enum ServersWork {
    Exec(Box<exec::ExecArgs>),
    /// Run one of execgate's verbs as the agent would.
    Verb {
        #[arg(trailing_var_arg = true)]
        words: Vec<OsString>,
    },
}

pub fn main(args: McpArgs) -> anyhow::Result<u8> {
    if args.work.is_empty() {
        return mcp::serve(args.options);
    }
    let joined = mcp::join_server()?;
    let options = CommonOptions {
        pinned: Some(joined.policy),
        json: true,
        ..args.options
    };
    match ServersWork::try_parse_from(args.work)? {
        ServersWork::Exec(args) => exec::main(exec::ExecArgs {
            options,
            command: Some(joined.command.into()),
            answerer: joined.answerer,
            ..*args
        }),
        ServersWork::Verb { words } => {
            let argv = [vec!["execgate".into()], words].concat();
            let plan = Plan {
                is_verb: true,
                ..Plan::new(&"/proc/self/exe".into(), &argv)
            };
            let reply = foreground::supervise(Setup::load(&options)?, plan, false)?;
            if reply.record.status != JobStatus::Completed {
                reply.print(false)?;
            }
            Ok(reply.record.exit_status())
        }
    }
}
