//! A policy file as it is written, in either of its two formats.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use execgate_rule_keys::{AllowKeys, OneOrMore, RuleKeys, Severity};
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::error::{Lines, LoadError};
use super::tightening;
use crate::model::spelling::nearest;
use crate::model::{AlertSettings, Backend, Confine, Unattended, Unkept};

const VERSION: i64 = 1;
pub(crate) const DEFAULT_RETRIES: u32 = 3;
/// The text of the policy that applies when there is no file.
pub(crate) const BUILTIN: &str = include_str!("../../data/builtin.toml");
const OWN_TABLES: &[&str] = &[
    "rule", "allow", "gate", "confine", "jobs", "alerts", "audit", "include", "except",
];
/// Tables that are execgate's only if they hold one of these keys. Kesoku files may use the names.
const SHARED_TABLES: [(&str, &[&str]); 4] = [
    ("secrets", &["mask", "files", "variables", "not_secret"]),
    ("files", &["protect", "hide"]),
    ("approvals", &["command", "timeout_seconds", "unattended"]),
    (
        "undo",
        &[
            "enabled",
            "max_bytes",
            "max_copy_bytes",
            "keep_days",
            "skip",
            "unkept",
        ],
    ),
];
const OWN_KEYS: &[&str] = &[
    "blocked_commands",
    "blocklist_globs",
    "allowed_commands",
    "match",
    "max_retries",
    "packs",
    "disabled_rules",
    "refuse_deferred",
];
const KESOKU_KEYS: &[&str] = &[
    "enabled",
    "use_shell",
    "mode",
    "allowlist_patterns",
    "blocklist_patterns",
    "background_threshold_seconds",
    "env",
    "forbidden_patterns",
];
const KESOKU_ALLOWLIST: &str = r"^(echo|ls|pwd|cat|git|uv|grep|find|python|sed|awk)(\s|$)";
const KESOKU_BLOCKLIST: &str = r"(\b|^)(rm|sudo|shutdown|reboot|mkfs|dd|chmod|chown)(\b|\s|$)";

pub(crate) type ListEntries = Vec<Spanned<String>>;

/// What a file is to the others of its policy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum FileRole {
    /// The user's. Only this has the default packs, so that its exceptions reach them.
    #[default]
    Own,
    /// The system's, which has `core` if it names no packs.
    System,
    Included,
    Project,
}

