//! Which version of a harness is installed, and whether execgate has been tried with it.

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, fs, slice};

use anyhow::Result;
use serde::Deserialize;

use super::harness::Harness;
use super::install;
use crate::config::{paths, this_program};

/// A package's program lies at most this far below its package.json.
const PACKAGE_DEPTH: usize = 3;
const MAX_ANSWER_BYTES: u64 = 4096;

/// `data/hooks.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HarnessProgram {
    pub names: Vec<String>,
    pub packages: Vec<String>,
    #[serde(default)]
    pub folders: Vec<String>,
    majors: Vec<u32>,
}

pub struct Version {
    pub major: u32,
    text: String,
}

impl Version {
    /// The first number such as 2.1.358 in `text`.
    fn within(text: &str) -> Option<Self> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.');
        numbers.find_map(|number| {
            let text = number.trim_end_matches('.');
            let major = text.split_once('.')?.0.parse().ok()?;
            let text = text.to_owned();
            Some(Self { major, text })
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.write_str(&self.text)
    }
}

/// An `execgate run` for asking a version, to which more options can be added.
pub fn gate() -> Result<Command> {
    let mut gate = Command::new(this_program::path()?);
    gate.args(["run", "--no-prepare", "--timeout=30"]);
    Ok(gate)
}

/// The version of the harness that `start` starts. Asking it is slow, so its files are tried first.
pub fn of(
    harness: &Harness,
    start: &[OsString],
    gate: impl FnOnce() -> Result<Command>,
) -> Option<Version> {
    let file = start.last().and_then(|program| file_of(Path::new(program)));
    let written = file.and_then(|file| written(harness, &file));
    written.or_else(|| asked(start, gate).ok()?)
}

/// The version of each of the harness's commands that is on `PATH`.
pub fn on_path(harness: &Harness, gate: impl Fn() -> Result<Command>) -> Vec<Option<Version>> {
    let names = harness.program.names.iter();
    let mut files = Vec::from_iter(names.filter_map(|name| paths::on_path(name)));
    files.dedup_by_key(|file| paths::resolve(file));
    let version = |file: PathBuf| of(harness, slice::from_ref(&file.into()), &gate);
    files.into_iter().map(version).collect()
}

/// What the user has to be told, unless this version has been tried.
pub fn doubt(harness: &Harness, version: Option<&Version>) -> Option<String> {
    let (title, majors) = (&harness.title, &harness.program.majors);
    let tried = Vec::from_iter(majors.iter().map(|major| format!("{major}.x"))).join(" and ");
    let found = match version {
        Some(version) if majors.contains(&version.major) => return None,
        Some(version) => format!("{title} {version} is untried"),
        None => format!("{title} did not tell its version"),
    };
    Some(format!(
        "{found}, so it may skip hooks or run commands outside the gate. This release of execgate \
         was tried with {tried}."
    ))
}

/// The file that a command stands for, with links followed.
pub fn file_of(program: &Path) -> Option<PathBuf> {
    let name = program.to_str().filter(|name| !name.contains('/'));
    fs::canonicalize(name.map_or(Some(program.to_owned()), paths::on_path)?).ok()
}

/// From the package around the file, or from its name, as in `claude/versions/2.1.358`.
fn written(harness: &Harness, file: &Path) -> Option<Version> {
    let mut folders = file.ancestors().skip(1).take(PACKAGE_DEPTH);
    let of_package = folders.find_map(|folder| {
        let text = install::read(&folder.join("package.json")).ok()?;
        let package = install::parse_json(&text).ok()?;
        let mut names = harness.program.packages.iter();
        Version::within(package["version"].as_str()?)
            .filter(|_| names.any(|name| package["name"] == **name))
    });
    let name = file.file_name()?.to_str()?;
    of_package.or_else(|| Version::within(name).filter(|version| version.text == name))
}

fn asked(start: &[OsString], gate: impl FnOnce() -> Result<Command>) -> Result<Option<Version>> {
    // Not a pipe, which a process that the harness leaves behind could hold open.
    let mut output = tempfile::tempfile()?;
    let status = (gate()?.arg("--").args(start).arg("--version"))
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(Stdio::null())
        .status()?;
    let mut answer = Vec::new();
    output.rewind()?;
    output.take(MAX_ANSWER_BYTES).read_to_end(&mut answer)?;
    Ok(Version::within(&String::from_utf8_lossy(&answer)).filter(|_| status.success()))
}
