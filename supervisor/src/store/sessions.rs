//! Sessions: what one command of `exec --session` leaves to the next.
//!
//! After `cd web && export PORT=5173`, the session's file holds that folder and that variable. A
//! command stores only its own changes, on top of what the file holds by then, so two commands
//! that run at once lose nothing of each other's.
//!
//! A session names a workspace, and so a policy. An execgate inside a tree therefore keeps its
//! sessions in a folder of their own, from which no execgate outside a tree reads.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use execgate_gate::proc::files::open_regular;
use execgate_gate::proc::view::lossy;
use execgate_gate::sys::trace::Harmless;
use serde::{Deserialize, Serialize};

use crate::config::setup::{INNER_SESSIONS, SESSIONS, Setup};
use crate::output::files::{self, Patience};
use crate::secrets::Secrets;

const VERSION: u32 = 1;
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// The time of this file says when old sessions were last looked for.
const SWEPT: &str = "swept";
const SWEEP_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// The kernel's limit on one argument or variable, less its final NUL.
pub const MAX_STRING_BYTES: usize = (128 << 10) - 1;
/// Half of what the kernel usually takes for all arguments and variables together.
const MAX_VARIABLES_BYTES: usize = 1 << 20;

/// Variables by name. None stands for one that was unset.
pub type ChangedVariables = BTreeMap<String, Option<OsString>>;

pub struct Session {
    name: String,
    file: PathBuf,
    is_new: bool,
    pub workspace: PathBuf,
    /// Where the next command starts, with symlinks as the shell spelt them.
    pub folder: PathBuf,
    pub variables: ChangedVariables,
}

#[derive(Serialize, Deserialize)]
struct SessionRecord {
    version: u32,
    workspace: Stored,
    folder: Stored,
    variables: BTreeMap<String, Option<Stored>>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(String),
    Bytes(Vec<u8>),
}

impl Stored {
    fn of(text: impl AsRef<OsStr>) -> Self {
        let text = text.as_ref();
        let bytes = || Self::Bytes(text.as_bytes().to_vec());
        text.to_str().map_or_else(bytes, |it| Self::Text(it.into()))
    }

    fn restore(self) -> OsString {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => OsString::from_vec(bytes),
        }
    }
}

impl Session {
    /// The session of this name, task and user. A new one begins in `here`, and is stored once a
    /// command of it has completed.
    pub fn open(setup: &Setup, name: &str, user: Option<u32>, here: &Path) -> Result<Self> {
        let key = serde_json::to_vec(&(&setup.task, name, user))?;
        let file = folder(setup).join(files::name_hash(&key, 16));
        let mut session = Self {
            name: name.to_owned(),
            file,
            is_new: true,
            workspace: setup.workspace.clone(),
            folder: here.to_owned(),
            variables: ChangedVariables::new(),
        };
        let context = format!("cannot read session {name:?} in {}", session.file.display());
        session.read().context(context)?;
        Ok(session)
    }