impl FileRole {
    /// Whether it stands by itself. Only such a file has defaults, or can be Kesoku's.
    pub fn is_main(self) -> bool {
        match self {
            Self::Own | Self::System => true,
            Self::Included | Self::Project => false,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PolicyFile {
    #[serde(skip)]
    pub role: FileRole,
    pub version: Option<i64>,
    pub include: ListEntries,
    pub shell: ShellTable,
    pub rule: Vec<Spanned<RuleKeys>>,
    pub except: Vec<Spanned<RuleKeys>>,
    /// The `rule` of each of those.
    #[serde(skip)]
    pub excepted: Vec<OneOrMore>,
    pub allow: Vec<Spanned<AllowKeys>>,
    pub actions: BTreeMap<Spanned<String>, Severity>,
    pub gate: GateTable,
    pub confine: Option<Spanned<Confine>>,
    pub jobs: Option<Spanned<JobsTable>>,
    pub alerts: Option<Spanned<AlertSettings>>,
    pub audit: Option<Spanned<AuditTable>>,
    pub undo: UndoTable,
    pub files: FilesTable,
    pub approvals: ApprovalsTable,
    pub secrets: super::secrets::SecretsTable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GateTable {
    pub backend: Backend,
    pub refuse_unverified: bool,
    pub keep_setuid: Option<bool>,
    pub keep_ptrace_capability: Option<bool>,
    pub keep_oom_score: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct JobsTable {
    pub on_finish: Vec<String>,
    pub max_output_bytes: Option<u64>,
    pub max_log_bytes: Option<u64>,
    pub reply_bytes: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuditTable {
    pub file: Option<PathBuf>,
    pub allowed: bool,
    pub max_bytes: Option<u64>,
    pub keep: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UndoTable {
    pub enabled: Option<bool>,
    pub max_bytes: Option<u64>,
    pub max_copy_bytes: Option<u64>,
    pub keep_days: Option<u64>,
    pub skip: Option<ListEntries>,
    pub unkept: Option<Unkept>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FilesTable {
    pub protect: ListEntries,
    pub hide: ListEntries,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ApprovalsTable {
    pub command: Option<Spanned<Vec<String>>>,
    pub timeout_seconds: Option<Spanned<f64>>,
    pub unattended: Option<Unattended>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ShellTable {
    pub enabled: Option<Spanned<bool>>,
    pub use_shell: Option<bool>,
    pub mode: Option<Spanned<Mode>>,
    pub allowlist_patterns: Option<ListEntries>,
    pub blocklist_patterns: Option<ListEntries>,
    pub background_threshold_seconds: Option<Spanned<f64>>,
    pub env: BTreeMap<Spanned<String>, String>,
    pub forbidden_patterns: BTreeMap<Spanned<String>, String>,
    pub blocked_commands: ListEntries,
    pub blocklist_globs: ListEntries,
    pub allowed_commands: ListEntries,
    #[serde(rename = "match")]
    pub scope: MatchScope,
    pub max_retries: Option<u32>,
    pub packs: Option<ListEntries>,
    pub disabled_rules: ListEntries,
    pub refuse_deferred: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Blocklist,
    Allowlist,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MatchScope {
    #[default]
    Invocation,
    Text,
}

impl PolicyFile {
    /// Reads either format, filling in what differs between their defaults.
    pub fn read(text: &str, lines: &Lines, role: FileRole) -> Result<Self, LoadError> {
        // Most starts have no file, and need not load the TOML reader.
        let mut file = match text {
            BUILTIN => Self {
                version: Some(VERSION),
                ..Self::default()
            },
            _ => Self::parse(text, lines, role)?,
        };
        file.role = role;
        if role.is_main() {
            file.fill_in_defaults();
        }
        Ok(file)
    }

    pub fn has_default_packs(&self) -> bool {
        self.role == FileRole::Own && self.version.is_some() && self.shell.packs.is_none()
    }

    fn parse(text: &str, lines: &Lines, role: FileRole) -> Result<Self, LoadError> {
        let mut table = DeTable::parse(text).map_err(|error| lines.toml_error(&error, text))?;
        match table.get_ref().get("version") {
            Some(version) => check_version(version, lines)?,
            None if role.is_main() && table.get_ref().is_empty() => {
                let message = format!(
                    "the file is empty: it has no key and no table; write `version = {VERSION}` to have the default packs"
                );
                return Err(lines.error(0..0, message));
            }
            None if role.is_main() => keep_kesoku_keys(table.get_mut(), lines)?,
            None => {}
        }
        check_action_keys(table.get_ref(), lines)?;
        let fault = |error| lines.toml_error(&error, text);
        let excepted = take_excepted(table.get_mut()).map_err(fault)?;
        let of_project = (role == FileRole::Project).then(|| table.get_ref().clone());
        let file = Self::deserialize(toml::de::Deserializer::from(table)).map_err(fault)?;
        of_project.map_or(Ok(()), |top| tightening::check_keys(&top, lines))?;
        Ok(Self { excepted, ..file })
    }

    fn fill_in_defaults(&mut self) {
        let only = |entry: &str| vec![Spanned::new(0..0, entry.to_owned())];
        let shell = &mut self.shell;
        if self.version.is_some() {
            if self.role == FileRole::System {
                shell.packs.get_or_insert_with(|| only("core"));
            }
            shell.max_retries.get_or_insert(DEFAULT_RETRIES);
        } else if shell.allowlist_mode().is_some() {
            shell
                .allowlist_patterns
                .get_or_insert_with(|| only(KESOKU_ALLOWLIST));
        } else {
            shell
                .blocklist_patterns
                .get_or_insert_with(|| only(KESOKU_BLOCKLIST));
        }
    }
}

impl ShellTable {
    /// The `mode` key, if it asks for the allowlist.
    pub fn allowlist_mode(&self) -> Option<&Spanned<Mode>> {
        self.mode
            .as_ref()
            .filter(|mode| *mode.get_ref() == Mode::Allowlist)
    }
}

/// Takes `rule` out of each `[[except]]`, which leaves a table of conditions.
fn take_excepted(top: &mut DeTable) -> Result<Vec<OneOrMore>, toml::de::Error> {
    let Some(DeValue::Array(tables)) = top.get_mut("except").map(Spanned::get_mut) else {
        return Ok(Vec::new());
    };
    let take = |table: &mut Spanned<DeValue>| {
        let rule = match table.get_mut() {
            DeValue::Table(keys) => keys.remove("rule"),
            _ => None,
        };
        let names = rule.map(|value| OneOrMore::deserialize(ValueDeserializer::from(value)));
        names.unwrap_or_else(|| Ok(OneOrMore::default()))
    };
    tables.iter_mut().map(take).collect()
}

fn check_version(version: &Spanned<DeValue>, lines: &Lines) -> Result<(), LoadError> {
    let number = version.get_ref().as_integer();
    let message = match number.and_then(|number| number.as_str().parse::<i64>().ok()) {
        Some(VERSION) => return Ok(()),
        Some(newer) if newer > VERSION => format!(
            "this policy is version {newer} and this execgate reads version {VERSION}; upgrade execgate"
        ),
        _ => format!("unknown version; write `version = {VERSION}`, with no quotes"),
    };
    Err(lines.error(version.span(), message))
}

/// TOML reads `cloud.aws = "ask"` as a table inside a table.
fn check_action_keys(top: &DeTable, lines: &Lines) -> Result<(), LoadError> {
    let actions = top
        .get("actions")
        .and_then(|table| table.get_ref().as_table());
    match actions
        .into_iter()
        .flatten()
        .find(|(_, value)| value.get_ref().is_table())
    {
        Some((key, _)) => Err(lines.error(
            key.span(),
            "an id with a dot needs quotes, as in \"cloud.aws\" = \"ask\"",
        )),
        None => Ok(()),
    }
}

/// Whether a table is meant as execgate's `[actions]`. Kesoku files may use the name for themselves.
fn sets_actions(table: &Spanned<DeValue>) -> bool {
    let mut values = table
        .get_ref()
        .as_table()
        .into_iter()
        .flat_map(DeTable::values);
    values.any(|value| matches!(value.get_ref().as_str(), Some("deny" | "ask" | "warn")))
}

/// Drops what only Kesoku reads. A key that was meant for execgate is never dropped in silence.
fn keep_kesoku_keys(top: &mut DeTable, lines: &Lines) -> Result<(), LoadError> {
    let needs_version = |key: &Spanned<_>, name: &str| {
        let message =
            format!("`{name}` is execgate's own; add `version = {VERSION}` as the first line");
        Err(lines.error(key.span(), message))
    };
    for key in top.keys() {
        let name: &str = key.get_ref();
        let lower = name.to_lowercase();
        if OWN_TABLES.contains(&lower.as_str()) || OWN_KEYS.contains(&name) {
            return needs_version(key, name);
        }
        if lower == "actions" && top.get(name).is_some_and(sets_actions) {
            return needs_version(key, name);
        }
        let has = |key: &&str| {
            top.get(name)
                .and_then(|table| table.get_ref().get(*key))
                .is_some()
        };
        if SHARED_TABLES
            .iter()
            .any(|(table, keys)| *table == lower && keys.iter().any(has))
        {
            return needs_version(key, name);
        }
        if KESOKU_KEYS.contains(&name) && name != "env" {
            return Err(lines.error(
                key.span(),
                format!("`{name}` belongs under `[shell]`; move it there"),
            ));
        }
        if let Some(meant) = nearest(name, &["shell", "version"]).filter(|meant| *meant != name) {
            return Err(lines.error(
                key.span(),
                format!("unknown key `{name}`; did you mean `{meant}`?"),
            ));
        }
    }
    *top = std::mem::take(top)
        .into_iter()
        .filter(|(key, _)| key.get_ref() == "shell")
        .collect();

    let Some(DeValue::Table(shell)) = top.get_mut("shell").map(Spanned::get_mut) else {
        return Ok(());
    };
    for key in shell.keys() {
        let name: &str = key.get_ref();
        if OWN_KEYS.contains(&name) || OWN_TABLES.contains(&name) || name == "version" {
            return needs_version(key, name);
        }
    }
    // A slip for a known key stays, so that reading it fails with the repair.
    let known = [KESOKU_KEYS, OWN_KEYS].concat();
    *shell = std::mem::take(shell)
        .into_iter()
        .filter(|(key, _)| nearest(key.get_ref(), &known).is_some())
        .collect();
    Ok(())
}
