//! Finds and reads the files of the policy in force.

use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context as _, Result, bail, ensure};
use execgate_gate::nesting::ScopeSettings;
use execgate_policy::{PROJECT_FILE, Policy, Source};

use super::paths::{expand, resolve, user_policy};
use super::workspace;

pub const SYSTEM_POLICY: &str = "/etc/execgate/policy.toml";
pub const MAX_POLICY_BYTES: u64 = 8 << 20;
const MAX_PROJECT_BYTES: u64 = 1 << 20;

/// The user's policy, the system's and the project's, or else those of the enclosing execgate.
pub fn load(
    chosen: Option<&Path>,
    workspace: &Path,
    enclosing: Option<&ScopeSettings>,
) -> Result<Policy> {
    // The file may have changed or be out of sight; the enclosing supervisor kept what it read.
    let inherited =
        enclosing.filter(|around| chosen.is_none_or(|file| is_among(file, &around.policy)));
    let sources = match inherited {
        Some(around) if around.workspace == workspace => {
            return Ok(Policy::from_sources(&around.policy)?);
        }
        Some(around) => around.policy.clone(),
        None => own_and_system(chosen)?,
    };
    with_project_files(sources, workspace)
}

/// `policy` as it would be in another workspace, with that one's project files.
pub fn in_workspace(policy: &Policy, workspace: &Path) -> Result<Policy> {
    let is_kept = |(at, source): &(usize, &Source)| {
        *at == 0 || !Path::new(&source.name).ends_with(PROJECT_FILE)
    };
    let kept = policy.sources().iter().enumerate().filter(is_kept);
    with_project_files(kept.map(|(_, source)| source.clone()).collect(), workspace)
}

fn with_project_files(mut sources: Vec<Source>, workspace: &Path) -> Result<Policy> {
    let repository = workspace::repository_root(workspace).filter(|root| root != workspace);
    for root in repository.as_deref().into_iter().chain([workspace]) {
        let file = root.join(PROJECT_FILE);
        if !sources.iter().any(|source| Path::new(&source.name) == file) {
            let Some(project) = read_project_file(&file)? else {
                continue;
            };
            if sources.is_empty() {
                sources = Policy::builtin().sources().to_vec();
            }
            sources.push(project);
        }
    }
    Ok(Policy::from_sources(&sources)?)
}

fn is_among(file: &Path, sources: &[Source]) -> bool {
    let resolved = resolve(file);
    // An inherited relative name no longer leads anywhere once a command has changed folder.
    let is_source = |source: &Path| {
        source == resolved
            || !file.exists() && source.ends_with(file.strip_prefix(".").unwrap_or(file))
    };
    sources
        .iter()
        .any(|source| is_source(Path::new(&source.name)))
}

/// Empty if there is neither.
fn own_and_system(chosen: Option<&Path>) -> Result<Vec<Source>> {
    let own = chosen
        .map(PathBuf::from)
        .or_else(|| user_policy().filter(|file| is_present(file)));
    let system = Some(Path::new(SYSTEM_POLICY)).filter(|file| is_present(file));
    let mut sources = match (own, system) {
        (Some(own), _) => read_with_includes(&own)?,
        (None, Some(_)) => Policy::builtin().sources().to_vec(),
        (None, None) => Vec::new(),
    };
    sources.extend(
        system
            .map(read_with_includes)
            .transpose()?
            .into_iter()
            .flatten(),
    );
    Ok(sources)
}

/// Only a file that is certainly absent is skipped: a dangling link or a closed folder is an error.
fn is_present(file: &Path) -> bool {
    let absent = [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory];
    !fs::symlink_metadata(file).is_err_and(|error| absent.contains(&error.kind()))
}

fn read_with_includes(file: &Path) -> Result<Vec<Source>> {
    let name = resolve(file).display().to_string();
    let opened = fs::File::open(file).with_context(|| {
        format!("cannot read the policy {name} (check the path, or write one with `execgate init`)")
    })?;
    let read =
        |by: &Source, entry: &str| read_included(by, entry).map_err(|error| format!("{error:#}"));
    Ok(read_text(opened, name, "policy", MAX_POLICY_BYTES)?.with_includes(read)?)
}

fn read_included(by: &Source, entry: &str) -> Result<Source> {
    let including = resolve(by.name.as_ref());
    let folder = including.parent().unwrap_or(&including);
    let file = expand(entry.as_ref(), folder, env::home_dir().as_deref());
    // The policy crate knows an included file by its last name, so a link there is not resolved.
    let (folder, name) = file
        .parent()
        .zip(Path::new(entry).file_name())
        .context("it names no file")?;
    read_regular(&resolve(folder).join(name), 0, MAX_POLICY_BYTES)
}

/// Whoever can commit can put anything at this path, and an error would quote a link's target.
fn read_project_file(file: &Path) -> Result<Option<Source>> {
    match fs::symlink_metadata(file) {
        // A folder that is closed to this user has no rules for them.
        Err(_) => Ok(None),
        Ok(found) if found.is_symlink() => {
            bail!(
                "{} is a symlink; a project's policy has to be a regular file",
                file.display()
            )
        }
        Ok(_) => read_regular(file, libc::O_NOFOLLOW, MAX_PROJECT_BYTES).map(Some),
    }
}

fn read_regular(file: &Path, flags: i32, limit: u64) -> Result<Source> {
    let name = file.display().to_string();
    let opened = fs::File::options()
        .read(true)
        .custom_flags(flags | libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(file)
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(opened.metadata()?.is_file(), "{name} is not a regular file");
    read_text(opened, name, "policy", limit)
}

/// `kind` is what errors call the file.
pub fn read_text(file: fs::File, name: String, kind: &str, limit: u64) -> Result<Source> {
    let mut bytes = Vec::new();
    (file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the {kind} {name}"))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "the {kind} {name} is larger than the limit of {} MiB",
        limit >> 20
    );
    match String::from_utf8(bytes) {
        Ok(text) => Ok(Source { name, text }),
        Err(error) => {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            bail!("{name}:{line}: the {kind} is not valid UTF-8; save it in the UTF-8 encoding")
        }
    }
}

/// The policy's files that nothing may change, under each name. A project's file is guarded by the
/// policy itself, which lets git check it out.
pub fn protected(policy: &Policy) -> Vec<PathBuf> {
    let is_project = |source: &Source| policy.project_sources().any(|it| it.name == source.name);
    let files = policy.sources().iter().filter(|source| !is_project(source));
    let files = files.map(|source| PathBuf::from(&source.name));
    let files = files.filter(|file| file.is_absolute());
    files.flat_map(|file| [resolve(&file), file]).collect()
}
