//! Hands a command's text to a shell and, for a session, learns what the command changed there.
//!
//! The shell is started as `bash -c TEXT`. In a session it first reads a prelude, through
//! `BASH_ENV`, from a file in memory that it inherits. The prelude appends a report of the folder
//! and the exported variables to that file, once at the start and again when the shell ends:
//!
//! ```text
//! PRELUDE  /work\n NUL  declare -x A="1"\n NUL  /work/web\n NUL  declare -x A="2"\n NUL
//! ```
//!
//! What differs between the first report and the last is what the command changed. The command can
//! write there too, and so say nothing that `cd` and `export` could not.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use execgate_gate::sys;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::exports;
use crate::config::bash;
use crate::store::sessions::{ChangedVariables, MAX_STRING_BYTES};

/// The prelude's descriptor, which the preludes name too. Scripts and shells choose others.
const DESCRIPTOR: i32 = 243;
const MAX_REPORT_BYTES: u64 = 64 << 20;
/// These search command lines. A bare shell makes way for its last command, but a session's has to
/// stay, and must not be found in its place.
const SEARCHERS: [&str; 2] = ["pgrep", "pkill"];
/// The words of bash that can change its folder or a variable, or run what does.
const CHANGERS: &str =
    ". builtin cd command compgen coproc declare enable eval exec export fc getopts jobs
    let mapfile popd printf pushd read readarray readonly set source time trap typeset unset wait";
/// Each shell sets these for itself.
const SHELLS_OWN: [&str; 5] = ["_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"];
/// With one of these bash would not read the prelude, which therefore sets them itself.
const HELD_BACK: [&str; 3] = ["BASH_ENV", "POSIXLY_CORRECT", "POSIX_PEDANTIC"];

pub struct Shell<'a> {
    pub program: OsString,
    text: &'a OsStr,
    is_bash: bool,
    reports: bool,
    /// Whether the text is in the prelude, and not among the shell's arguments.
    is_text_apart: bool,
}

/// The file that a shell reads its prelude from and writes its reports to.
pub struct Prelude {
    file: File,
    length: u64,
}

/// What a command left behind in its shell.
pub struct Left {
    pub folder: PathBuf,
    pub variables: ChangedVariables,
}

impl<'a> Shell<'a> {
    pub fn new(text: &'a OsStr, reports: bool) -> Self {
        let bash = bash::find();
        let is_bash = bash.is_some();
        let names = |words: &[&str]| words.iter().any(|word| has_word(text, word));
        // An alias takes effect only from the next line on.
        let needs_aliases = || !is_bash && names(&["trap", "exec"]);
        let room = MAX_STRING_BYTES - if is_bash { 0 } else { sourcing().len() };
        Self {
            program: bash.map_or("/bin/sh".into(), PathBuf::into_os_string),
            text,
            is_bash,
            reports,
            is_text_apart: text.len() > room || reports && (names(&SEARCHERS) || needs_aliases()),
        }
    }

    fn has_prelude(&self) -> bool {
        self.reports || self.is_text_apart
    }

    pub fn argv(&self) -> Vec<OsString> {
        let mut argv = vec![if self.is_bash { "bash" } else { "sh" }];
        let mut text = OsString::new();
        match (self.has_prelude(), self.is_bash) {
            // Under sshd, bash would read `.bashrc` in place of `BASH_ENV`.
            (true, true) => argv.push("--norc"),
            (true, false) => text.push(sourcing()),
            (false, _) => {}
        }
        text.push(match self.is_text_apart {
            true => r#"eval " $__execgate_text""#.as_ref(),
            false => self.text,
        });
        argv.push("-c");
        // Text that starts like an option is still a command.
        argv.extend(matches!(text.as_bytes(), [b'-' | b'+', ..]).then_some("--"));
        argv.into_iter().map(OsString::from).chain([text]).collect()
    }

    /// Whether the text only starts one program. Bash then becomes that program, as it does bare.
    fn changes_nothing(&self, command: &Command) -> bool {
        let text = self.text.to_string_lossy();
        let name = text.split(' ').next().unwrap_or_default();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
        let functions = ["BASH_ENV", &format!("BASH_FUNC_{name}%%")];
        self.is_bash
            && !self.is_text_apart
            && !text.contains([';', '&', '|', '\n', '(', '{', '['])
            && !name.is_empty()
            && name.chars().all(is_plain)
            && !CHANGERS.split_whitespace().any(|it| it == name)
            && functions.iter().all(|it| variable(command, it).is_none())
    }

