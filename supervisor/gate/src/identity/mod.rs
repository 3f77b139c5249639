//! What an exec really runs: the program behind a link, a copy, a `#!` line, a multi-call binary
//! or the dynamic loader.
//!
//! One exec can stand for several programs, and each program can have several names. The policy is
//! asked about all of them. After `cp /bin/rm ./tidy`, running `./tidy` is one program named both
//! `tidy` and `rm`, because `index.rs` knows the content. `busybox rm x` is two programs, `busybox`
//! and then `rm`, because `kinds.rs` knows that busybox runs the applet that it is given.

mod index;
mod kinds;
mod known;
mod program;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use execgate_policy::{Host, Policy, ShellInput, shell_call};

use crate::proc::files;
use crate::proc::image::LoadedImage;
use crate::proc::view::{FoundFile, ProcessView, lossy};
pub use index::ProgramIndex;
use index::{CalledFile, Stamp};
use kinds::ProgramKind;
pub use kinds::is_multi_call_name;
use known::Loader;
pub use program::{IdentifiedProgram, KEPT_ARGUMENT_BYTES, is_descriptor_path, plain_name};

/// The kernel follows five `#!` lines, and each puts up to two words before the script's path.
const MAX_INTERPRETER_WORDS: usize = 10;
const MAX_LEARNED_AT_ONCE: usize = 64;
/// A loader is small, and is not itself loaded by one.
const MAX_LOADER_SIZE: u64 = 2 << 20;

/// Works out the programs of one exec.
pub struct Identifier<'a> {
    policy: &'a Policy,
    index: &'a mut ProgramIndex,
    caller: &'a ProcessView<'a>,
    programs: Vec<IdentifiedProgram>,
}

impl<'a> Identifier<'a> {
    pub fn new(
        policy: &'a Policy,
        index: &'a mut ProgramIndex,
        caller: &'a ProcessView<'a>,
    ) -> Self {
        Self {
            policy,
            index,
            caller,
            programs: Vec::new(),
        }
    }

    /// The programs that `load` starts: the loaded image first, and each later one run by the one
    /// before it.
    pub fn identify(mut self, load: &LoadedImage) -> io::Result<Vec<IdentifiedProgram>> {
        let image = Stamp::of(&fs::metadata(&load.file.access)?);
        let scripts = self.scripts(load, image);
        let called = match scripts.is_empty() {
            true => load.called.as_os_str(),
            false => &load.argv[0],
        };
        let may_be_loader = !load.has_loader && image.size <= MAX_LOADER_SIZE;
        let kind = self.add(called, &load.file, image, &load.argv, may_be_loader);
        match kind {
            ProgramKind::Loader(loader) => self.add_loaded(loader, &load.argv),
            // A file that we cannot read could be a loader or a multi-call program in disguise.
            ProgramKind::Unreadable => {
                let mut operands = 1..load.argv.len().min(MAX_INTERPRETER_WORDS);
                operands.any(|at| {
                    self.add_if_guarded(self.open(Path::new(&load.argv[at])), &load.argv[at..])
                });
            }
            ProgramKind::Plain | ProgramKind::MultiCall(_) | ProgramKind::Proxy => {
                if scripts.is_empty() {
                    self.add_shell_operand(&load.argv);
                }
            }
        }
        for (at, (file, stamp)) in scripts {
            self.add(&load.argv[at], &file, stamp, &load.argv[at..], false);
        }
        self.learn(load, image);
        Ok(self.programs)
    }

    fn open(&self, path: &Path) -> Option<(FoundFile, Stamp)> {
        let file = self.caller.locate(path)?;
        let stamp = Stamp::of(&fs::metadata(&file.access).ok()?);
        Some((file, stamp))
    }

    /// The scripts that led to `image`, innermost first, each with its place in argv.
    fn scripts(&self, load: &LoadedImage, image: Stamp) -> Vec<(usize, (FoundFile, Stamp))> {
        let mut scripts = Vec::new();
        let end = load.argv.len().min(MAX_INTERPRETER_WORDS + 1);
        let mut next = (1..end).find(|&at| load.called.as_os_str() == load.argv[at]);
        while let Some(at) = next {
            // A binary can look like a script here, by repeating its path among its arguments and then
            // having that file removed.
            let file = self.open(Path::new(&load.argv[at]));
            let Some(file) = file.filter(|(_, stamp)| *stamp != image) else {
                break;
            };
            // Its interpreter is one or two words before it, and is a script too unless it is first.
            let line = files::shebang(&file.0.access);
            let is_interpreter = |&before: &usize| match &line {
                Some(line) => {
                    line.split([' ', '\t']).next() == Some(&load.argv[before].to_string_lossy())
                }
                None => self.open(Path::new(&load.argv[before])).is_some(),
            };
            next = (at.saturating_sub(2).max(1)..at).find(is_interpreter);
            scripts.insert(0, (at, file));
        }
        scripts
    }

    /// Adds the program that `argv` starts with: by its name alone if its file was not found.
    fn add_named(&mut self, called: &OsStr, file: Option<(FoundFile, Stamp)>, argv: &[OsString]) {
        match file {
            Some((file, stamp)) => {
                self.add(called, &file, stamp, argv, false);
            }
            None => self.programs.push(IdentifiedProgram {
                called: called.into(),
                path: called.into(),
                names: vec![plain_name(called).into()],
                argv: argv.to_vec(),
            }),
        }
    }

