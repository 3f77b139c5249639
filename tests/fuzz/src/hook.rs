//! A harness's hook input to the reply of each of the four hooks.
#![no_main]

#[expect(
    dead_code,
    reason = "replies are JSON, which escapes what is not printable"
)]
mod world;

use std::sync::LazyLock;

use execgate_policy::Policy;
use serde_json::Value;

static POLICY: LazyLock<Policy> = LazyLock::new(Policy::builtin);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let is_broken = !input.contains(&b'{');
    for reply in execgate::hook_replies(input, &POLICY, &world::context()) {
        // A harness runs the command when it cannot read the reply.
        let is_readable = serde_json::from_str(&reply).is_ok_and(|json: Value| json.is_object());
        assert!(is_readable || reply.is_empty(), "{reply:?}");
        assert!(!is_broken || reply.contains("\"deny\""), "{reply:?}");
    }
});
