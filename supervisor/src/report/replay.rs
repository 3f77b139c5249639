//! Judging a logged decision again, under another policy.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use execgate_gate::decide::{DecidedAt, ExecFacts, Relative};
use execgate_gate::proc::view::OwnView;
use execgate_policy::{
    Action, Context, Decision, Executable, FileAccess, FileChange, HiddenFiles, Host, MatchedRule,
    Policy, Process, ShellInput, base_name, is_shell, shell_call,
};

use crate::config::setup::Setup;
use crate::output::text::quote_words;
use crate::store::audit::{AuditEntry, LoggedVerdict};

impl AuditEntry {
    /// What `policy` says to this entry. The log supplies the folder, workspace and ancestry;
    /// files and the environment are today's.
    pub fn replay(&self, policy: &Policy, setup: &Setup) -> Decision {
        self.as_then(setup, |context| self.decide(policy, context))
    }

    /// All that `policy` asks about in the entry's shell text.
    pub fn replay_questions(&self, policy: &Policy, setup: &Setup) -> Vec<MatchedRule> {
        let argv = self.exec.as_ref().and_then(|exec| exec.argv.as_ref());
        let argv = argv.unwrap_or(&self.argv);
        let is_shell_call = argv.first().is_some_and(|name| is_shell(base_name(name)));
        let text = match (&self.command, is_shell_call.then(|| shell_call(argv).input)) {
            (Some(command), _) => command,
            (None, Some(ShellInput::Command(at))) => &argv[at],
            (None, Some(_) | None) => &quote_words(argv),
        };
        self.as_then(setup, |context| policy.decide_command(text, context).asks)
    }

    fn as_then<T>(&self, setup: &Setup, judge: impl FnOnce(&Context) -> T) -> T {
        let host = Past {
            entry: self,
            today: OwnView {
                cwd: self.cwd.as_ref().map(PathBuf::from),
            },
        };
        judge(&Context {
            workspace: Path::new(&self.workspace),
            ..setup.context(&host)
        })
    }

    fn decide(&self, policy: &Policy, context: &Context) -> Decision {
        match (&self.exec, &self.command) {
            _ if self.layer == Some(DecidedAt::File) => self.replay_file_change(policy, context),
            (Some(exec), _) => self.replay_exec(exec, policy, context),
            (None, Some(command)) => policy.decide_command(command, context).decision,
            (None, None) if self.layer == Some(DecidedAt::Static) => {
                policy
                    .decide_command(&quote_words(&self.argv), context)
                    .decision
            }
            (None, None) => self.replay_exec(&ExecFacts::default(), policy, context),
        }
    }

    /// The entry as `policy` would have had it written.
    pub fn replayed(&self, policy: &Policy, setup: &Setup) -> Self {
        let decision = self.replay(policy, setup);
        let verdict = match &decision {
            Decision::Allow => LoggedVerdict::Allow,
            Decision::Warn(_) => LoggedVerdict::Warn,
            // The same question was settled then, one way or the other.
            Decision::Ask(rule)
                if self.verdict != LoggedVerdict::Warn
                    && self.rule.as_ref() == Some(&rule.rule) =>
            {
                self.verdict
            }
            Decision::Ask(_) => LoggedVerdict::Ask,
            Decision::Deny(_) => LoggedVerdict::Deny,
        };
        let mut entry = Self {
            verdict,
            rule: None,
            message: None,
            task_ended: self.task_ended && verdict == LoggedVerdict::Deny,
            ..self.clone()
        };
        if let Some(rule) = decision.rule() {
            entry.set_rule(verdict, rule);
            entry.argv.clone_from(&rule.argv);
        }
        entry
    }

    fn replay_file_change(&self, policy: &Policy, context: &Context) -> Decision {
        let path = Path::new(self.argv.first().map_or("", String::as_str));
        if self.rule.as_deref().is_some_and(HiddenFiles::is_rule) {
            return policy.decide_file_tool(FileAccess::Read, path, context);
        }
        let change = FileChange::new(path, path.is_dir());
        policy.decide(&Action::FileChange(&change), context)
    }

