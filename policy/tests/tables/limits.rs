//! Large and deep commands get a verdict on a test thread's 2 MB stack, in a debug build.

use crate::world::{NAMES, world};

const NESTINGS: [(&str, &str); 12] = [
    ("echo $(", ")"),
    ("echo \"$(", ")\""),
    ("cat <(", ")"),
    ("( ", " )"),
    ("{ ", "; }"),
    ("if a; then ", "; fi"),
    ("while a; do ", "; done"),
    ("case a in a) ", ";; esac"),
    ("f() { ", "; }"),
    ("nice ", ""),
    ("eval ", ""),
    ("ls | { ", "; }"),
];

fn nested((open, close): (&str, &str), depth: usize) -> String {
    format!("{}rm x{}", open.repeat(depth), close.repeat(depth))
}

/// On half the stack that the gate's threads have.
#[test]
fn nesting_within_the_limit_is_judged() {
    let thread = std::thread::Builder::new().stack_size(4 << 20);
    thread.spawn(judge_nestings).unwrap().join().unwrap();
}

fn judge_nestings() {
    let world = world(NAMES);
    for nesting in NESTINGS {
        assert_eq!(
            world.refusal(&nested(nesting, 60)).rule,
            "blocked_commands:rm",
            "{nesting:?}"
        );
        for depth in [127, 128] {
            assert!(
                ["limit", "blocked_commands:rm"]
                    .contains(&&*world.refusal(&nested(nesting, depth)).rule),
                "{nesting:?}"
            );
        }
    }
}

#[test]
fn nesting_past_the_limit_is_refused() {
    let world = world(NAMES);
    for nesting in
        NESTINGS
            .into_iter()
            .chain([("${a:-", "}"), ("$((", "))"), ("a=(", ")"), ("f() ", "")])
    {
        // A chain of launchers is read again at each level, which is slow in a debug build.
        for depth in [200, if nesting.1.is_empty() { 300 } else { 5000 }] {
            assert_eq!(
                world.refusal(&nested(nesting, depth)).rule,
                "limit",
                "{nesting:?} {depth}"
            );
        }
    }
    assert_eq!(
        world.refusal(&format!("sh -c '{}'", "( ".repeat(200))).rule,
        "limit"
    );
}

#[test]
fn long_commands_are_judged_to_their_end() {
    let world = world(NAMES);
    for link in ["a;", "a&&", "a|", "a&", "a\n", "! ", "{ a; };"] {
        for count in [15, 240, 10_000] {
            assert_eq!(
                world.refusal(&format!("{}rm x", link.repeat(count))).rule,
                "blocked_commands:rm",
                "{link}"
            );
        }
    }
    let chain = format!(
        "if a; then b; {} else rm x; fi",
        "elif a; then b; ".repeat(900)
    );
    let here_doc = format!("cat <<E\n{}E\nrm x", "f(x); { [[ (\n".repeat(20_000));
    for command in [chain, here_doc] {
        assert_eq!(world.refusal(&command).rule, "blocked_commands:rm");
    }
}

#[test]
fn size_has_limits() {
    let world = world(NAMES);
    for command in [
        "a".repeat((1 << 20) + 1),
        "a;".repeat(100_001),
        "nice ".repeat(100) + &"a".repeat(500_000),
    ] {
        assert_eq!(world.refusal(&command).rule, "limit");
    }
}

#[test]
fn expansions_stop_growing() {
    let doubling = format!("a=xx; {} rm -rf $a", "a=$a$a; ".repeat(100));
    let calls = format!("f() {{ cd a; }}; {} rm -rf b", "f; ".repeat(100));
    for command in [doubling, calls, format!("rm -rf {}", "{a,b}".repeat(200))] {
        assert_eq!(world("").check(&command), "defer");
    }
}
