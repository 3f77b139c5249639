//! A stored question to what a person is shown of it.
#![no_main]

use execgate_policy::is_control;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((shown, stored)) = execgate::reread_approval(input) {
        assert!(!shown.contains(|c| c != '\n' && is_control(c)), "{shown:?}");
        assert_eq!(execgate::reread_approval(&stored), Some((shown, stored)));
    }
});
