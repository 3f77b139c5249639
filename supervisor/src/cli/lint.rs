//! `execgate lint`: find the faults in a policy.

use std::path::PathBuf;

use anyhow::Result;
use execgate_policy::{PROJECT_FILE, printable};
use serde_json::json;

use crate::config::findings;
use crate::config::setup::{CommonOptions, Setup};
use crate::output::printer::print;
use crate::output::text::json_line;

const FAULTY: u8 = 1;

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 1 if an example fails, and 125 if the policy cannot be loaded."
)]
pub struct LintArgs {
    /// The policy file [default: the policy in force]
    file: Option<PathBuf>,
    /// The same as FILE
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    policy: Option<PathBuf>,
    /// Exit 1 for warnings too
    #[arg(long)]
    strict: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: LintArgs) -> Result<u8> {
    let mut file = args.file.or(args.policy);
    // A project's file is judged as what it is: a layer that can only tighten.
    let project = file.take_if(|file| file.ends_with(PROJECT_FILE) && file.exists());
    let setup = Setup::load(&CommonOptions {
        policy: file,
        workspace: project.map(|file| file.with_file_name(".")),
        ..CommonOptions::default()
    });
    let policy = setup?.policy;
    let findings = findings::faults(&policy);
    let errors = findings.iter().filter(|found| found.is_error()).count();
    let warnings = findings.len() - errors;
    print(&if args.json {
        json_line(&json!({"errors": errors, "warnings": warnings, "findings": findings}))?
    } else {
        let lines: String = findings.iter().map(|found| format!("{found}\n")).collect();
        let names = policy.sources().iter().map(|file| printable(&file.name));
        let names = names.collect::<Vec<_>>().join(", ");
        format!("{lines}{names}: {errors} error(s), {warnings} warning(s)\n")
    })?;
    let is_faulty = errors > 0 || (args.strict && warnings > 0);
    Ok(if is_faulty { FAULTY } else { 0 })
}
