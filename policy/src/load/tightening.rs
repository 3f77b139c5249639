//! What a project's own file may say. Anyone who can commit can write it, so it can only tighten.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Lines, LoadError};
use super::file::DEFAULT_RETRIES;
use crate::model::{ApprovalSettings, UndoSettings};

/// A project's `max_copy_bytes` only ever raises the user's. A small one is meant to lower it.
const LEAST_COPY_LIMIT: u64 = 256 << 20;
const TABLES: [&str; 10] = [
    "shell",
    "gate",
    "confine",
    "jobs",
    "alerts",
    "audit",
    "undo",
    "files",
    "approvals",
    "secrets",
];

/// Refuses each key that is not known to tighten, so that a key added later starts out refused.
pub(super) fn check_keys(top: &DeTable, lines: &Lines) -> Result<(), LoadError> {
    let shell = top.get("shell").map(Spanned::get_ref);
    let mode = shell.and_then(|shell| shell.get("mode")?.get_ref().as_str());
    let check = |path: &str, span, value: &Spanned<DeValue>| {
        let Some(repair) = repair(path, value.get_ref(), mode == Some("allowlist")) else {
            return Ok(());
        };
        let name = (path.split_once('.'))
            .map_or(path.to_owned(), |(table, key)| format!("[{table}] {key}"));
        let message = format!("a project's file can only tighten, and `{name}` does not; {repair}");
        Err(lines.error(span, message))
    };
    for (name, value) in top {
        match value.get_ref().as_table() {
            Some(table) if TABLES.contains(&name.get_ref().as_ref()) => {
                for (key, value) in table {
                    check(&format!("{name}.{key}"), key.span(), value)?;
                }
            }
            Some(_) | None => check(name.get_ref(), name.span(), value)?,
        }
    }
    Ok(())
}

/// What to do about a key, unless it tightens.
fn repair(path: &str, value: &DeValue, has_allowlist: bool) -> Option<String> {
    const MOVE: &str = "move it to your own policy";
    let unless = |holds: bool, repair: &str| (!holds).then(|| repair.to_owned());
    let number =
        (value.as_integer()).and_then(|it| u64::from_str_radix(it.as_str(), it.radix()).ok());
    let at_least = |least| unless(number >= Some(least), &format!("write {least} or more"));
    let at_most = |most| {
        let holds = number.is_some_and(|number| (1..=most).contains(&number));
        unless(holds, &format!("write a number from 1 to {most}"))
    };
    let undo = UndoSettings::default();
    match path {
        // These reach only the file's own rules.
        "version" | "rule" | "except" | "actions" | "shell.disabled_rules" | "shell.match" => None,
        "shell.blocked_commands"
        | "shell.blocklist_globs"
        | "shell.blocklist_patterns"
        | "shell.forbidden_patterns"
        | "files.protect"
        | "files.hide"
        | "secrets.files"
        | "secrets.variables" => None,
        "allow" | "shell.allowed_commands" | "shell.allowlist_patterns" => unless(
            has_allowlist,
            "it cannot add to another file's list, so give this file mode = \"allowlist\" or remove it",
        ),
        "shell.packs" => unless(
            value.as_array().is_none_or(|packs| !packs.is_empty()),
            "it adds packs and switches none off, so remove it",
        ),
        "shell.mode" => unless(has_allowlist, MOVE),
        // Not `use_shell = false`: the check would then read as words what a harness gives a shell.
        "shell.enabled"
        | "gate.keep_setuid"
        | "gate.keep_ptrace_capability"
        | "gate.keep_oom_score" => unless(value.as_bool() == Some(false), MOVE),
        "shell.refuse_deferred"
        | "gate.refuse_unverified"
        | "confine.limit_writes"
        | "audit.allowed"
        | "secrets.mask"
        | "undo.enabled" => unless(value.as_bool() == Some(true), MOVE),
        "undo.unkept" | "approvals.unattended" => unless(value.as_str() == Some("refuse"), MOVE),
        "shell.max_retries" => at_most(DEFAULT_RETRIES.into()),
        "approvals.timeout_seconds" => at_most(ApprovalSettings::default().timeout.as_secs()),
        "undo.max_bytes" => at_least(undo.least_copy_budget),
        "undo.max_copy_bytes" => at_least(LEAST_COPY_LIMIT),
        "undo.keep_days" => at_least(undo.keep_days),
        _ => Some(MOVE.to_owned()),
    }
}
