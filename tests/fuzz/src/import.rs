//! A harness's rule file to a policy that loads and passes its own examples, or to an error.
#![no_main]

use execgate_policy::{Policy, RuleFiles, RuleFormat, Source, is_control};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let source = Source {
        name: "fuzzed".into(),
        text: text.into(),
    };
    let files = RuleFiles {
        groups: vec![vec![source]],
        user_folder: None,
    };
    for format in RuleFormat::ALL {
        let made = match format.import(&files) {
            Ok(imported) => imported.policy,
            Err(error) => {
                assert_eq!(error.file, "fuzzed");
                continue;
            }
        };
        assert!(!made.contains(|c| c != '\n' && is_control(c)), "{made}");
        let policy = Policy::parse(&made, "made.toml").expect("an imported policy loads");
        assert!(!policy.lint().iter().any(|it| it.is_error), "{made}");
        assert!(policy.rules().iter().all(|it| it.id != "allowlist"));
    }
});
