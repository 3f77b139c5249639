//! opencode's `permission`, or the list `permissions` of version 2. The last pattern that matches decides.

use jsonc_parser::ast::Value;

use super::entry::{Found, HarnessRule, OTHER_TOOL, Permission};
use super::file_pattern::FilePattern;
use super::json::{JsonFile, members};
use super::pattern::{CommandPattern, Wildcards};
use crate::load::error::LoadError;
use crate::load::source::Source;
use crate::model::glob;
use crate::rules::files::FileAccess;

/// The tool's name in version 1 and in version 2.
const SHELL_TOOLS: [&str; 2] = ["bash", "shell"];
/// What opencode lets its agent use outside the project, for itself: long output, skills and scratch files.
const OWN_FOLDERS: [&str; 3] = [
    "~/.local/share/opencode",
    "~/.config/opencode",
    "/tmp/opencode",
];

pub(super) fn read(source: &Source, found: &mut Found) -> Result<(), LoadError> {
    let file = JsonFile::parse(source)?;
    let Some(root) = &file.root else {
        return Ok(());
    };
    for (key, value) in members(file.object(root)?) {
        match (key.as_str(), value) {
            ("permission" | "permissions", _) => read_permissions(&file, value, found),
            ("agent" | "agents" | "mode", Value::Object(agents)) => {
                for (name, agent) in members(agents) {
                    let keys = agent.as_object().into_iter().flat_map(members);
                    for (own, rules) in keys.filter(|(own, _)| own.starts_with("permission")) {
                        let mut of_agent = Found::default();
                        read_permissions(&file, rules, &mut of_agent);
                        found.other_allows += of_agent.allows();
                        if of_agent.has_more_than_allows() {
                            let entry = format!("{key}.{name}.{own}");
                            found.omit(file.location(rules), &entry, "it holds for one agent only");
                        }
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn read_permissions(file: &JsonFile, permissions: &Value, found: &mut Found) {
    if let Some(tools) = permissions.as_object() {
        members(tools).for_each(|(tool, patterns)| read_tool(file, &tool, patterns, found));
    } else if let Some(rules) = permissions.as_array() {
        (rules.elements.iter()).for_each(|rule| read_listed(file, rule, found));
    } else {
        read_rule(file, "*", "*", permissions, found);
    }
}

fn read_tool(file: &JsonFile, tool: &str, patterns: &Value, found: &mut Found) {
    match patterns.as_object() {
        Some(object) => {
            for member in &object.properties {
                read_rule(file, tool, member.name.as_str(), &member.value, found);
            }
        }
        None => read_rule(file, tool, "*", patterns, found),
    }
}

/// A rule of version 2: `{ "action": "shell", "resource": "git push *", "effect": "deny" }`.
fn read_listed(file: &JsonFile, rule: &Value, found: &mut Found) {
    let field = |name| Some(&rule.as_object()?.get(name)?.value);
    let text = |name| Some(&*field(name)?.as_string_lit()?.value);
    if let (Some(tool), Some(written), Some(effect)) =
        (text("action"), text("resource"), field("effect"))
    {
        return read_rule(file, tool, written, effect, found);
    }
    let fault = "a rule needs an `action`, a `resource` and an `effect`";
    found.omit_faulty(file.location(rule), file.text(rule), fault);
}

fn read_rule(file: &JsonFile, tool: &str, written: &str, effect: &Value, found: &mut Found) {
    let word = (effect.as_string_lit()).map_or(file.text(effect), |text| &text.value);
    let location = file.location(effect);
    let permission = match Permission::named(word) {
        Ok(permission) => permission,
        Err(fault) => return found.omit_faulty(location, written, &fault),
    };
    if SHELL_TOOLS.iter().any(|name| glob::matches(tool, name)) {
        let pattern = CommandPattern::glob(written, Wildcards::StarAndQuestionMark);
        let rule = HarnessRule::new(location, written, pattern, permission);
        return found.rules.push(rule);
    }
    let entry = format!("{tool}: {written}");
    let access = match tool {
        "read" | "external_directory" => FileAccess::Read,
        "edit" | "write" | "patch" => FileAccess::Edit,
        _ => return found.pass_over(location, &entry, permission, OTHER_TOOL),
    };
    let mut pattern = FilePattern::wildcards(access, &[written.replace('[', "[[]")]);
    pattern.is_one_of_several = matches!(tool, "write" | "patch");
    if tool == "external_directory" {
        pattern.keep_outside(&OWN_FOLDERS);
    }
    let rule = HarnessRule::new(location, &entry, pattern, permission);
    found.file_rules.push(rule);
}
