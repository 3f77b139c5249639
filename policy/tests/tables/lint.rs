//! `Policy::lint`.

use execgate_policy::Policy;

use crate::world::{World, world};

fn findings(shell: &str) -> Vec<String> {
    world(shell)
        .policy
        .lint()
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn every_pack_passes_its_examples_and_breaks_no_build() {
    let all = "packs = ['core', 'workspace', 'privilege', 'interactive', 'pipe-to-shell', 'cloud', 'database', 'remote', 'discard']";
    assert_eq!(findings(all), [""; 0]);
}

#[test]
fn the_starter_is_clean_with_its_examples_switched_on() {
    let is_setting = |line: &str| line.starts_with("[[") || line.split(' ').nth(1) == Some("=");
    let lines = Policy::STARTER.lines().map(|line| {
        line.strip_prefix("# ")
            .filter(|line| is_setting(line))
            .unwrap_or(line)
    });
    for text in [Policy::STARTER, &lines.collect::<Vec<_>>().join("\n")] {
        assert_eq!(Policy::parse(text, "starter").unwrap().lint(), []);
    }
}

#[test]
fn faults_are_found() {
    let rule = |rest: &str| format!("[[rule]]\nid = 'r'\nmessage = 'm'\nprogram = 'a'\n{rest}");
    let rows = [
        (
            "blocked_commands = ['rm']".into(),
            "3: warning: `blocked_commands:rm` refuses `rm -f conftest.o`, which breaks `configure`",
        ),
        (
            "blocklist_globs = ['git reset --hard']".into(),
            "breaks `git stash`",
        ),
        (
            "blocklist_globs = ['/sbin/halt']".into(),
            "leave out the folder",
        ),
        ("blocklist_globs = ['a \"b\"']".into(), "has quotes"),
        ("blocklist_patterns = ['a && b']".into(), "across commands"),
        (
            "packs = ['cloud']".into(),
            "3: warning: `packs` leaves out `core`",
        ),
        ("packs = []".into(), "3: warning: `packs` leaves out `core`"),
        (
            "blocklist_globs = ['Bash(git push:*)']".into(),
            "matches no command; write `git push`",
        ),
        ("mode = 'allowlist'".into(), "the allowlist is empty"),
        (
            "allowed_commands = ['a']".into(),
            "do nothing in blocklist mode",
        ),
        (
            rule("refuses = ['b']"),
            "7: error: rule `r` does not refuse `b`",
        ),
        (rule("permits = ['env a']"), "which it should permit"),
        (
            rule("action = 'warn'\npermits = ['a']"),
            "which it should permit",
        ),
        (
            "[actions]\n'core.git-clear' = 'ask'".into(),
            "4: warning: `core.git-clear` names no rule, list entry or pack of this file; did you mean `core.git-clean`?",
        ),
        (
            "[actions]\nsyntax = 'warn'\ncore = 'ask'\n'*' = 'warn'".into(),
            "`syntax` names no rule",
        ),
        (rule("permits = ['(']"), "cannot be checked"),
        (rule("subcommand = '-x'"), "move it to `flags`"),
        (
            rule("flags = '-x'\nunless = [{ flags = '-x' }]"),
            "cannot match",
        ),
    ];
    for (shell, expected) in rows {
        let found = findings(&shell);
        assert!(
            found.len() == 1 && found[0].contains(expected),
            "{shell}: {found:?}"
        );
    }
    assert!(findings("blocklist_patterns = ['a|']")[0].contains("every command"));
    assert_eq!(
        findings(&rule("parent = ['./x', 'make all']\nrefuses = ['a']")),
        [""; 0]
    );
    assert_eq!(
        findings("match = 'text'\nblocklist_patterns = ['a && b']"),
        [""; 0]
    );
}

#[test]
fn a_mistyped_program_is_reported() {
    let world = World::of(
        "version = 1
        shell.blocked_commands = ['zap.', '.']
        rule = [{ id = 'a', program = 'ｚｏｐ', message = 'No.' }]",
    );
    let rules = world.policy.lint().into_iter().map(|found| found.rule);
    assert_eq!(Vec::from_iter(rules), ["blocked_commands:zap.", "a"]);
}
