//! A dotenv or credential file, to how it is shown.
#![no_main]

const NAMES: [&str; 7] = [
    ".env",
    ".netrc",
    ".pgpass",
    "credentials",
    "a.json",
    "a.toml",
    "a.yml",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for name in NAMES {
        let (shown, values) = execgate::mask_own_secrets(name, input);
        assert!(!values.is_empty() || shown == input);
        // A mask's own name may be a value too.
        let shown = String::from_utf8_lossy(&shown);
        let parts = shown.split("[hidden:").enumerate();
        for (at, part) in parts {
            let after_mask = part.split_once(']').filter(|_| at > 0);
            let part = after_mask.map_or(part, |(_, rest)| rest);
            assert!(
                !values.iter().any(|value| part.contains(value)),
                "{shown:?}"
            );
        }
    }
});
