//! The machine that the tables are judged on.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use execgate_policy::{
    Action, CommandDecision, Context, Decision, Entry, Executable, MatchedRule, MemoryHost, Policy,
    Process, split_words,
};

pub const NAMES: &str = r#"packs = []
blocked_commands = ["rm", "del", "format", "shutdown", "reboot", "kill"]"#;
const PROGRAM: Entry = Entry::File { executable: true };

pub struct World {
    pub policy: Policy,
    pub host: MemoryHost,
    pub workspace: PathBuf,
    protected: Vec<PathBuf>,
}

/// A versioned policy with `shell` as the start of its `[shell]` table.
pub fn world(shell: &str) -> World {
    World::of(&format!("version = 1\n[shell]\n{shell}"))
}

impl World {
    pub fn of(text: &str) -> Self {
        let mut host =
            MemoryHost::new("/home/me/app").with_var("PATH", "/home/me/app/bin:/usr/bin");
        for folder in [
            "/home/me/app/src",
            "/home/me/app/build",
            "/home/me/app/.git",
            "/home/me/notes",
        ] {
            host = host.with_entry(folder, Entry::Folder);
        }
        for name in [
            "git",
            "ls",
            "rm",
            "sh",
            "bash",
            "env",
            "curl",
            "cargo",
            "python3.11",
            "node",
            "find",
            "timeout",
        ] {
            host = host.with_entry(Path::new("/usr/bin").join(name), PROGRAM);
        }
        let host = host
            .with_entry("/home/me/app/build/home", Entry::Symlink("../..".into()))
            .with_entry("/home/me/app/build/loop", Entry::Symlink("loop".into()))
            .with_entry(
                "/home/me/app/build/tool",
                Entry::Symlink("/usr/bin/rm".into()),
            )
            .with_entry("/home/me/app/build/disk", Entry::Symlink("/dev/odd".into()))
            .with_entry("/dev/odd", Entry::BlockDevice);
        Self {
            policy: Policy::parse(text, "policy.toml").unwrap(),
            host,
            workspace: "/home/me/app".into(),
            protected: vec![
                "/home/me/.config/execgate/policy.toml".into(),
                "/home/me/.local/state/execgate".into(),
            ],
        }
    }

    pub fn with(self, change: impl FnOnce(MemoryHost) -> MemoryHost) -> Self {
        Self {
            host: change(self.host),
            ..self
        }
    }

    pub fn with_program(self, path: &str) -> Self {
        self.with(|host| host.with_entry(path, PROGRAM))
    }

    pub fn context<'a>(&'a self, host: &'a MemoryHost) -> Context<'a> {
        Context {
            workspace: &self.workspace,
            home: Some(Path::new("/home/me")),
            protected: &self.protected,
            host,
        }
    }

    pub fn decide_command(&self, command: &str) -> CommandDecision {
        self.policy
            .decide_command(command, &self.context(&self.host))
    }

    pub fn decide(&self, action: Action) -> Decision {
        self.policy.decide(&action, &self.context(&self.host))
    }

    pub fn refusal(&self, command: &str) -> MatchedRule {
        match self.decide_command(command).decision {
            Decision::Deny(refusal) => *refusal,
            other => panic!("{command}: {other:?}"),
        }
    }

    /// Judges the last of a line of execs joined by ` >> `, each the parent of the next. A program
    /// with no folder is in /usr/bin, `@` marks the agent, and `CALLED=FILE` gives a link.
    pub fn exec(&self, line: &str) -> Decision {
        let mut processes = line.rsplit(" >> ").map(|command| {
            let mut argv = split_words(command.trim_start_matches('@')).unwrap();
            let word = argv[0].clone();
            let (called, file) = word.split_once('=').unwrap_or((&word, &word));
            called.clone_into(&mut argv[0]);
            Process {
                path: Path::new("/usr/bin").join(file),
                argv,
                is_agent: command.starts_with('@'),
            }
        });
        let own = processes.next().unwrap();
        let host = processes.fold(self.host.clone(), MemoryHost::with_parent);
        let called = Path::new("/usr/bin").join(&own.argv[0]);
        let names = [&called, &own.path].map(|path| path.file_name().unwrap().to_owned());
        let exec = Executable {
            called: called.as_os_str(),
            path: &own.path,
            names: &names,
            argv: &Vec::from_iter(own.argv.iter().map(OsString::from)),
            interpreter: None,
            is_agent: own.is_agent,
        };
        self.policy
            .decide(&Action::Exec(&exec), &self.context(&host))
    }

    /// Each line is a [`written`] decision and a command, in which `⏎` is a line break.
    #[track_caller]
    pub fn checks(&self, table: &str) {
        compare(table, |command| self.check(command));
    }

    /// The [`written`] decision on a command, or `defer`.
    pub fn check(&self, command: &str) -> String {
        match self.decide_command(command) {
            CommandDecision {
                decision: Decision::Allow,
                deferred: Some(_),
                ..
            } => "defer".to_owned(),
            decided => written(&decided.decision),
        }
    }

    /// Each line is a [`written`] decision and a line of execs.
    #[track_caller]
    pub fn execs(&self, table: &str) {
        compare(table, |line| written(&self.exec(line)));
    }
}

/// A decision as the tables write it. Only a refusal that is no attempt goes by its id alone.
pub fn written(decision: &Decision) -> String {
    match decision {
        Decision::Allow => "allow".to_owned(),
        Decision::Warn(found) => format!("warn [{}]", found.rule),
        Decision::Ask(found) => format!("ask [{}]", found.rule),
        Decision::Deny(found) if found.is_attempt() => format!("deny [{}]", found.rule),
        Decision::Deny(found) => found.rule.clone(),
    }
}

#[track_caller]
pub fn compare(table: &str, judge: impl Fn(&str) -> String) {
    let rows = table
        .lines()
        .filter_map(|line| line.trim_start().split_once(' '));
    let wrong = rows.filter_map(|(kind, rest)| {
        let (expected, command) = match (kind, rest.split_once("] ")) {
            ("deny" | "ask" | "warn", Some((rule, command))) if rest.starts_with('[') => {
                (format!("{kind} {rule}]"), command)
            }
            _ => (kind.to_owned(), rest),
        };
        let actual = judge(&command.trim_start().replace('⏎', "\n"));
        (actual != expected).then(|| format!("{expected} {command}\n    got {actual}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}
