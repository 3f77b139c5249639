//! Judging an exec.

use std::ffi::OsString;
use std::path::Path;

use execgate_policy::{
    Action, Context, Decision, Entry, Executable, Host, Policy, Process, WatchedSignals,
    is_harness, split_words,
};

use crate::world::{NAMES, world};

fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(OsString::from).collect()
}

#[test]
fn a_refusal_under_any_name_stands() {
    let world = world(NAMES);
    world.execs(
        r#"
        deny [blocked_commands:rm] rm x
        deny [blocked_commands:rm] tidy=rm x
        deny [blocked_commands:shutdown] rm=shutdown
        deny [blocked_commands:rm] bash -c 'ls; rm x'
        deny [blocked_commands:rm] tidy=bash -c 'rm x'
        deny [blocked_commands:rm] ssh host rm x
        deny [blocked_commands:rm] systemd-run rm x
        deny [blocked_commands:rm] memcheck-amd64-linux -q rm x
        allow rm -f
        allow bash -c '$x; ('
        allow bash script.sh
        allow find . -exec rm {} +
        "#,
    );
    let in_text = |line| matches!(world.exec(line), Decision::Deny(refusal) if refusal.in_text);
    assert!(in_text("sh -c 'rm x'") && !in_text("rm x"));
}

#[test]
fn a_scripts_interpreter_is_judged_too() {
    let (perl, tool) = (words("perl"), words("tool"));
    let interpreter = Executable {
        called: "/usr/bin/perl".as_ref(),
        path: Path::new("/usr/bin/perl"),
        names: &perl,
        argv: &[],
        interpreter: None,
        is_agent: false,
    };
    let script = Executable {
        called: "/usr/bin/tool".as_ref(),
        path: Path::new("/usr/bin/tool"),
        names: &tool,
        argv: &tool,
        interpreter: Some(&interpreter),
        ..interpreter
    };
    assert!(matches!(
        world("blocked_commands = ['perl']").decide(Action::Exec(&script)),
        Decision::Deny(refusal) if refusal.rule == "blocked_commands:perl"
    ));
    assert_eq!(
        world("mode = 'allowlist'\nallowed_commands = ['tool']").decide(Action::Exec(&script)),
        Decision::Allow
    );
}

#[test]
fn a_parent_exception_cannot_be_forged() {
    world("").execs(
        r#"
        allow git stash >> git reset --hard -q
        allow git -c user.name=x -C a stash -u >> git clean --force -d
        allow git-stash=git >> git reset --hard
        deny [core.git-reset-hard] git reset --hard
        deny [core.git-reset-hard] git status >> git reset --hard
        deny [core.git-reset-hard] /home/me/app/git stash >> git reset --hard
        deny [core.git-reset-hard] /tmp/git stash >> git reset --hard
        deny [core.git-reset-hard] git=python3.11 stash >> git reset --hard
        deny [core.git-reset-hard] git -c alias.x='reset --hard' x stash >> git reset --hard
        deny [core.git-reset-hard] git -c core.fsmonitor='git reset --hard' stash >> sh -c 'git reset --hard'
        deny [core.git-reset-hard] git stash >> sh .git/hooks/post-index-change >> git reset --hard
        "#,
    );
    world("[[rule]]\nid = 'r'\nmessage = 'm'\nprogram = 'curl'\nparent = 'make'").execs(
        "deny [r] make >> sh -c x >> env curl >> curl \n deny [r] make >> sh -c curl \n allow bash >> curl",
    );
}

#[test]
fn the_default_policy_after_the_shell_has_expanded() {
    world("").execs(
        r#"
        deny [core.delete] rm -rf /home/me/app /home/me/notes
        deny [core.delete] rm -rf build src
        deny [core.disk] mkfs.xfs /dev/sdb
        deny [core.git-force-push] git-push=git -f
        deny [core.kill-all] kill -9 -1
        deny [core.delete] bfs=/opt/claude -S dfs -regextype findutils-default . -delete
        allow dpkg -i a.deb >> rm -rf -- /var/lib/dpkg/tmp.ci
        allow rm -rf build conftest.o
        allow kill -9 42
        "#,
    );
    world("packs = ['interactive']").execs(
        "allow python3 \n allow timeout 5 >> tail -f a \n deny [interactive.follow] tail -f a",
    );
}

