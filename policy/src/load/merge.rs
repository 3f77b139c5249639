//! Checks each file's settings and merges them toward the stricter.

use std::ops::Range;
use std::time::Duration;

use super::error::{Lines, LoadError};
use super::file::{FileRole, GateTable, PolicyFile, UndoTable};
use crate::model::spelling::unknown;
use crate::model::{ApprovalSettings, Backend, Settings, UndoSettings};
use crate::rules::places::NamedPlace;

const CAPABILITIES: &str = include_str!("../../data/capabilities.txt");
/// Ten years: far from what a clock cannot add.
const LONGEST_WAIT: Duration = Duration::from_hours(24 * 3650);

pub(crate) fn settings(files: &[(PolicyFile, Lines)]) -> Result<Settings, LoadError> {
    let mut merged = Settings {
        use_shell: true,
        undo: undo(files)?,
        approvals: approvals(files)?,
        secrets: super::secrets::merged(files)?,
        ..Settings::default()
    };
    // Each of these loosens the gate, so the system's file, which is the last, has to ask for it.
    let is_granted = |key: fn(&GateTable) -> Option<bool>| {
        let mut written = files.iter().rev().map(|(file, _)| key(&file.gate));
        written.next() == Some(Some(true)) && written.all(|value| value != Some(false))
    };
    merged.gate.keep_setuid = is_granted(|gate| gate.keep_setuid);
    merged.gate.keep_ptrace_capability = is_granted(|gate| gate.keep_ptrace_capability);
    merged.gate.keep_oom_score = is_granted(|gate| gate.keep_oom_score);
    for (file, lines) in files {
        shell(&mut merged, file, lines)?;
        tables(&mut merged, file, lines)?;
    }

    let jobs = || {
        files
            .iter()
            .filter_map(|(file, _)| Some(file.jobs.as_ref()?.get_ref()))
    };
    let audits = || {
        files
            .iter()
            .filter_map(|(file, _)| Some(file.audit.as_ref()?.get_ref()))
    };
    let Settings {
        jobs: job, audit, ..
    } = &mut merged;
    job.max_output_bytes = jobs()
        .filter_map(|j| j.max_output_bytes)
        .min()
        .unwrap_or(job.max_output_bytes);
    job.max_log_bytes = jobs()
        .filter_map(|j| j.max_log_bytes)
        .min()
        .unwrap_or(job.max_log_bytes);
    job.reply_bytes = jobs()
        .filter_map(|j| j.reply_bytes)
        .min()
        .unwrap_or(job.reply_bytes);
    audit.max_bytes = audits()
        .filter_map(|a| a.max_bytes)
        .max()
        .unwrap_or(audit.max_bytes);
    audit.keep = audits().filter_map(|a| a.keep).max().unwrap_or(audit.keep);
    Ok(merged)
}

fn shell(merged: &mut Settings, file: &PolicyFile, lines: &Lines) -> Result<(), LoadError> {
    let shell = &file.shell;
    merged.use_shell &= shell.use_shell.unwrap_or(true);
    let limits = [merged.max_retries, shell.max_retries.unwrap_or(0)];
    merged.max_retries = limits
        .into_iter()
        .filter(|&limit| limit > 0)
        .min()
        .unwrap_or(0);
    if let Some(seconds) = &shell.background_threshold_seconds {
        let threshold = Duration::try_from_secs_f64(*seconds.get_ref()).map_err(|_| {
            lines.error(seconds.span(), "`background_threshold_seconds` is out of range; write a number of seconds such as 300")
        })?;
        merged.background_threshold = Some(threshold);
    }
    for (key, value) in &shell.env {
        let name = key.get_ref();
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            let message = format!(
                "`{name}` cannot be put in an environment; use a name with no `=`, and no NUL"
            );
            return Err(lines.error(key.span(), message));
        }
        merged.env.insert(name.clone(), value.clone());
    }
    Ok(())
}