    fn read(&mut self) -> Result<()> {
        let mut file = match open_regular(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        if is_older(&self.file, LIFETIME) {
            return Ok(());
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let record: SessionRecord = files::parse_versioned(&bytes, VERSION)?;
        file.set_modified(SystemTime::now())
            .or_log("noting a session's use");
        self.is_new = false;
        self.workspace = record.workspace.restore().into();
        self.folder = record.folder.restore().into();
        let variables = record.variables.into_iter();
        self.variables = (variables.map(|(name, it)| (name, it.map(Stored::restore)))).collect();
        Ok(())
    }

    /// Fails if the session's folder is gone, since a command that was meant for it could do harm
    /// anywhere else. The next one starts in the workspace.
    pub fn ensure_folder(&mut self) -> Result<()> {
        if self.is_new || self.folder.is_dir() && self.workspace.is_dir() {
            return Ok(());
        }
        let (name, gone) = (self.name.clone(), self.folder.clone());
        if !self.workspace.is_dir() {
            fs::remove_file(&self.file).context("cannot end the session")?;
            let gone = self.workspace.display();
            bail!("nothing ran: the workspace {gone} is gone, so session {name:?} has ended");
        }
        self.update(Some(self.workspace.clone()), ChangedVariables::new())?;
        let (gone, now) = (gone.display(), self.folder.display());
        bail!("nothing ran: the folder {gone} is gone. Session {name:?} is now in {now}")
    }

    /// Stores a command's changes, unless no command could start with them.
    pub fn update(&mut self, moved_to: Option<PathBuf>, changed: ChangedVariables) -> Result<()> {
        if !self.is_new && moved_to.is_none() && changed.is_empty() {
            return Ok(());
        }
        let parent = self.file.parent().unwrap_or(&self.file).to_owned();
        let lock = files::create_private_folder(&parent).and_then(|()| File::open(&parent));
        let store = |lock| Patience::default().with_lock(&lock, || self.store(moved_to, changed));
        let stored = lock.map_err(Into::into).and_then(store);
        stored.with_context(|| format!("session {:?} stays as it was", self.name))
    }

    fn store(&mut self, moved_to: Option<PathBuf>, changed: ChangedVariables) -> Result<()> {
        self.read()?;
        let set = |(name, value): (&String, &Option<OsString>)| {
            Some((name.clone(), lossy(value.as_ref()?)))
        };
        let new = Vec::from_iter(changed.iter().filter_map(set));
        let mut variables = self.variables.clone();
        variables.extend(changed);
        let mut total = 0;
        for (name, value) in &variables {
            let bytes = name.len() + 1 + value.as_ref().map_or(0, |value| value.len());
            ensure!(
                bytes <= MAX_STRING_BYTES,
                "{name} is longer than the 128 KiB that Linux can pass to a program"
            );
            total += bytes;
        }
        ensure!(
            total <= MAX_VARIABLES_BYTES,
            "its variables would take more than 1 MiB"
        );
        let folder = moved_to.unwrap_or_else(|| self.folder.clone());
        let stored = variables.iter();
        let stored = stored.map(|(name, value)| (name.clone(), value.as_ref().map(Stored::of)));
        let record = SessionRecord {
            version: VERSION,
            workspace: Stored::of(&self.workspace),
            folder: Stored::of(&folder),
            variables: stored.collect(),
        };
        files::replace_json(&self.file, &record)
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        (Secrets::current().note_session(&self.workspace, &self.file, &new))
            .or_log("noting a session's secrets");
        if self.is_new {
            sweep(self.file.parent().unwrap_or(&self.file));
        }
        (self.is_new, self.folder, self.variables) = (false, folder, variables);
        Ok(())
    }
}

fn folder(setup: &Setup) -> PathBuf {
    let is_inner = setup.enclosing.is_some();
    let name = if is_inner { INNER_SESSIONS } else { SESSIONS };
    setup.state_dir.join(name)
}

fn is_older(file: &Path, age: Duration) -> bool {
    let changed = fs::symlink_metadata(file).and_then(|file| file.modified());
    changed.is_ok_and(|time| time.elapsed().is_ok_and(|since| since > age))
}

/// Removes the sessions that have not been used for a day. Most calls cost a `stat` for each folder.
pub fn expire(setup: &Setup) {
    let folders = [folder(setup), setup.state_dir.join(INNER_SESSIONS)];
    for folder in folders {
        if is_older(&folder.join(SWEPT), SWEEP_INTERVAL) {
            sweep(&folder);
        }
    }
}

fn sweep(folder: &Path) {
    files::replace_json(&folder.join(SWEPT), &()).or_log("noting a look for old sessions");
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for file in entries.map(|entry| entry.path()) {
        if is_older(&file, LIFETIME) {
            fs::remove_file(file).or_log("removing an old session");
        }
    }
}
