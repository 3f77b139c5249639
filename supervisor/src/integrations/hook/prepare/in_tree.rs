//! Prepares a harness that has started inside the tree, and that the gate has sent to the shim.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use execgate_gate::{nesting, sys};
use execgate_policy::Policy;

use super::{Site, prepare};
use crate::integrations::hook::version;
use crate::output::printer::warn;

/// Becomes the harness, so that whoever started it can signal it and wait for it as ever.
/// `called` is the path that was given to `execve`.
pub fn become_harness(called: &OsStr, argv: &[OsString]) -> Result<Infallible> {
    let (name, arguments) = argv.split_first().context("no harness is given")?;
    // That `execve` did not search PATH, so neither may ours.
    let program = match called.as_encoded_bytes().contains(&b'/') {
        true => called.to_owned(),
        false => Path::new(".").join(called).into(),
    };
    let enclosing = nesting::describe()?.context("no execgate encloses this harness")?;
    let policy = Policy::from_sources(&enclosing.policy)?;
    let whole = [std::slice::from_ref(&program), arguments].concat();
    let has_threshold = enclosing.background_after.is_some();
    let mut command = match prepare(&whole, Site::InTree, &policy, has_threshold, version::gate) {
        Some(prepared) => {
            prepared.warnings.iter().for_each(|text| warn(text));
            prepared.command()
        }
        None => {
            let mut command = Command::new(&program);
            command.args(arguments);
            command
        }
    };
    Err(sys::inherited::exec(command.arg0(name), true)).context("cannot start the harness")
}
