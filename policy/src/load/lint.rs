//! Finds faults in a policy that loads.

use std::fmt;
use std::path::{Path, PathBuf};

use execgate_rule_keys::Severity;
use serde::Deserialize;

use super::error::Lines;
use super::file::{FileRole, PolicyFile};
use super::source::Source;
use crate::engine::judge::Judge;
use crate::engine::walker::walk::Walker;
use crate::model::matched_rule::ids;
use crate::model::spelling::nearest;
use crate::model::text::printable;
use crate::model::{Context, Decision, FileChange, Location, MemoryHost, Process, data};
use crate::rules::callee::Callee;
use crate::rules::conditions::Conditions;
use crate::rules::layer::Layer;
use crate::rules::reason::Reason;
use crate::rules::rule::Rule;
use crate::rules::severities::specificity;

/// Where examples are judged.
const HOME: &str = "/home/user";
const WORKSPACE: &str = "/home/user/project";
const OWN_FILES: [&str; 2] = [
    "/home/user/.config/execgate/policy.toml",
    "/home/user/.local/state/execgate",
];

/// Something that [`crate::Policy::lint`] found. It displays as `FILE:LINE: error: MESSAGE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// True for an example that fails, false for a warning.
    pub is_error: bool,
    /// The id of the rule that it is about.
    pub rule: String,
    /// The line at fault.
    pub location: Location,
    /// What is wrong, and what to write instead.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_error { "error" } else { "warning" };
        f.write_str(&printable(&format!(
            "{}: {kind}: {}",
            self.location, self.message
        )))
    }
}

/// A command that ordinary work runs, from `data/ordinary.toml`.
#[derive(Deserialize)]
struct Ordinary {
    command: String,
    by: String,
    parent: Option<String>,
    instead: String,
}

pub(crate) fn findings(
    source: &Source,
    role: FileRole,
    layer: &Layer,
    all: &[Layer],
) -> Vec<Finding> {
    let lines = Lines::of(source);
    let Ok(mut file) = PolicyFile::read(source.body(), &lines, role) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for listed in &layer.rules.all {
        found.extend(failed_examples(listed.rule(), layer));
    }
    for (pattern, reason) in &layer.patterns.entries {
        found.extend(
            pattern
                .fault(layer.searches_text)
                .map(|fault| warning(reason, format!("`{}` {fault}", pattern.written))),
        );
    }

    let shell = &file.shell;
    let written = shell
        .allowlist_patterns
        .iter()
        .flatten()
        .chain(&shell.allowed_commands)
        .map(toml::Spanned::span);
    let first_entry = written
        .chain(file.allow.iter().map(toml::Spanned::span))
        .next();
    let about_allowlist =
        |span, message: &str| warning(&lines.reason(ids::ALLOWLIST, "", &span), message.to_owned());
    match (shell.allowlist_mode(), first_entry) {
        (Some(mode), None) => found.push(about_allowlist(
            mode.span(),
            "the allowlist is empty, so only builtins run; add `allowed_commands`",
        )),
        (None, Some(entry)) if file.version.is_some() || !role.is_main() => {
            found.push(about_allowlist(
                entry,
                "allowlist entries do nothing in blocklist mode; set mode = \"allowlist\"",
            ));
        }
        _ => {}
    }

    if role.is_main() {
        found.extend(missing_core(source, &file, &lines));
    }
    found.extend(overruled_exceptions(layer, all));
    found.extend(partial_trial(&file, layer, all, &lines));
    found.extend(harness_entries(&file, &lines));
    found.extend(idle_actions(&file, layer, &lines));
    found.extend(mistyped_programs(layer));
    found.extend(hides_too_much(layer));

    file.shell.mode = None;
    if let Ok(blocklists) = Layer::new(&mut file, &lines) {
        found.extend(broken_builds(&blocklists));
    }
    found.sort_by_key(|finding| finding.location.line);
    found
}

/// A file that switches the `core` pack off, perhaps without meaning to.
fn missing_core(source: &Source, file: &PolicyFile, lines: &Lines) -> Option<Finding> {
    let packs = file.shell.packs.as_deref()?;
    if packs.iter().any(|pack| pack.get_ref() == "core") {
        return None;
    }
    let key = source.body().find("packs").unwrap_or(0);
    let span = packs.first().map_or(key..key, toml::Spanned::span);
    let message = "`packs` leaves out `core`, which refuses `rm -rf /` and the like; add it, and switch single rules off with `disabled_rules`";
    Some(warning(
        &lines.reason("core", "", &span),
        message.to_owned(),
    ))
}