    /// Adds the program that `argv` starts with, if the policy names it. Returns whether it does.
    fn add_if_guarded(&mut self, file: Option<(FoundFile, Stamp)>, argv: &[OsString]) -> bool {
        let before = self.programs.len();
        self.add_named(&argv[0], file, argv);
        let mut names = self.programs[before..]
            .iter()
            .flat_map(|program| &program.names);
        let is_guarded = names.any(|name| self.policy.guards(&lossy(name)));
        if !is_guarded {
            self.programs.truncate(before);
        }
        is_guarded
    }

    fn add(
        &mut self,
        called: &OsStr,
        file: &FoundFile,
        stamp: Stamp,
        argv: &[OsString],
        may_be_loader: bool,
    ) -> ProgramKind {
        let path = visible_path(&file.path);
        let real = plain_name(path.as_os_str());
        let argv0 = argv
            .first()
            .map(|word| plain_name(word))
            .unwrap_or_default();
        let argv0 = argv0.trim_start_matches('-').to_owned();
        let name = if is_descriptor_path(called) {
            real.clone()
        } else {
            plain_name(called)
        };
        let subject = CalledFile {
            file,
            stamp,
            called: &name,
            argv0: &argv0,
        };
        let aliases = self.index.aliases(&subject, self.policy);

        // Reading the file is worth it only where its kind could change the verdict.
        let operand = argv.get(1).map(|word| plain_name(word)).unwrap_or_default();
        let could_be_applet = |word: &str| {
            self.policy.guards(word.trim_start_matches('-')) || is_multi_call_name(word)
        };
        let kind_matters = may_be_loader
            || !aliases.is_empty()
            || is_multi_call_name(&real)
            || argv0 != name && self.policy.guards(&argv0)
            || could_be_applet(&operand) && !subject.is_installed();
        let kind = if kind_matters {
            self.index.scan(self.policy);
            self.index.kind(&subject)
        } else {
            ProgramKind::Plain
        };

        let mut push = |mut names: Vec<String>, argv: Vec<OsString>| {
            names.dedup();
            self.programs.push(IdentifiedProgram {
                called: called.into(),
                path: path.clone(),
                names: names.into_iter().map(OsString::from).collect(),
                argv,
            });
        };
        match kind {
            ProgramKind::MultiCall(program) => match program.applet(argv) {
                Some((applet, rest)) => {
                    let argv = [&[applet.clone().into()], rest].concat();
                    let own_argv = [&[program.name.into()], &argv[..]].concat();
                    push(vec![program.name.into()], own_argv);
                    let as_called = Some(name)
                        .filter(|name| program.reads_path && !name.starts_with(program.name));
                    push([applet].into_iter().chain(as_called).collect(), argv);
                }
                None => push(vec![name, program.name.into()], argv.to_vec()),
            },
            ProgramKind::Proxy => push(vec![name, argv0], argv.to_vec()),
            ProgramKind::Unreadable => {
                push([vec![name, real, argv0], aliases].concat(), argv.to_vec())
            }
            ProgramKind::Plain | ProgramKind::Loader(_) => {
                push([vec![name, real], aliases].concat(), argv.to_vec());
            }
        }
        kind
    }

    fn add_loaded(&mut self, loader: &Loader, argv: &[OsString]) {
        let variable = loader.inspect_variable;
        let only_lists = variable.is_some_and(|name| self.caller.var(name).is_some());
        let Some(operand) = loader.operand(argv).filter(|_| !only_lists) else {
            return;
        };
        let option = |name| kinds::option_value(&argv[..argv.len() - operand.len()], name);
        let program = Path::new(&operand[0]);
        let libraries = option("--library-path").map(lossy);
        let libraries = libraries.or_else(|| self.caller.var("LD_LIBRARY_PATH"));
        let folders = libraries.iter().flat_map(|list| list.split(':'));
        let searched = folders.filter(|_| program.iter().count() == 1).chain([""]);
        let found = searched
            .map(Path::new)
            .find_map(|folder| self.open(&folder.join(program)));
        let mut own_argv = operand.to_vec();
        own_argv[0] = option("--argv0").unwrap_or(&operand[0]).to_owned();
        self.add_named(&operand[0], found, &own_argv);
    }

    /// `sh ./rm` runs the script `rm` just as `./rm` does.
    fn add_shell_operand(&mut self, argv: &[OsString]) {
        let Some(shell) = self.programs.last().filter(|last| last.is_shell()) else {
            return;
        };
        let ShellInput::File(at) = shell_call(&shell.words()).input else {
            return;
        };
        let argv = &argv[argv.len().saturating_sub(shell.argv.len() - at)..];
        if let Some(file) = self.open(Path::new(&argv[0])) {
            self.add_if_guarded(Some(file), argv);
        }
    }

    /// Indexes the guarded programs that this exec runs or names, before they can be copied.
    fn learn(&mut self, load: &LoadedImage, image: Stamp) {
        let is_guarded = |path: &&Path| {
            path.file_name()
                .and_then(OsStr::to_str)
                .is_some_and(|name| self.policy.guards(name))
        };
        let is_new = |called: &&Path| !self.index.knows(image, called);
        let named = Some(load.called.as_path())
            .filter(is_new)
            .into_iter()
            .chain(load.argv.iter().skip(1).map(Path::new));
        for path in named.filter(is_guarded).take(MAX_LEARNED_AT_ONCE) {
            if let Some(file) = self.caller.locate(path) {
                self.index.scan(self.policy);
                let cwd = path.is_relative().then(|| self.caller.cwd()).flatten();
                self.index.learn(&cwd.unwrap_or_default().join(path), &file);
            }
        }
    }
}

/// The kernel adds a note to the path of a file that has lost its name.
fn visible_path(path: &Path) -> PathBuf {
    let unlinked = path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"));
    unlinked.map_or_else(|| path.to_owned(), PathBuf::from)
}