#[test]
fn a_disabled_shell_leaves_only_the_harness() {
    world("enabled = false").execs("allow @claude \n allow @claude >> git status \n disabled @claude >> bash -c ls \n disabled @ls");
}

#[test]
fn harnesses_are_recognised() {
    let is = |path: &str, line: &str| is_harness(Path::new(path), &split_words(line).unwrap());
    assert!(
        is("/opt/claude.exe", "claude -p go")
            && is("/h/.local/share/claude/versions/2.1.0", "claude")
    );
    assert!(
        is(
            "/usr/bin/node",
            "node --max-old-space-size=1 /opt/bin/gemini"
        ) && is("/usr/bin/python3.11", "python /v/bin/mini")
    );
    assert!(
        !is("/opt/claude.exe", "ugrep x")
            && !is("/usr/bin/node", "node app.js")
            && !is("/usr/bin/cat", "cat mini")
    );
}

#[test]
fn a_harness_only_carries_the_command() {
    world("blocklist_patterns = ['DROP TABLE', '^tmux']").execs(
        r#"
        allow @claude -p 'DROP TABLE'
        allow @codex >> codex-linux-sandbox=codex -- bash -c 'echo DROP TABLE'
        allow @codex >> bwrap --setenv A 'DROP TABLE' true
        deny [blocklist_patterns:^tmux] @codex >> tmux ls
        deny [blocklist_patterns:DROP TABLE] @codex >> bash -c x >> /home/me/app/codex 'DROP TABLE'
        "#,
    );
}

#[test]
fn signals_are_watched_only_where_a_rule_needs_them() {
    let watched = |shell| world(shell).policy.watched_signals();
    assert_eq!(watched("packs = []"), WatchedSignals::None);
    assert_eq!(watched(""), WatchedSignals::ToEveryone);
    assert_eq!(watched(NAMES), WatchedSignals::All);
    assert_eq!(
        watched("blocklist_globs = ['kill -9']"),
        WatchedSignals::All
    );
    assert_eq!(
        watched("[[rule]]\nid = 'r'\nmessage = 'm'\nprogram = 'kill'"),
        WatchedSignals::All
    );
    let signal = Action::Signal {
        signal: 9,
        target: 42,
    };
    assert_eq!(world("mode = 'allowlist'").decide(signal), Decision::Allow);
    world("mode = 'allowlist'").execs("deny [allowlist] kill -9 42");
    let policy = Policy::builtin();
    assert!(policy.guards("mkfs.ext4") && !policy.guards("ls"));
}

#[test]
fn a_program_that_no_rule_names_costs_no_look_at_the_machine() {
    struct Untouchable;
    impl Host for Untouchable {
        fn cwd(&self) -> Option<std::path::PathBuf> {
            unreachable!()
        }
        fn var(&self, _: &str) -> Option<String> {
            unreachable!()
        }
        fn entry(&self, _: &Path) -> Option<Entry> {
            unreachable!()
        }
        fn list(&self, _: &Path) -> Vec<String> {
            unreachable!()
        }
        fn shebang(&self, _: &Path) -> Option<String> {
            unreachable!()
        }
        fn parents(&self) -> Vec<Process> {
            unreachable!()
        }
    }
    let context = Context {
        workspace: Path::new("/w"),
        home: None,
        protected: &[],
        host: &Untouchable,
    };
    for line in ["true", "cc -o a a.c", "git status", "sed s/a/b/ f"] {
        let argv = words(line);
        let exec = Executable {
            called: "/bin/x".as_ref(),
            path: Path::new("/bin/x"),
            names: &argv[..1],
            argv: &argv,
            interpreter: None,
            is_agent: false,
        };
        assert_eq!(
            Policy::builtin().decide(&Action::Exec(&exec), &context),
            Decision::Allow
        );
    }
}

#[test]
fn an_applet_that_starts_applets_is_followed() {
    let (path, argv) = (Path::new("/bin/busybox"), words("busybox xargs rm"));
    let image = Executable {
        called: "/bin/busybox".as_ref(),
        path,
        names: &argv[..1],
        argv: &argv,
        interpreter: None,
        is_agent: false,
    };
    let applet = Executable {
        names: &argv[1..2],
        argv: &argv[1..],
        interpreter: Some(&image),
        ..image
    };
    assert!(
        matches!(world(NAMES).decide(Action::Exec(&applet)), Decision::Deny(refusal) if refusal.rule == "blocked_commands:rm")
    );
}