/// List entries in the form of a harness's permissions, such as `Bash(git push:*)`.
fn harness_entries(file: &PolicyFile, lines: &Lines) -> Vec<Finding> {
    let shell = &file.shell;
    let lists = [
        ("blocklist_globs", &shell.blocklist_globs[..]),
        ("blocked_commands", &shell.blocked_commands),
        ("allowed_commands", &shell.allowed_commands),
        (
            "blocklist_patterns",
            shell.blocklist_patterns.as_deref().unwrap_or_default(),
        ),
        (
            "allowlist_patterns",
            shell.allowlist_patterns.as_deref().unwrap_or_default(),
        ),
    ];
    let entries = lists
        .iter()
        .flat_map(|(key, list)| list.iter().map(move |entry| (key, entry)));
    let findings = entries.filter_map(|(key, entry)| {
        let written = entry.get_ref().trim();
        let (tool, inside) = written.strip_suffix(')')?.split_once('(')?;
        let tools = ["Bash", "Shell", "ShellTool", "run_shell_command"];
        (tools.contains(&tool) || (tool == "bash" && !key.ends_with("patterns"))).then(|| {
            let command = inside.trim_end_matches(":*").trim_end_matches(" *");
            let message = format!("`{written}` is written for a harness's permissions and matches no command; write `{command}`");
            warning(&lines.reason(format!("{key}:{entry}"), "", &entry.span()), message)
        })
    });
    findings.collect()
}

/// Names that end in a full stop, or were typed in full-width letters.
fn mistyped_programs(layer: &Layer) -> Vec<Finding> {
    let rules = layer.rules.all.iter().map(|listed| listed.rule());
    let of_rules = rules.flat_map(|rule| {
        let names = rule.conditions.program.iter();
        names.map(move |name| (name, &rule.reason))
    });
    let findings = of_rules.chain(&layer.blocked).filter_map(|(name, reason)| {
        let fault = if name.contains(|c| ('！'..='～').contains(&c)) {
            "has full-width letters"
        } else if name.len() > 1 && name.ends_with('.') {
            "ends in a full stop"
        } else {
            return None;
        };
        let message = format!("`{name}` {fault}, so it is hardly a program's name; retype it");
        Some(warning(reason, message))
    });
    findings.collect()
}

/// Entries of `hide` that take in files which nearly every command reads.
fn hides_too_much(layer: &Layer) -> Vec<Finding> {
    let context = Context {
        workspace: Path::new(WORKSPACE),
        home: Some(Path::new(HOME)),
        protected: &[],
        host: &MemoryHost::new(WORKSPACE),
    };
    let needed = [
        "/usr/lib/libc.so.6",
        "/etc/passwd",
        "/home/user/project/.git/HEAD",
    ];
    let mut findings = Vec::from_iter(needed.into_iter().flat_map(|file| {
        let reasons = (layer.hidden).forbidding(&FileChange::new(file.as_ref(), false), &context);
        reasons.into_iter().map(move |reason| {
            let name = file.trim_start_matches("/home/user/project/");
            let message = format!("`{}` also hides `{name}`, which ordinary commands need; name only the secret files", reason.id);
            warning(reason, message)
        })
    }));
    findings.dedup_by(|later, first| later.rule == first.rule);
    findings
}

/// The keys of `[actions]` that name nothing in their own file.
fn idle_actions(file: &PolicyFile, layer: &Layer, lines: &Lines) -> Vec<Finding> {
    let known = layer.ids();
    let is_idle = |key: &str| key != "*" && !known.iter().any(|id| specificity(key, id).is_some());
    let idle = file.actions.keys().filter(|key| is_idle(key.get_ref()));
    let findings = idle.map(|key| {
        let repair = nearest(key.get_ref(), &known)
            .map_or("remove it".to_owned(), |id| format!("did you mean `{id}`?"));
        let message = format!("`{key}` names no rule, list entry or pack of this file; {repair}");
        warning(&lines.reason(key.get_ref(), "", &key.span()), message)
    });
    findings.collect()
}

/// Exceptions to a pack's rule that another file has chosen too.
fn overruled_exceptions(layer: &Layer, all: &[Layer]) -> Vec<Finding> {
    let findings = layer.exceptions.iter().filter_map(|exception| {
        let holds_in = |other: &Layer| {
            let rules = other.rules.all.iter().map(|listed| listed.rule());
            let mut packed = rules.filter(|rule| rule.is_builtin).map(|rule| &rule.reason);
            let is_whole = |reason| other.exceptions_to(reason).next().is_none();
            let reason = packed.find(|reason| exception.names(&reason.id) && is_whole(reason))?;
            Some(reason.id.clone())
        };
        let rule = all.iter().find_map(holds_in)?;
        Some(Finding {
            is_error: false,
            message: format!("another file has `{rule}` too, so this exception changes nothing; see `execgate rules {rule}`"),
            location: exception.location.clone(),
            rule,
        })
    });
    findings.collect()
}

