//! The files that a harness's rule is about, as the paths of `reads` and `edits`.

use crate::model::glob;
use crate::rules::files::{FileAccess, FileSet};

const EVERYWHERE: &str = "/**";
const WORKSPACE: &str = "**";

#[derive(Clone)]
pub(super) struct FilePattern {
    pub accesses: Vec<FileAccess>,
    pub globs: Vec<String>,
    pub spared: Vec<String>,
    /// It is about a tool such as Grep, beside which the harness has others for the same access.
    pub is_one_of_several: bool,
}

impl FilePattern {
    fn of(access: FileAccess, globs: Vec<String>) -> Self {
        Self {
            accesses: vec![access],
            globs,
            spared: Vec::new(),
            is_one_of_several: false,
        }
    }

    /// Claude Code's form: `//` is the root and `/` is `anchor`. The rest is as in `.gitignore`,
    /// where a single name matches at any depth. So do `./name` and `name/**`.
    pub fn gitignore(access: FileAccess, written: &str, anchor: &str) -> Self {
        let path = unescaped(written);
        let glob = match path.strip_prefix('/') {
            _ if path == "*" || path.is_empty() => EVERYWHERE.to_owned(),
            Some(absolute) if absolute.starts_with('/') => absolute.to_owned(),
            Some(_) => format!("{anchor}{path}"),
            None if is_in_home(&path) => path,
            None => {
                let path = path.strip_prefix("./").unwrap_or(&path);
                let name = path.strip_suffix("/**").unwrap_or(path);
                match name.trim_end_matches('/') {
                    name if name.contains('/') || matches!(name, "" | "." | ".." | "**") => {
                        in_workspace(path)
                    }
                    _ => format!("**/{path}"),
                }
            }
        };
        Self::of(access, vec![glob])
    }

    /// Globs over a path's whole text, where a star reaches across folders.
    pub fn wildcards(access: FileAccess, written: &[String]) -> Self {
        let by_parts = |text: &String| {
            let parts = text.split('/').map(|part| match part.strip_prefix('*') {
                Some(rest) if rest.trim_matches('*').is_empty() => "**".to_owned(),
                Some(rest) => format!("**/*{}", rest.trim_start_matches('*')),
                None => part.to_owned(),
            });
            let mut path = Vec::from_iter(parts).join("/");
            while path.contains("**/**") {
                path = path.replace("**/**", "**");
            }
            match path.starts_with('/') || is_in_home(&path) {
                true => path,
                false if path.starts_with("**") => format!("/{path}"),
                false => in_workspace(&path),
            }
        };
        Self::of(access, written.iter().map(by_parts).collect())
    }

    pub fn is_everything(&self) -> bool {
        self.globs.iter().any(|glob| glob == EVERYWHERE)
    }

    /// Makes it about reading and changing what is neither in the workspace nor among `own`.
    pub fn keep_outside(&mut self, own: &[&str]) {
        self.accesses = vec![FileAccess::Read, FileAccess::Edit];
        let spared = own.iter().chain([&WORKSPACE]);
        self.spared.extend(spared.map(|&glob| glob.to_owned()));
    }

    /// Narrows a pattern for every file to the workspace. A harness and its shell keep files of their
    /// own elsewhere.
    pub fn narrow_to_workspace(&mut self) {
        if !self.spared.iter().any(|glob| glob == WORKSPACE) {
            self.globs = vec![WORKSPACE.to_owned()];
        }
    }

    /// Takes out the files of `other`, if that is about the same tools.
    pub fn spare(&mut self, other: &Self) {
        if self.accesses == other.accesses {
            self.spared.extend_from_slice(&other.globs);
        }
    }

    /// Whether a rule can hold it.
    pub fn is_sound(&self) -> bool {
        let paths = self.globs.iter().chain(&self.spared);
        let trimmed = Vec::from_iter(paths.map(|path| path.trim().to_owned()));
        !self.globs.is_empty() && FileSet::parse(trimmed).is_ok()
    }
}

fn is_in_home(path: &str) -> bool {
    matches!(path.split('/').next(), Some("~" | "$HOME"))
}

/// To a rule, these first characters mean something else.
fn in_workspace(path: &str) -> String {
    match path.is_empty() || path.starts_with(['$', '~', '!']) {
        true => format!("./{path}"),
        false => path.to_owned(),
    }
}

fn unescaped(written: &str) -> String {
    let (mut path, mut chars) = (String::new(), written.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => path.extend(chars.next().map(|c| glob::escape(&c.to_string()))),
            _ => path.push(c),
        }
    }
    path
}
