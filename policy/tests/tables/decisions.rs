//! Warning, asking and denying, and which of several matches decides.

use std::path::Path;

use execgate_policy::{Action, Decision, FileChange, MatchedRule, Policy, Source};

use crate::world::{World, world, written};

/// Each of its rules matches the flag of its name, and the mildest comes first.
const THREE_RULES: &str = "
    [[rule]]\nid = 'w'\nmessage = 'm'\nflags = '-w'\nprogram = 'tool'\naction = 'warn'
    [[rule]]\nid = 'a'\nmessage = 'm'\nflags = '-a'\nprogram = 'tool'\naction = 'ask'
    [[rule]]\nid = 'b'\nmessage = 'm'\nflags = '-b'\nprogram = 'tool'\naction = 'ask'
    [[rule]]\nid = 'd'\nmessage = 'm'\nflags = '-d'\nprogram = 'tool'\n";

fn layered(files: [&str; 2]) -> World {
    let sources = files.map(|shell| Source {
        name: "layer".into(),
        text: format!("version = 1\n[shell]\n{shell}"),
    });
    let mut world = world("");
    world.policy = Policy::from_sources(&sources).unwrap();
    world
}

#[track_caller]
fn in_text_and_at_the_gate(world: &World, table: &str) {
    world.checks(table);
    world.execs(table);
}

#[test]
fn decisions_are_ordered_and_the_first_wins_a_tie() {
    let all = |id| {
        let rule = || Box::new(MatchedRule::new(id, "", &[]));
        [
            Decision::Allow,
            Decision::Warn(rule()),
            Decision::Ask(rule()),
            Decision::Deny(rule()),
        ]
    };
    for (left, first) in all("first").iter().enumerate() {
        for (right, second) in all("second").iter().enumerate() {
            let expected = if right > left { second } else { first };
            assert_eq!(&first.clone().strictest(second.clone()), expected);
        }
    }
}

#[test]
fn the_strictest_rule_and_invocation_decide() {
    let world = world(THREE_RULES);
    in_text_and_at_the_gate(
        &world,
        "warn [w] tool -w
         ask [a] tool -w -b -a
         deny [d] tool -w -a -d
         ask [b] sh -c 'tool -w; tool -b; tool -a; tool -w'
         deny [d] sh -c 'tool -a; env tool -d'
         deny [core.delete] sh -c 'tool -a; rm -r /'
         ask [a] ssh host tool -a",
    );
    world.checks("ask [a] x=-a; tool -w $x \n syntax tool -a; (");
}

#[test]
fn the_strictest_list_entry_and_name_decide() {
    let world = world(
        r"blocked_commands = ['tidy', 'ssh', 'rm']
        forbidden_patterns = { mild = '', 'curl.*\|' = '' }
        blocklist_patterns = ['harsh', '\| sh']
        [actions]
        'forbidden_patterns:*' = 'warn'
        'blocked_commands:tidy' = 'warn'
        'blocked_commands:ssh' = 'ask'",
    );
    in_text_and_at_the_gate(
        &world,
        r"warn [forbidden_patterns:mild] tidy mild
          ask [blocked_commands:ssh] ssh mild
          deny [blocklist_patterns:harsh] tidy mild harsh
          deny [blocked_commands:rm] ssh host rm x
          warn [forbidden_patterns:curl.*\|] bash -c 'curl x | wc'
          deny [blocklist_patterns:\| sh] bash -c 'curl x | sh'",
    );
    world.execs("deny [blocked_commands:rm] tidy=rm x");
}

#[test]
fn the_plain_search_finds_the_strictest() {
    let world = world(
        "match = 'text'\nblocked_commands = ['aa', 'bb']\nblocklist_patterns = ['cc']\n[actions]\n'*' = 'warn'\n'*:bb' = 'ask'",
    );
    in_text_and_at_the_gate(
        &world,
        "warn [blocklist_patterns:cc] sh -c ': aa cc' \n ask [blocked_commands:bb] sh -c ': cc aa bb'",
    );
}

#[test]
fn the_most_specific_key_sets_the_action() {
    let world = world(&format!(
        "packs = ['core', 'cloud']\nblocklist_globs = ['x [a]*']\n{THREE_RULES}
        [actions]
        'core.git-clean' = 'warn'
        'core.git-*' = 'deny'
        core = 'ask'
        '*' = 'warn'
        '[bc][a-z][a-z][a-z]*' = 'warn'
        'cloud.*' = 'warn'
        '*raform' = 'ask'
        'blocklist_globs:x [a]*' = 'ask'"
    ));
    in_text_and_at_the_gate(
        &world,
        "warn [core.git-clean] git clean -f
         deny [core.git-reset-hard] git reset --hard
         ask [core.power] reboot
         warn [cloud.helm] helm uninstall x
         ask [cloud.terraform] terraform destroy
         ask [blocklist_globs:x [a]*] x '[a]'
         warn [a] tool -a -d",
    );
}

