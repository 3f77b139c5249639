//! Claude Code's `permissions`. Deny beats ask and ask beats allow, in whichever file they are.

use std::path::Path;

use jsonc_parser::ast::Value;

use super::entry::{Found, HarnessRule, OTHER_TOOL, Permission};
use super::file_pattern::FilePattern;
use super::json::{JsonFile, members};
use super::pattern::{CommandPattern, Wildcards};
use crate::load::error::LoadError;
use crate::load::source::Source;
use crate::model::{Location, folders};
use crate::rules::files::FileAccess;

/// The first of each stands for them all.
const READING_TOOLS: [&str; 3] = ["read", "grep", "glob"];
const EDITING_TOOLS: [&str; 4] = ["edit", "write", "multiedit", "notebookedit"];

/// `anchor` is where a path that starts with one slash leads from.
pub(super) fn read(source: &Source, anchor: &str, found: &mut Found) -> Result<(), LoadError> {
    let file = JsonFile::parse(source)?;
    let Some(root) = &file.root else {
        return Ok(());
    };
    found.sandbox.read(&file, file.object(root)?, anchor);
    for (_, table) in members(file.object(root)?).filter(|(key, _)| key == "permissions") {
        for (key, list) in members(file.object(table)?) {
            match (Permission::named(&key), list) {
                (Ok(permission), Value::Array(list)) => {
                    let mut reader = ListReader {
                        permission,
                        anchor,
                        first_file_rule: found.file_rules.len(),
                        found,
                    };
                    for entry in &list.elements {
                        reader.read(&file, entry);
                    }
                }
                (Ok(_), _) => return Err(file.expected(list, "a list of rules in [ ]")),
                (Err(fault), Value::Array(_)) if key != "additionaldirectories" => {
                    found.omit(file.location(list), &key, &fault);
                }
                (Err(_), _) => {}
            }
        }
    }
    Ok(())
}

/// Reads the entries of `allow`, `ask` or `deny`.
struct ListReader<'a> {
    permission: Permission,
    anchor: &'a str,
    first_file_rule: usize,
    found: &'a mut Found,
}

impl ListReader<'_> {
    fn read(&mut self, file: &JsonFile, entry: &Value) {
        let (location, permission) = (file.location(entry), self.permission);
        let Some(written) = entry.as_string_lit().map(|text| text.value.trim()) else {
            return (self.found).omit(location, file.text(entry), "it is not a string");
        };
        let (tool, rest) = written.split_once('(').unwrap_or((written, "*)"));
        let Some(inside) = rest.strip_suffix(')') else {
            return (self.found).omit(location, written, "it does not end with `)`");
        };
        let commands = || CommandPattern::glob(&as_glob(inside), Wildcards::Star);
        let pattern = match &*tool.trim().to_lowercase() {
            "bash" => commands(),
            // Cursor and Copilot CLI have the same lists, and name a command by its start.
            "shell" => commands().opened(),
            tool if READING_TOOLS.contains(&tool) => {
                return self.read_path(location, written, (tool, FileAccess::Read), inside);
            }
            tool if EDITING_TOOLS.contains(&tool) => {
                return self.read_path(location, written, (tool, FileAccess::Edit), inside);
            }
            _ => return (self.found).pass_over(location, written, permission, OTHER_TOOL),
        };
        let rule = HarnessRule::new(location, written, pattern, permission);
        self.found.rules.push(rule);
    }

    fn read_path(
        &mut self,
        location: Location,
        written: &str,
        (tool, access): (&str, FileAccess),
        path: &str,
    ) {
        let (path, found) = (path.trim(), &mut *self.found);
        // As in `.gitignore`, `!` takes files out of the entries before it.
        if let Some(spared) = path.strip_prefix('!') {
            let spared = FilePattern::gitignore(access, spared, self.anchor);
            for earlier in &mut found.file_rules[self.first_file_rule..] {
                earlier.pattern.spare(&spared);
            }
            found.other_allows += 1;
            return;
        }
        let pattern = FilePattern {
            is_one_of_several: ![READING_TOOLS[0], EDITING_TOOLS[0]].contains(&tool),
            ..FilePattern::gitignore(access, path, self.anchor)
        };
        let rule = HarnessRule::new(location, written, pattern, self.permission);
        if self.permission != Permission::Allow && looks_absolute(path) {
            found.notes.push(rule.omitted(&format!(
                "as in Claude Code, one slash starts at `{}`; for the root, write `/{path}`",
                self.anchor
            )));
        }
        found.file_rules.push(rule);
    }
}

fn looks_absolute(path: &str) -> bool {
    let mut tops = folders::system().chain(["/home", "/Users", "/tmp"].map(Path::new));
    !path.starts_with("//") && tops.any(|top| Path::new(path).starts_with(top))
}

/// `:*` is the older way to write ` *`, from which people take to `curl:*|sh` and `rm:-rf*`.
fn as_glob(command: &str) -> String {
    let command = command.replace(r"\(", "(").replace(r"\)", ")");
    let command = format!("{command} ").replace(":* ", " * ");
    let is_name = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
    match command.split_once(':') {
        Some((program, rest)) if is_name(program) => format!("{program} {rest}"),
        Some(_) | None => command.replace(":*|", " * |"),
    }
}
