//! `EXECGATE_LOG=debug`: what execgate saw and decided, as lines of text for a bug report.
//!
//! The lines go to a file, because the supervisor gives up its stderr, and because text on an
//! agent's terminal would garble its interface. Each line has the time, the writer's process id and
//! an event:
//!
//! ```text
//! 2027-01-02T15:04:05.123Z [4711] exec pid=4712 program="/usr/bin/rm" verified=true decision="allow"
//! ```

use std::fmt::Debug;
use std::fs::File;
use std::path::Path;
use std::{env, process};

use anyhow::{Context, Result, bail};
use execgate_gate::nesting;
use execgate_policy::printable;
use jiff::Timestamp;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::log_file;
use crate::config::setup;
use crate::output::printer::warn;
use crate::secrets::redact;

/// Starts the log if the variable asks for it. Only a bad value is an error, so that a full disk
/// does not stop the work.
pub fn start() -> Result<()> {
    let value = env::var_os("EXECGATE_LOG").unwrap_or_default();
    match value.to_str() {
        Some("" | "off") => {}
        Some("debug") => {
            if let Err(error) = install() {
                warn(&format!("cannot write the debug log: {error:#}"));
            }
        }
        _ => bail!("EXECGATE_LOG is {value:?}; set it to debug or off"),
    }
    Ok(())
}

fn install() -> Result<()> {
    // The tree may not write to the state folder, and the outermost supervisor logs what it does.
    if nesting::describe()?.is_some() {
        return Ok(());
    }
    let path = setup::state_dir()?.join("debug.log");
    tracing::subscriber::set_global_default(DebugLog::open(&path)?)?;
    warn(&format!("writing a debug log to {}", path.display()));
    tracing::debug!(version = env!("CARGO_PKG_VERSION"), "execgate started");
    Ok(())
}

/// Writes each event in one call and takes no lock, so it goes on working after a fork.
struct DebugLog(File);

impl DebugLog {
    fn open(path: &Path) -> Result<Self> {
        let file = log_file::open_plain(path).with_context(|| path.display().to_string())?;
        Ok(Self(file))
    }
}

impl Subscriber for DebugLog {
    /// Other crates' events stay out. Those of the MCP library quote whole commands and their output.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && metadata.target().starts_with("execgate")
    }

    fn event(&self, event: &Event) {
        let mut line = format!("{:.3} [{}]", Timestamp::now(), process::id());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let value = redact::text(&format!("{value:?}"));
            line += &match field.name() {
                "message" => format!(" {value}"),
                name => format!(" {name}={value}"),
            };
        });
        // There is nowhere left to report a failure of the debug log itself.
        let _ = log_file::append(&self.0, &format!("{}\n", printable(&line)));
    }

    // The trait requires the rest, which is about spans. `enabled` lets none through.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
