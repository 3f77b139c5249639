//! An agent's command as it is stored for people to read: with its harness's wrapper and its
//! secrets taken out.

use std::sync::LazyLock;

use execgate_policy::split_words;
use serde::Deserialize;

use crate::config::data::built_in;
use crate::output::text::clip;
use crate::secrets::redact;

const MAX_BYTES: usize = 4 << 10;

static WRAPPERS: LazyLock<Wrappers> = LazyLock::new(|| built_in!("wrappers"));

#[derive(Deserialize)]
struct Wrappers {
    wrapper: Vec<Wrapper>,
}

#[derive(Deserialize)]
struct Wrapper {
    holds: Vec<String>,
    after: String,
    word: Option<usize>,
    until: Option<String>,
}

impl Wrapper {
    fn unwrap(&self, text: &str) -> Option<String> {
        self.holds
            .iter()
            .all(|part| text.contains(part))
            .then_some(())?;
        let (_, rest) = text.split_once(&self.after)?;
        match self.word {
            Some(index) => split_words(rest).ok()?.into_iter().nth(index),
            None => Some(rest.rsplit_once(self.until.as_ref()?)?.0.to_owned()),
        }
    }
}

pub fn for_people(text: &str) -> String {
    let own = WRAPPERS
        .wrapper
        .iter()
        .find_map(|wrapper| wrapper.unwrap(text));
    let shown = redact::text(own.as_deref().unwrap_or(text));
    clip(&redact::env_file_values(&shown), MAX_BYTES).to_owned()
}

#[cfg(test)]
mod tests {
    use super::for_people;

    #[test]
    fn wrappers_and_secrets_are_taken_out() {
        let rows = [
            (
                "source /s && eval 'rm '\"'\"'a b'\"'\"'' < /dev/null && pwd -P >| /f",
                "rm 'a b'",
            ),
            (
                "shopt -u x; ( trap 'y' EXIT\nrm a\n(b\n)\n) ; z",
                "rm a\n(b\n)",
            ),
            ("__CODEX_X=1\nexec '/bin/bash' -c 'rm a'", "rm a"),
            ("true && eval 'rm a'", "true && eval 'rm a'"),
            ("API_TOKEN=hunter2 make", "API_TOKEN=[REDACTED] make"),
            (
                "echo 'DB=a=b c' >> .env; ls",
                "echo 'DB=[REDACTED]' >> .env; ls",
            ),
            ("CC=gcc make > log", "CC=gcc make > log"),
        ];
        for (text, shown) in rows {
            assert_eq!(for_people(text), shown);
        }
    }
}
