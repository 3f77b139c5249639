//! The faults of a policy on this machine.

use std::fmt;
use std::path::Path;

use execgate_gate::proc::files::is_executable;
use execgate_policy::{Finding, Policy, Source, printable};
use serde::Serialize;

#[derive(Serialize)]
pub struct PolicyFault {
    /// `error` or `warning`.
    severity: &'static str,
    rule: String,
    file: String,
    line: usize,
    message: String,
}

const ERROR: &str = "error";
const WARNING: &str = "warning";

impl PolicyFault {
    pub fn is_error(&self) -> bool {
        self.severity == ERROR
    }
}

impl From<Finding> for PolicyFault {
    fn from(finding: Finding) -> Self {
        Self {
            severity: if finding.is_error { ERROR } else { WARNING },
            rule: finding.rule,
            file: finding.location.file,
            line: finding.location.line,
            message: finding.message,
        }
    }
}

impl fmt::Display for PolicyFault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = format!("{}:{}", self.file, self.line);
        f.write_str(&printable(&format!(
            "{place}: {}: {}",
            self.severity, self.message
        )))
    }
}

/// What `doctor` says of a policy: its faults, and the default packs that it lacks. To leave a pack
/// out is no fault, so `lint` is silent on that.
pub fn of(policy: &Policy) -> Vec<PolicyFault> {
    let mut found = faults(policy);
    if let (lacking @ [_, ..], [own, ..]) = (policy.lacking_packs(), policy.sources()) {
        let message = format!(
            "the policy lacks these default packs: {}; add them to `packs`, or leave that key out \
             of a `version = 1` file to have them all",
            lacking.join(", ")
        );
        found.push(PolicyFault {
            severity: WARNING,
            rule: "packs".to_owned(),
            file: own.name.clone(),
            line: line_of(own, "shell.packs"),
            message,
        });
    }
    found
}

/// The policy's own findings, and one for each command of its that cannot be started here.
pub fn faults(policy: &Policy) -> Vec<PolicyFault> {
    let settings = policy.settings();
    let commands = [
        ("alerts.on_refusal", &settings.alerts.on_refusal),
        ("alerts.on_task_end", &settings.alerts.on_task_end),
        ("jobs.on_finish", &settings.jobs.on_finish),
        ("approvals.command", &settings.approvals.command),
    ];
    let unusable = commands.into_iter().filter_map(|(key, command)| {
        let program = command.first()?;
        let message = format!("{key} cannot start {program:?}: {}", fault(program)?);
        let (file, line) = locate(policy, key, program);
        Some(PolicyFault {
            severity: WARNING,
            rule: key.to_owned(),
            file,
            line,
            message,
        })
    });
    policy
        .lint()
        .into_iter()
        .map(PolicyFault::from)
        .chain(unusable)
        .collect()
}

fn fault(program: &str) -> Option<&'static str> {
    let file = Path::new(program);
    let is_bare = !program.contains('/');
    if file.is_absolute() && is_executable(file)
        || is_bare && super::paths::on_path(program).is_some()
    {
        None
    } else if file.is_absolute() && file.exists() {
        Some("it is not an executable file")
    } else if program.contains([' ', '~', '$']) {
        Some("no shell reads it, so give a full path, and each argument as a string of its own")
    } else if is_bare {
        Some("it is not on PATH")
    } else if file.is_absolute() {
        Some("it does not exist")
    } else {
        Some("a relative path depends on where the agent is, so give a full one")
    }
}

/// The line that sets `key`, in the last file that names `program`.
fn locate(policy: &Policy, key: &str, program: &str) -> (String, usize) {
    let sources = policy.sources();
    let naming = sources.iter().rfind(|source| source.text.contains(program));
    let source = naming.unwrap_or(&sources[0]);
    (source.name.clone(), line_of(source, key))
}

/// The line that sets `key`, or else the first.
fn line_of(source: &Source, key: &str) -> usize {
    let (table, name) = key.split_once('.').unwrap_or_default();
    let document = toml::de::DeTable::parse(&source.text).ok();
    let start = document.and_then(|document| {
        let table = document.get_ref().get(table)?.get_ref();
        Some(table.get(name)?.span().start)
    });
    let before = &source.text[..start.unwrap_or(0)];
    before.matches('\n').count() + 1
}

/// The entries of `[files] hide`, if there are any.
pub fn hidden(policy: &Policy) -> Option<String> {
    let rules = policy.hides_files().then(|| policy.rules())?;
    let entries = Vec::from_iter(rules.iter().filter_map(|it| it.id.strip_prefix("hide:")));
    Some(format!("no program may read {}", entries.join(", ")))
}
