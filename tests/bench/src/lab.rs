//! The scratch folder and the fixed environment in which everything is run.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::wait::wait;
use tempfile::TempDir;

pub struct Lab {
    folder: TempDir,
}

impl Lab {
    /// Also makes this process a subreaper, so that it can wait for a supervisor that outlives
    /// its foreground process.
    pub fn new() -> Result<Self> {
        prctl::set_child_subreaper(true)?;
        let folder = tempfile::tempdir()?;
        for name in ["home", "work"] {
            fs::create_dir(folder.path().join(name))?;
        }
        Ok(Self { folder })
    }

    /// A path in the workspace, which is every command's current folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> Result<()> {
        fs::write(self.path(name), content).with_context(|| format!("cannot write {name}"))
    }

    pub fn command(&self, argv: &[String]) -> Command {
        let mut command = Command::new(&argv[0]);
        command
            .args(&argv[1..])
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .envs(std::env::vars_os().filter(|(name, _)| name == "EXECGATE_HELPERS"))
            .env("HOME", self.folder.path().join("home"))
            .env("EXECGATE_STATE_DIR", self.path("../state"))
            .stdin(Stdio::null());
        command
    }
}

/// Waits until no child or adopted orphan is left.
pub fn reap_all() {
    while wait().is_ok() {}
}

pub fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}

/// The path of this program, which is also the workload of some measurements.
pub fn this_program() -> Result<String> {
    Ok(std::env::current_exe()?.display().to_string())
}

/// Parses an argument that names an existing file, for use from another folder.
pub fn existing(path: &str) -> std::io::Result<String> {
    Ok(fs::canonicalize(path)?.display().to_string())
}

/// A size in a `/proc/PID/status` text, such as `VmRSS:`.
pub fn status_kb(status: &str, label: &str) -> Result<u32> {
    let line = status.lines().find_map(|line| line.strip_prefix(label));
    let figure = line.with_context(|| format!("no {label} line"))?;
    Ok(figure.trim_end_matches("kB").trim().parse()?)
}