#[test]
fn no_file_loosens_another() {
    let (trial, strict) = (
        "blocked_commands = ['a', 'b']\n[actions]\n'*' = 'warn'",
        "blocked_commands = ['a']",
    );
    for files in [[trial, strict], [strict, trial]] {
        in_text_and_at_the_gate(
            &layered(files),
            "deny [blocked_commands:a] a \n warn [blocked_commands:b] b \n deny [core.power] reboot",
        );
    }
}

#[test]
fn the_allowlist_and_deferral_take_an_action() {
    let asking = "mode = 'allowlist'\nrefuse_deferred = true\nblocked_commands = ['a']\n[actions]\n'*' = 'ask'\n'blocked*' = 'warn'";
    in_text_and_at_the_gate(&world(asking), "ask [allowlist] curl \n ask [allowlist] a");
    world(asking).checks("ask [deferred] $x");
    layered([asking, "mode = 'allowlist'\nrefuse_deferred = true"])
        .checks("deny [allowlist] curl \n deny [deferred] $x");
}

#[test]
fn what_cannot_be_judged_cannot_be_loosened() {
    let loose = "[actions]\n'*' = 'warn'\nsyntax = 'warn'\nlimit = 'warn'\ndisabled = 'warn'";
    let (deep, slow) = ("( ".repeat(200), "a".repeat(200));
    world(&format!(
        "blocklist_patterns = ['((a|aa)+)+\\2(?=b)c']\n{loose}"
    ))
    .checks(&format!("syntax ( \n limit {deep} \n limit x {slow}cb"));
    in_text_and_at_the_gate(&world(&format!("enabled = false\n{loose}")), "disabled ls");
}

#[test]
fn every_asking_invocation_is_listed_once() {
    let world = world(THREE_RULES);
    let command = "tool -w; tool -ab 1; sh -c 'tool -b 2'; tool -a $x; tool -ab 1";
    let decided = world.decide_command(command);
    let asks = decided
        .asks
        .iter()
        .map(|ask| (ask.argv.join(" "), &command[ask.span.clone().unwrap()]));
    let expected = [
        ("tool -ab 1", "tool -ab 1"),
        ("tool -b 2", "'tool -b 2'"),
        ("tool -a $x", "tool -a $x"),
        ("tool -ab 1", "tool -ab 1"),
    ];
    assert_eq!(
        Vec::from_iter(asks),
        expected.map(|(argv, text)| (argv.to_owned(), text))
    );
    let first = decided.decision.rule().unwrap();
    assert_eq!(first.argv, decided.asks[0].argv);
    let exact = first.asked.iter().map(|asked| asked.is_exact);
    assert_eq!(Vec::from_iter(exact), [true, true, false, true]);
    assert!(decided.deferred.is_some());
    assert_eq!(world.decide_command("tool -a; tool -d").asks, []);
}

#[test]
fn a_warning_or_a_question_still_says_what_is_deferred() {
    let world = world(THREE_RULES);
    for (command, decision, is_deferred) in [
        ("tool -w", "warn [w]", false),
        ("tool -w; $x", "warn [w]", true),
        ("$x; tool -a", "ask [a]", true),
    ] {
        let decided = world.decide_command(command);
        assert_eq!(written(&decided.decision), decision);
        assert_eq!(decided.deferred.is_some(), is_deferred, "{command}");
    }
}

#[test]
fn a_signal_is_judged_as_kill_and_needs_no_entry() {
    let world = world("mode = 'allowlist'");
    let signal = |signal, target| written(&world.decide(Action::Signal { signal, target }));
    assert_eq!(
        [signal(9, -1), signal(0, -1), signal(9, 42)],
        ["deny [core.kill-all]", "allow", "allow"]
    );
    world.execs("deny [allowlist] kill=/bin/kill -9 42");
}

#[test]
fn no_policy_lets_its_own_files_change() {
    let world = world("packs = []\n[actions]\n'*' = 'warn'");
    for (path, with_contents, is_denied) in [
        ("/home/me/.config/execgate/policy.toml", false, true),
        ("/home/me/.local/state/execgate/jobs/1", false, true),
        ("/home/me/.local", true, true),
        ("/home/me/.local", false, false),
        ("/home/me/.config/execgate/policy.toml~", true, false),
        ("/home/me/app", true, false),
    ] {
        let change = FileChange::new(Path::new(path), with_contents);
        let expected = if is_denied {
            "deny [core.execgate]"
        } else {
            "allow"
        };
        assert_eq!(
            written(&world.decide(Action::FileChange(&change))),
            expected,
            "{path}"
        );
    }
}
