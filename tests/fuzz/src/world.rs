//! A small imaginary machine, so that fuzzing touches no real file.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use execgate_policy::{Context, Decision, Entry, Host, Process};

struct World;

impl Host for World {
    fn cwd(&self) -> Option<PathBuf> {
        Some("/home/me/app".into())
    }

    fn var(&self, name: &str) -> Option<String> {
        match name {
            "HOME" => Some("/home/me".into()),
            "PATH" => Some("/usr/bin".into()),
            _ => None,
        }
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        Some(match path.to_str()? {
            "/" | "/dev" | "/etc" | "/home" | "/home/me" | "/home/me/app" | "/home/me/app/.git"
            | "/tmp" | "/usr" | "/usr/bin" => Entry::Folder,
            "/dev/sda" => Entry::BlockDevice,
            "/home/me/app/up" => Entry::Symlink("..".into()),
            "/home/me/app/loop" => Entry::Symlink("loop".into()),
            "/home/me/app/script" => Entry::File { executable: true },
            program if program.starts_with("/usr/bin/") => Entry::File { executable: true },
            _ => return None,
        })
    }

    fn list(&self, _folder: &Path) -> Vec<String> {
        [".git", "loop", "script", "up"].map(String::from).into()
    }

    fn shebang(&self, file: &Path) -> Option<String> {
        file.ends_with("script").then(|| "/usr/bin/env sh".into())
    }

    fn parents(&self) -> Vec<Process> {
        Vec::new()
    }
}

pub fn context() -> Context<'static> {
    static PROTECTED: LazyLock<[PathBuf; 1]> = LazyLock::new(|| ["/etc/execgate".into()]);
    Context {
        workspace: Path::new("/home/me/app"),
        home: Some(Path::new("/home/me")),
        protected: &*PROTECTED,
        host: &World,
    }
}

/// What a rule says goes to terminals and logs, so it must be one line of plain text.
pub fn expect_printable(decision: &Decision) {
    if let Some(found) = decision.rule() {
        let line = found.to_string();
        assert!(line.starts_with("execgate: blocked"), "{line:?}");
        assert!(!line.contains(char::is_control), "{line:?}");
    }
}
