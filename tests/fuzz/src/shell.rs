//! Shell text to a decision. Nothing is run.
#![no_main]

mod world;

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use execgate_policy::{Action, Decision, Executable, Policy, split_words};
use world::{context, expect_printable};

static POLICIES: LazyLock<[Policy; 2]> = LazyLock::new(|| {
    [
        include_str!("../seeds/policy/blocklist.toml"),
        include_str!("../seeds/policy/allowlist.toml"),
    ]
    .map(|text| Policy::parse(text, "seed").expect("the seed policy loads"))
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [blocklist, _] = &*POLICIES;
    // Nothing that follows a blocked command may excuse it.
    let decided = blocklist.decide_command(&format!("decoy now\n{text}"), &context());
    assert!(matches!(decided.decision, Decision::Deny(_)), "{decided:?}");

    let words = split_words(text).unwrap_or_default();
    let argv: Vec<_> = words.into_iter().map(OsString::from).collect();
    for policy in &*POLICIES {
        expect_printable(&policy.decide_command(text, &context()).decision);
        if let Some(called) = argv.first() {
            let exec = Executable {
                called,
                path: &Path::new("/usr/bin").join(called),
                names: &argv[..1],
                argv: &argv,
                interpreter: None,
                is_agent: false,
            };
            expect_printable(&policy.decide(&Action::Exec(&exec), &context()));
        }
    }
});