    /// Gives the shell its prelude, if it needs one. `command` has all its other variables.
    pub fn prepare(&self, command: &mut Command) -> Result<Option<Prelude>> {
        if !self.has_prelude() || self.changes_nothing(command) {
            return Ok(None);
        }
        let mut script = Vec::new();
        if self.is_text_apart {
            script.extend(assignment("__execgate_text", self.text));
        }
        if self.reports {
            let source = match self.is_bash {
                true => include_str!("prelude.bash"),
                false => include_str!("prelude.sh"),
            };
            // A shell reads slowly, so it is spared comments and indentation.
            let lines = source.split_inclusive('\n').map(str::trim_start);
            script.extend(lines.filter(|it| !it.starts_with('#')).flat_map(str::bytes));
        }
        if self.is_bash {
            script.extend(b"unset BASH_ENV\n");
            for name in HELD_BACK {
                if let Some(value) = variable(command, name) {
                    script.extend([&b"export "[..], &assignment(name, &value)].concat());
                    command.env_remove(name);
                }
            }
            script.extend(b"[[ -z ${BASH_ENV-} || ! -e ${BASH_ENV@P} ]] || . \"${BASH_ENV@P}\"\n");
            command.env("BASH_ENV", path());
        }
        if self.reports {
            script.extend(b"{ __execgate_report; } 2>&-\n");
            if has_word(self.text, "exec") {
                script.extend(b"__execgate_watch_exec\n");
            }
        }
        // sh reads on, into the reports.
        script.extend(b"return 0\n");
        let mut file = File::from(memfd_create("prelude", MFdFlags::MFD_CLOEXEC)?);
        file.write_all(&script)?;
        sys::inherited::add(&file, DESCRIPTOR)
            .with_context(|| format!("the shell needs descriptor {DESCRIPTOR} to be free"))?;
        let length = script.len() as u64;
        Ok(Some(Prelude { file, length }))
    }
}

impl Prelude {
    /// Call this once the shell has ended.
    pub fn left(mut self) -> Result<Left> {
        self.file.seek(SeekFrom::Start(self.length))?;
        let mut bytes = Vec::new();
        let length = self.file.take(MAX_REPORT_BYTES).read_to_end(&mut bytes)?;
        ensure!(
            (length as u64) < MAX_REPORT_BYTES,
            "the variables are too large"
        );
        let parts: Vec<_> = bytes.split(|&byte| byte == 0).collect();
        let reported = match parts[..] {
            [_, first, .., folder, last, []] if parts.len() % 2 == 1 => {
                let folder = folder.strip_suffix(b"\n").filter(|it| it.starts_with(b"/"));
                folder.zip(exports::parse(first).zip(exports::parse(last)))
            }
            _ => None,
        };
        let (folder, (first, last)) = reported.context("the shell did not say how it ended")?;
        Ok(Left {
            folder: OsString::from_vec(folder.to_vec()).into(),
            variables: difference(&first, &last),
        })
    }
}

fn difference(
    first: &BTreeMap<String, OsString>,
    last: &BTreeMap<String, OsString>,
) -> ChangedVariables {
    // execgate's own would set the task or the policy of any execgate that a later command starts.
    let is_carried = |name: &str| !SHELLS_OWN.contains(&name) && !name.starts_with("EXECGATE_");
    let names = first.keys().chain(last.keys());
    let changed = names.filter(|name| is_carried(name) && first.get(*name) != last.get(*name));
    let with_value = changed.map(|name| (name.clone(), last.get(name).cloned()));
    with_value.collect()
}

fn path() -> String {
    format!("/proc/self/fd/{DESCRIPTOR}")
}

fn sourcing() -> String {
    format!(". {}; ", path())
}

fn has_word(text: &OsStr, word: &str) -> bool {
    let mut words = text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    words.any(|it| it == word.as_bytes())
}

fn assignment(name: &str, value: &OsStr) -> Vec<u8> {
    let pieces: Vec<_> = value.as_bytes().split(|&byte| byte == b'\'').collect();
    [name.as_bytes(), b"='", &pieces.join(&br"'\''"[..]), b"'\n"].concat()
}

/// A variable as `command` will get it.
fn variable(command: &Command, name: &str) -> Option<OsString> {
    let set = command.get_envs().find(|(other, _)| *other == name);
    set.map_or_else(|| env::var_os(name), |(_, value)| value.map(Into::into))
}