    fn replay_exec(&self, known: &ExecFacts, policy: &Policy, context: &Context) -> Decision {
        let argv = known.argv.as_ref().unwrap_or(&self.argv);
        let program = self.program.as_deref().unwrap_or_default();
        if let Some(signal) = as_signal(&known.called, program, argv) {
            return policy.decide(&signal, context);
        }
        let by = known.interpreter.as_ref();
        let by = by.map(|by| (by, names(&by.argv, &by.program), os_words(&by.argv)));
        let interpreter = by.as_ref().map(|(by, names, argv)| Executable {
            called: by.argv.first().unwrap_or(&by.program).as_ref(),
            path: Path::new(&by.program),
            names,
            argv,
            interpreter: None,
            is_agent: by.is_agent,
        });
        let exec = Executable {
            called: known.called.as_ref(),
            path: Path::new(program),
            names: &match known.names.is_empty() {
                true => names(argv, program),
                false => os_words(&known.names),
            },
            argv: &os_words(argv),
            interpreter: interpreter.as_ref(),
            is_agent: known.is_agent,
        };
        policy.decide(&Action::Exec(&exec), context)
    }
}

/// A shell's `kill` builtin is logged under a name and path that no search of `PATH` gives.
fn as_signal(called: &str, program: &str, argv: &[String]) -> Option<Action<'static>> {
    let ("kill", "/bin/kill", [_, signal, target]) = (called, program, argv) else {
        return None;
    };
    Some(Action::Signal {
        signal: signal.strip_prefix('-')?.parse().ok()?,
        target: target.parse().ok()?,
    })
}

fn os_words(words: &[String]) -> Vec<OsString> {
    words.iter().map(OsString::from).collect()
}

fn names(argv: &[String], program: &str) -> Vec<OsString> {
    let paths = argv.first().map(String::as_str).into_iter();
    let paths = paths.chain([program]);
    paths.map(|path| base_name(path).into()).collect()
}

/// The machine as it was for a logged process, as far as that is known.
struct Past<'a> {
    entry: &'a AuditEntry,
    today: OwnView,
}

impl Host for Past<'_> {
    fn cwd(&self) -> Option<PathBuf> {
        self.today.cwd()
    }

    fn var(&self, name: &str) -> Option<String> {
        Some(self.var_os(name)?.to_string_lossy().into_owned())
    }

    fn var_os(&self, name: &str) -> Option<OsString> {
        match name {
            "PWD" => self.entry.cwd.clone().map(Into::into),
            _ => self.today.var_os(name),
        }
    }

    fn is_execgate(&self, file: &Path) -> bool {
        self.today.is_execgate(file)
    }

    /// The log puts masks of its own in place of values, which the command did not have.
    fn is_secret(&self, _name: &str, _text: &str) -> bool {
        self.entry.rule.as_deref() == Some(MatchedRule::MASK)
    }

    fn list_names(&self, folder: &Path) -> Vec<OsString> {
        self.today.list_names(folder)
    }

    fn entry(&self, path: &Path) -> Option<execgate_policy::Entry> {
        // The program existed then, even if it was a temporary one.
        self.today.entry(path).or_else(|| {
            let program = Path::new(self.entry.program.as_ref()?);
            match program.strip_prefix(path).ok()?.iter().next() {
                Some(_) => Some(execgate_policy::Entry::Folder),
                None => Some(execgate_policy::Entry::File { executable: true }),
            }
        })
    }

    fn list(&self, folder: &Path) -> Vec<String> {
        self.today.list(folder)
    }

    fn shebang(&self, file: &Path) -> Option<String> {
        self.today.shebang(file)
    }

    fn read_bytes(&self, file: &Path) -> Option<Vec<u8>> {
        self.today.read_bytes(file)
    }

    fn parents(&self) -> Vec<Process> {
        let process = |ancestor: &Relative| Process {
            path: PathBuf::from(&ancestor.program),
            argv: ancestor.argv.clone(),
            is_agent: ancestor.is_agent,
        };
        let ancestors = self.entry.exec.iter().flat_map(|exec| &exec.ancestors);
        ancestors.map(process).collect()
    }
}
