//! `execgate log`: filter, follow, summarise and replay the audit log.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use execgate_gate::decide::DecidedAt;
use execgate_policy::{base_name, printable, quote};
use nix::poll::{PollFd, PollFlags, poll};
use serde_json::json;

use super::log_query::LogQuery;
use crate::config::policy_files;
use crate::config::setup::{CommonOptions, Setup};
use crate::output::printer::{Printer, warn};
use crate::output::text::clip;
use crate::output::time::clock;
use crate::report::ocsf;
use crate::report::summary::{ReplayTotals, Summary};
use crate::store::audit::{AuditEntry, AuditReader, LoggedVerdict};

/// How often `--follow` looks for more, in milliseconds.
const FOLLOW_INTERVAL: u8 = 100;
/// How much of a command is shown to people.
const SHOWN_BYTES: usize = 300;

#[derive(clap::Args)]
#[command(mut_arg("task", |arg| arg.help("Only this task's entries")))]
#[command(mut_arg("audit_allowed", |arg| arg.hide(true)))]
pub struct LogArgs {
    /// Only entries with this verdict
    #[arg(long, ignore_case = true)]
    verdict: Option<LoggedVerdict>,
    /// Only decisions of this layer
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(["static", "exec", "file"])
        .try_map(|name| serde_json::from_value::<DecidedAt>(name.to_lowercase().into())))]
    layer: Option<DecidedAt>,
    /// Only entries whose rule id contains this text
    #[arg(long, value_name = "TEXT")]
    rule: Option<String>,
    /// Only this program, by name or path
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Only the last N of the entries that match
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<usize>,
    /// Go on printing entries as they are written
    #[arg(short, long)]
    follow: bool,
    /// How entries are printed [default: text]
    #[arg(long, ignore_case = true)]
    format: Option<LogFormat>,
    /// Print totals by rule, program and task; with --replay, as POLICY would have them
    #[arg(long, conflicts_with = "follow")]
    summary: bool,
    /// Print the entries that POLICY would decide differently [default: the policy in force]
    #[arg(long, value_name = "POLICY")]
    replay: Option<Option<PathBuf>>,
    #[command(flatten)]
    query: LogQuery,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    /// For people
    Text,
    /// As they are stored, like --json
    Json,
    /// As events of the Open Cybersecurity Schema Framework, one a line
    Ocsf,
}

impl LogArgs {
    fn admits(&self, entry: &AuditEntry) -> bool {
        let is_program = |name: &str| {
            let path = entry.program.as_deref().unwrap_or_default();
            [entry.name(), path, base_name(path)].contains(&name)
        };
        let is_rule = |part: &str| entry.rule.as_ref().is_some_and(|rule| rule.contains(part));
        self.query.admits(entry)
            && self.verdict.is_none_or(|verdict| verdict == entry.verdict)
            && self.layer.is_none_or(|layer| Some(layer) == entry.layer)
            && self.rule.as_deref().is_none_or(is_rule)
            && self.program.as_deref().is_none_or(is_program)
    }
}

pub fn main(mut args: LogArgs) -> Result<u8> {
    args.query.options.json |= args.format == Some(LogFormat::Json);
    let (options, is_ocsf) = (
        &args.query.options.clone(),
        args.format == Some(LogFormat::Ocsf),
    );
    ensure!(
        !is_ocsf || !args.summary && args.replay.is_none(),
        "--format ocsf prints entries, so it does not go with --summary or --replay"
    );
    let mut setup = Setup::load(options)?;
    let mut reader = args.query.open(&setup, args.follow)?;
    if let Some(policy @ Some(_)) = args.replay.clone() {
        setup = Setup::load(&CommonOptions {
            policy,
            ..options.clone()
        })?;
    }
    let mut out = Printer::new();
    if args.replay.is_some() {
        replay(&args, &setup, &mut reader, &mut out)?;
    } else if args.summary {
        let mut summary = Summary::new(false);
        for_each(&args, &mut reader, &mut out, |entry, _| {
            summary.add(entry);
            Ok(())
        })?;
        if options.json {
            out.json(&summary)?;
        } else {
            out.text(&summary.describe())?;
        }
    } else {
        for_each(&args, &mut reader, &mut out, |entry, out| {
            if is_ocsf {
                out.json(&ocsf::event(entry))
            } else if options.json {
                out.json(entry)
            } else {
                out.text(&describe(entry))
            }
        })?;
    }
    out.flush()?;
    reader.report_skipped();
    Ok(0)
}

