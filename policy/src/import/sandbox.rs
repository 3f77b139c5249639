//! What Claude Code's sandbox keeps every command from reading, which becomes `[files] hide`.

use jsonc_parser::ast::{Object, Value};

use super::Omission;
use super::entry::Found;
use super::json::{JsonFile, members};
use super::keys::Keys;
use crate::rules::places::NamedPlace;

#[derive(Default)]
pub(super) struct SandboxReads {
    is_enabled: bool,
    has_allowed: bool,
    /// Each entry, which has no reason to be left out yet, and its path glob.
    denied: Vec<(Omission, String)>,
}

fn member<'v, 'a>(object: &'v Object<'a>, name: &str) -> Option<&'v Value<'a>> {
    members(object).find_map(|(key, value)| (key == name).then_some(value))
}

impl SandboxReads {
    /// `anchor` is where a relative path leads from.
    pub fn read(&mut self, file: &JsonFile, root: &Object, anchor: &str) -> Option<()> {
        let sandbox = member(root, "sandbox")?.as_object()?;
        let enabled = member(sandbox, "enabled").and_then(Value::as_boolean_lit);
        self.is_enabled |= enabled.is_some_and(|it| it.value);
        let paths = member(sandbox, "filesystem")?.as_object()?;
        let list = |name| Some(&member(paths, name)?.as_array()?.elements);
        self.has_allowed |= list("allowread").is_some_and(|it| !it.is_empty());
        for entry in list("denyread")? {
            let written = entry.as_string_lit().map_or("", |it| it.value.trim());
            let glob = match written.starts_with(['/', '~']) {
                true => written.replacen("//", "/", 1),
                false => format!("{anchor}/{}", written.trim_start_matches("./")),
            };
            let entry = Omission {
                location: file.location(entry),
                entry: written.to_owned(),
                reason: String::new(),
            };
            self.denied.push((entry, glob));
        }
        Some(())
    }
}

/// The table `[files]`, or nothing, and how many entries it holds.
pub(super) fn table(found: &mut Found) -> (String, usize) {
    let (reads, mut hidden) = (std::mem::take(&mut found.sandbox), Vec::new());
    for (entry, glob) in reads.denied {
        let is_whole = entry.entry.chars().all(|it| "/~.*".contains(it));
        let reason = if !reads.is_enabled {
            "the sandbox is not enabled"
        } else if reads.has_allowed {
            "`allowRead` opens a part of it again, which `hide` cannot"
        } else if is_whole || glob.contains(".claude") {
            "`hide` binds the harness too, which needs files there"
        } else if NamedPlace::parse_files(&glob).is_err() {
            "it is not a path"
        } else {
            hidden.push(glob);
            continue;
        };
        found.omit(entry.location, &entry.entry, reason);
    }
    let table = Keys::default()
        .long_list("hide", &hidden)
        .under_table("files");
    (
        if hidden.is_empty() {
            String::new()
        } else {
            table
        },
        hidden.len(),
    )
}
