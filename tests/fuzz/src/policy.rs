//! Policy text to a policy or an error, and that policy to decisions.
#![no_main]

mod world;

use execgate_policy::{Decision, Policy};
use world::{context, expect_printable};

const COMMANDS: [&str; 3] = [
    "git -C up push -uf origin main && decoy now",
    "echo 'DROP TABLE t' | psql >/dev/sda",
    "sudo rm -rf ~/* loop/..",
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let policy = match Policy::parse(text, "fuzzed.toml") {
        Ok(policy) => policy,
        Err(error) => return assert!(error.to_string().contains("fuzzed.toml"), "{error}"),
    };
    // A nested execgate hands its policy to the outer one as sources.
    let rebuilt = Policy::from_sources(policy.sources()).expect("a policy's own sources load");
    assert_eq!(policy.hash(), rebuilt.hash());
    for command in COMMANDS {
        let decided = policy.decide_command(command, &context());
        assert_eq!(decided, rebuilt.decide_command(command, &context()));
        expect_printable(&decided.decision);
        let question = match &decided.decision {
            Decision::Ask(question) => Some(&**question),
            Decision::Allow | Decision::Warn(_) | Decision::Deny(_) => None,
        };
        assert_eq!(question, decided.asks.first());
    }
});