/// Gives `show` the entries that were asked for.
fn for_each(
    args: &LogArgs,
    reader: &mut AuditReader,
    out: &mut Printer,
    mut show: impl FnMut(&AuditEntry, &mut Printer) -> Result<()>,
) -> Result<()> {
    if let Some(last) = args.last {
        let mut tail = VecDeque::new();
        while let Some(entry) = reader.next_entry()? {
            tail.extend(Some(entry).filter(|entry| args.admits(entry)));
            tail.drain(..tail.len().saturating_sub(last));
        }
        tail.iter().try_for_each(|entry| show(entry, out))?;
    }
    while !out.is_closed() {
        match reader.next_entry()? {
            Some(entry) if args.admits(&entry) => show(&entry, out)?,
            Some(_) => {}
            None if args.follow && !reader.is_pipe() && pause() => reader.refresh()?,
            None => break,
        }
        if args.follow {
            out.flush()?;
        }
    }
    Ok(())
}

/// Waits a moment, and returns whether stdout still has a reader.
fn pause() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
    poll(&mut watched, FOLLOW_INTERVAL) != Ok(1)
}

fn replay(
    args: &LogArgs,
    setup: &Setup,
    reader: &mut AuditReader,
    out: &mut Printer,
) -> Result<()> {
    let (as_json, mut totals) = (args.query.options.json, ReplayTotals::new());
    let mut cut = 0;
    // The last entry's workspace, and the policy with its project files if it is on this host.
    let mut there = (String::new(), None);
    for_each(args, reader, out, |entry, out| {
        if !entry.verdict.is_decision() {
            return Ok(());
        }
        cut += u64::from(entry.truncated);
        if entry.workspace != there.0 {
            let folder = Some(Path::new(&entry.workspace)).filter(|folder| folder.is_dir());
            let policy =
                folder.and_then(|folder| policy_files::in_workspace(&setup.policy, folder).ok());
            there = (entry.workspace.clone(), policy);
        }
        let now = entry.replayed(there.1.as_ref().unwrap_or(&setup.policy), setup);
        totals.add(entry.verdict, now.verdict);
        if args.summary {
            totals.summary.add(&now);
            Ok(())
        } else if now.verdict == entry.verdict {
            Ok(())
        } else if as_json {
            out.json(&json!({"verdict": now.verdict, "rule": now.rule, "message": now.message, "entry": entry}))
        } else {
            out.text(&format!("now {}", describe(&now)))
        }
    })?;
    match (args.summary, as_json) {
        (true, true) => out.json(&totals)?,
        (true, false) => out.text(&(totals.describe() + &totals.summary.describe()))?,
        (false, true) => {}
        (false, false) => out.text(&totals.describe())?,
    }
    if cut > 0 {
        warn(&format!("{cut} truncated entries were judged as logged"));
    }
    Ok(())
}

fn describe(entry: &AuditEntry) -> String {
    let verdict = format!("{:<5}", entry.verdict.name());
    let command = entry.invocation();
    let shown = clip(&command, SHOWN_BYTES);
    let task = quote(clip(entry.task.as_deref().unwrap_or("-"), SHOWN_BYTES));
    let mut line = format!("{verdict}  {}  {task}  {shown}", clock(entry.time));
    line.extend((shown.len() < command.len() || entry.truncated).then_some("..."));
    line.extend(
        entry
            .rule
            .iter()
            .chain(&entry.id)
            .map(|tag| format!("  [{tag}]")),
    );
    line.extend(entry.by.iter().map(|by| format!("  [by {by}]")));
    line.extend(entry.unverified.then_some("  [unverified]"));
    line.extend(entry.task_ended.then_some("  [task ended]"));
    printable(&line) + "\n"
}