/// `"*" = "warn"` in a file whose includes still refuse.
fn partial_trial(
    file: &PolicyFile,
    layer: &Layer,
    all: &[Layer],
    lines: &Lines,
) -> Option<Finding> {
    let (key, severity) = file.actions.iter().find(|(key, _)| key.get_ref() == "*")?;
    let enforces = |other: &Layer| {
        !std::ptr::eq(other, layer)
            && !other.ids().is_empty()
            && other.severities.of("", Severity::Deny) != Severity::Warn
    };
    (*severity == Severity::Warn && !file.include.is_empty() && all.iter().any(enforces)).then(|| {
        let message = "`*` reaches only this file's rules; to try an included file, give it the same line";
        warning(&lines.reason("*", "", &key.span()), message.to_owned())
    })
}

fn warning(reason: &Reason, message: String) -> Finding {
    Finding {
        is_error: false,
        rule: reason.id.clone(),
        location: reason.location.clone(),
        message,
    }
}

/// Checks a command in the place where examples are judged, with only `rule` if one is given.
pub(super) fn try_out(
    command: &str,
    parent: Option<Vec<String>>,
    layer: &Layer,
    rule: Option<&Rule>,
) -> Decision {
    let mut host = MemoryHost::new(WORKSPACE);
    if let Some(argv) = parent {
        host = host.with_parent(Process {
            path: Path::new("/usr/bin").join(&argv[0]),
            argv,
            is_agent: false,
        });
    }
    let protected = OWN_FILES.map(PathBuf::from);
    let context = Context {
        workspace: Path::new(WORKSPACE),
        home: Some(Path::new(HOME)),
        protected: &protected,
        host: &host,
    };
    let mut judge = Judge::of_command(command, std::slice::from_ref(layer), &context);
    judge.only_rule = rule;
    let mut walker = Walker::new(judge);
    let walked = walker.submitted(command);
    walker.finish(walked).decision
}

fn failed_examples(rule: &Rule, layer: &Layer) -> Vec<Finding> {
    let id = &rule.reason.id;
    // A rule about a parent's children is tried under that parent.
    let parent = rule
        .conditions
        .parent
        .iter()
        .find_map(|parent| match parent {
            Callee::Named(name, words) => {
                Some([name].into_iter().chain(words).cloned().collect::<Vec<_>>())
            }
            Callee::At(_) => None,
        });
    let examples = rule
        .refuses
        .iter()
        .map(|example| (example, true))
        .chain(rule.permits.iter().map(|example| (example, false)));
    let failures = examples.filter_map(|((command, line), should_refuse)| {
        let message = match (try_out(command, parent.clone(), layer, Some(rule)).rule(), should_refuse) {
            (Some(refusal), _) if refusal.rule != *id => format!("the example `{command}` cannot be checked: {}", refusal.message),
            (Some(_), false) => format!("rule `{id}` refuses `{command}`, which it should permit; narrow it or add an `unless`"),
            (None, true) => format!("rule `{id}` does not refuse `{command}`; widen it or correct the example"),
            _ => return None,
        };
        let location = Location { line: *line, ..rule.reason.location.clone() };
        Some(Finding { is_error: true, location, ..warning(&rule.reason, message) })
    });
    let mut found: Vec<Finding> = failures.collect();
    let conditions = &rule.conditions;
    let is_undone = |unless: &Conditions| {
        unless.count() == 1
            && !conditions.flags.is_empty()
            && conditions
                .flags
                .iter()
                .all(|flag| unless.flags.contains(flag))
    };
    if conditions.unless.iter().any(is_undone) {
        found.push(warning(&rule.reason, format!("rule `{id}` cannot match, because its `unless` has all of its flags; remove them there")));
    } else if conditions
        .subcommand
        .iter()
        .any(|word| word.starts_with('-'))
    {
        found.push(warning(
            &rule.reason,
            format!("rule `{id}` cannot match a flag as a subcommand; move it to `flags`"),
        ));
    }
    found
}

fn broken_builds(layer: &Layer) -> Vec<Finding> {
    #[derive(Deserialize)]
    struct All {
        ordinary: Vec<Ordinary>,
    }
    let all: All = data::read(data::digest!("ordinary"));
    let findings = all.ordinary.into_iter().filter_map(
        |Ordinary {
             command,
             by,
             parent,
             instead,
         }| {
            let parent = parent.map(|words| words.split(' ').map(str::to_owned).collect());
            let refusal = match try_out(&command, parent, layer, None) {
                Decision::Allow | Decision::Warn(_) => return None,
                Decision::Ask(refusal) | Decision::Deny(refusal) => *refusal,
            };
            let mut rules = layer.rules.all.iter().map(|listed| listed.rule());
            if rules.any(|it| it.reason.id == refusal.rule && it.conditions.by_agent == Some(true))
            {
                return None;
            }
            let message = format!(
                "`{}` refuses `{command}`, which breaks {by}; {instead}",
                refusal.rule
            );
            Some(Finding {
                is_error: false,
                location: refusal.location?,
                rule: refusal.rule,
                message,
            })
        },
    );
    let mut findings: Vec<Finding> = findings.collect();
    findings.dedup_by(|later, first| later.rule == first.rule && later.location == first.location);
    findings
}
