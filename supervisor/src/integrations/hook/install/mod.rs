//! Adds the hook to a harness's settings and takes it out.

mod plugin;
mod settings;

use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use execgate_gate::proc::files::open_regular;
use serde_json::Value;
pub use settings::parse_json;

use super::harness::{Harness, Layout, OffSwitch};
use super::trust;

const MAX_LINKS: usize = 40;

/// The arguments with which a harness is to start execgate.
pub struct HookCalls {
    /// None if there is nothing to check.
    pub before: Option<Vec<String>>,
    pub after: Vec<String>,
    pub prompt: Vec<String>,
    pub is_rewriting: bool,
    /// Whether `run` adds them, and has `before` called only for the file tools.
    pub is_added: bool,
}

/// The settings file of the user, or of the project in the current folder.
pub fn file(harness: &Harness, is_for_project: bool) -> anyhow::Result<PathBuf> {
    let place = &harness.settings;
    let moved = place.variable.as_ref().and_then(env::var_os);
    let folder = match moved.filter(|value| !value.is_empty()) {
        _ if is_for_project => {
            env::current_dir()?.join(place.project_folder.as_ref().unwrap_or(&place.folder))
        }
        Some(folder) => Path::new(&folder).join(&place.under_variable),
        None => env::home_dir()
            .context("there is no home folder; use --settings")?
            .join(&place.folder),
    };
    Ok(folder.join(&place.file))
}

/// Makes `calls` the only execgate hooks in `file`, or leaves none. Says whether the file changed.
pub fn set_hooks(
    harness: &Harness,
    file: &Path,
    calls: Option<&HookCalls>,
) -> anyhow::Result<bool> {
    let before = read(file)?;
    let after = edited(harness, &before, calls)?;
    if after == before {
        return Ok(false);
    }
    match after.is_empty() {
        true => fs::remove_file(file)?,
        false => replace(file, &after)?,
    }
    Ok(true)
}

/// The text of a settings file after [`set_hooks`].
pub fn edited(
    harness: &Harness,
    before: &str,
    calls: Option<&HookCalls>,
) -> anyhow::Result<String> {
    match harness.settings.layout {
        Layout::Groups | Layout::List => settings::edited(harness, before, calls),
        Layout::Plugin => plugin::edited(harness, before, calls),
    }
}

/// Why the harness would skip the hooks in `file`, if it would.
pub fn obstacle(harness: &Harness, file: &Path) -> Option<String> {
    let settings = parse_json(&read(file).ok()?).ok()?;
    if let Some(OffSwitch { pointer, value }) = &harness.settings.off_switch
        && settings.pointer(pointer)? == value
    {
        let key = pointer[1..].replace('/', ".");
        return Some(format!("`{key}` is {value} there, so no hook runs."));
    }
    let users = self::file(harness, false).ok()?;
    let record = users.with_file_name(harness.settings.trust_file.as_ref()?);
    let record = read(&record).ok().filter(|text| !text.is_empty())?;
    let is_ours = |hook: &Value| {
        let command = hook[&harness.settings.command_key].as_str();
        command.is_some_and(|command| settings::is_ours(harness, command))
    };
    let is_trusted = trust::is_recorded(&record, file, &settings["hooks"], is_ours);
    harness.note.clone().filter(|_| !is_trusted)
}

/// What [`set_hooks`] would add to the execgate hooks in `file`. None if it has no such hook.
pub fn gaps(harness: &Harness, file: &Path) -> Option<Vec<String>> {
    let text = read(file).ok()?;
    match harness.settings.layout {
        Layout::Groups | Layout::List => settings::gaps(harness, &text),
        Layout::Plugin => plugin::gaps(&text),
    }
}

/// A missing file reads as empty.
pub fn read(file: &Path) -> io::Result<String> {
    let mut text = String::new();
    match open_regular(file).and_then(|mut opened| opened.read_to_string(&mut text)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(text),
    }
}

/// Replaces a file's text in one step. A link to it, its mode and its owner stay.
fn replace(file: &Path, text: &str) -> anyhow::Result<()> {
    let mut file = std::path::absolute(file)?;
    for _ in 0..MAX_LINKS {
        if let Ok(target) = fs::read_link(&file) {
            file = file.with_file_name("").join(target);
        }
    }
    let folder = file.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = fs::metadata(&file) {
        fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))
            .context("cannot keep its owner")?;
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}
