//! `execgate import`: a policy made from a harness's own rules.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use execgate_policy::{Omission, RuleFiles, RuleFormat};
use serde_json::{Value, json};

use crate::config::rule_files::RulePlaces;
use crate::config::workspace;
use crate::output::printer::{print, warn};
use crate::output::text::{clip, json_line};

const SHOWN_BYTES: usize = 120;

#[derive(clap::Args)]
#[command(after_help = "The policy goes to stdout, and what could not be carried over to stderr.")]
pub struct ImportArgs {
    /// Whose rules to read
    #[arg(value_parser = PossibleValuesParser::new(RuleFormat::ALL.map(RuleFormat::name)))]
    harness: String,
    /// Its rule files, or - for stdin [default: the user's, the workspace's and the system's]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The project folder [default: $EXECGATE_WORKSPACE, else the repository or the current folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: ImportArgs) -> Result<u8> {
    let (format, places) = RulePlaces::of(&args.harness).context("unknown harness")?;
    let read = match &args.files[..] {
        [] => usual_files(&args.harness, places, args.workspace)?,
        _ => places.read(&[args.files])?,
    };
    let imported = format.import(&read)?;
    let files = Vec::from_iter(read.groups.iter().flatten().map(|file| file.name.as_str()));
    if args.json {
        let list = |all: &[Omission]| all.iter().map(to_json).collect::<Value>();
        let result = json!({
            "policy": imported.policy,
            "files": files,
            "rules": imported.carried,
            "allows": imported.allows,
            "skipped": list(&imported.omissions),
            "notes": list(&imported.notes),
        });
        return print(&json_line(&result)?).map(|()| 0);
    }
    print(&imported.policy)?;
    for (kind, all) in [
        ("skipped", &imported.omissions),
        ("note on", &imported.notes),
    ] {
        for Omission {
            location,
            entry,
            reason,
        } in all
        {
            let entry = clip(entry, SHOWN_BYTES);
            warn(&format!("{location}: {kind} `{entry}`: {reason}"));
        }
    }
    warn(&format!(
        "carried over {} rule(s) and skipped {}, beside {} allow rule(s), from {}",
        imported.carried,
        imported.omissions.len(),
        imported.allows,
        files.join(", ")
    ));
    Ok(0)
}

/// The files that the harness itself would read.
fn usual_files(name: &str, places: &RulePlaces, workspace: Option<PathBuf>) -> Result<RuleFiles> {
    let given = workspace.or_else(|| workspace::for_harness([], None));
    let workspace = workspace::choose(given.as_deref(), None)?;
    let files = places.find(&[&workspace])?;
    let tried = places.patterns(&[&workspace]).concat();
    let tried = Vec::from_iter(tried.iter().map(|path| path.display().to_string()));
    ensure!(
        files.groups.iter().any(|group| !group.is_empty()),
        "found no rules of {name} in {}; name the file",
        tried.join(", ")
    );
    Ok(files)
}

fn to_json(omission: &Omission) -> Value {
    json!({
        "file": omission.location.file,
        "line": omission.location.line,
        "entry": omission.entry,
        "reason": omission.reason,
    })
}