fn tables(merged: &mut Settings, file: &PolicyFile, lines: &Lines) -> Result<(), LoadError> {
    let command = |into: &mut Vec<String>, argv: &[String], key: &str, span: Range<usize>| {
        set_command(into, argv, key).map_err(|fault| lines.error(span, fault))
    };
    let positive = |value: Option<u64>, key: &str, span: Range<usize>| match value {
        Some(0) => Err(lines.error(
            span,
            format!("`{key}` is 0; write a number of bytes, or remove the key"),
        )),
        _ => Ok(()),
    };

    merged.gate.refuse_unverified |= file.gate.refuse_unverified;
    if file.gate.backend != Backend::Auto {
        merged.gate.backend = file.gate.backend;
    }
    if let Some(table) = &file.confine {
        let known: Vec<&str> = CAPABILITIES.split_whitespace().collect();
        let mut confine = table.get_ref().clone();
        for name in &mut confine.keep_caps {
            let lower = name.to_lowercase();
            let plain = lower.trim_start_matches("cap_");
            if !known.contains(&plain) {
                return Err(lines.error(table.span(), unknown("capability", plain, &known)));
            }
            *name = format!("CAP_{}", plain.to_uppercase());
        }
        merged.confine.push(confine);
    }
    if let Some(table) = &file.jobs {
        let jobs = table.get_ref();
        positive(jobs.max_output_bytes, "max_output_bytes", table.span())?;
        positive(jobs.max_log_bytes, "max_log_bytes", table.span())?;
        positive(jobs.reply_bytes, "reply_bytes", table.span())?;
        command(
            &mut merged.jobs.on_finish,
            &jobs.on_finish,
            "on_finish",
            table.span(),
        )?;
    }
    if let Some(table) = &file.alerts {
        let alerts = table.get_ref();
        command(
            &mut merged.alerts.on_refusal,
            &alerts.on_refusal,
            "on_refusal",
            table.span(),
        )?;
        command(
            &mut merged.alerts.on_task_end,
            &alerts.on_task_end,
            "on_task_end",
            table.span(),
        )?;
    }
    if let Some(table) = &file.audit {
        let audit = table.get_ref();
        positive(audit.max_bytes, "max_bytes", table.span())?;
        merged.audit.allowed |= audit.allowed;
        merged.audit.file = audit.file.clone().or(merged.audit.file.take());
    }
    Ok(())
}

fn set_command(into: &mut Vec<String>, argv: &[String], key: &str) -> Result<(), String> {
    if argv.first().is_some_and(String::is_empty) || argv.iter().any(|word| word.contains('\0')) {
        return Err(format!(
            "`{key}` names no program; write [\"program\", \"argument\"]"
        ));
    }
    if !argv.is_empty() {
        *into = argv.to_vec();
    }
    Ok(())
}

/// Of the files that write a key, the one that keeps the most decides.
fn undo(files: &[(PolicyFile, Lines)]) -> Result<UndoSettings, LoadError> {
    let mut skip: Option<Vec<String>> = None;
    for (file, lines) in files {
        let Some(entries) = &file.undo.skip else {
            continue;
        };
        let mut written = Vec::new();
        for entry in entries {
            let glob = entry.get_ref().trim();
            NamedPlace::parse_files(glob).map_err(|fault| lines.error(entry.span(), fault))?;
            written.push(glob.to_owned());
        }
        written.retain(|glob| skip.as_ref().is_none_or(|earlier| earlier.contains(glob)));
        skip = Some(written);
    }
    let tables = || files.iter().map(|(file, _)| &file.undo);
    let of_project = |is_project: bool| {
        let chosen = files
            .iter()
            .filter(move |(file, _)| (file.role == FileRole::Project) == is_project);
        chosen.map(|(file, _)| &file.undo)
    };
    // A project's file can raise a limit, but a limit that it alone wrote would keep less.
    let limit = |key: fn(&UndoTable) -> Option<u64>| {
        let users = of_project(false).filter_map(key).max()?;
        Some(of_project(true).filter_map(key).fold(users, u64::max))
    };
    let default = UndoSettings::default();
    Ok(UndoSettings {
        enabled: greatest(tables().map(|undo| undo.enabled), default.enabled),
        max_bytes: limit(|undo| undo.max_bytes),
        max_copy_bytes: limit(|undo| undo.max_copy_bytes),
        least_copy_budget: of_project(true)
            .filter_map(|undo| undo.max_bytes)
            .fold(default.least_copy_budget, u64::max),
        keep_days: greatest(tables().map(|undo| undo.keep_days), default.keep_days),
        unkept: greatest(tables().map(|undo| undo.unkept), default.unkept),
        skip: skip.unwrap_or_default(),
    })
}

fn greatest<T: Ord>(written: impl Iterator<Item = Option<T>>, default: T) -> T {
    written.flatten().max().unwrap_or(default)
}

fn approvals(files: &[(PolicyFile, Lines)]) -> Result<ApprovalSettings, LoadError> {
    let mut merged = ApprovalSettings::default();
    let mut timeouts = Vec::new();
    for (PolicyFile { approvals, .. }, lines) in files {
        if let Some(argv) = &approvals.command {
            set_command(&mut merged.command, argv.get_ref(), "command")
                .map_err(|fault| lines.error(argv.span(), fault))?;
        }
        if let Some(seconds) = &approvals.timeout_seconds {
            let timeout = Duration::try_from_secs_f64(*seconds.get_ref()).ok();
            timeouts.push(timeout.filter(|time| !time.is_zero() && *time <= LONGEST_WAIT).ok_or_else(|| {
                let message = "`timeout_seconds` is out of range; write a number of seconds such as 120";
                lines.error(seconds.span(), message)
            })?);
        }
    }
    merged.timeout = timeouts.into_iter().min().unwrap_or(merged.timeout);
    Ok(merged)
}
