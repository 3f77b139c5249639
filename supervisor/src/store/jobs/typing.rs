//! What is typed into a job's terminal, and the way to its present screen.

use std::str::FromStr;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::{Control, Job, JobRecord};

/// A supervisor that has not answered by now is stopped, and its last screen has to do.
const SCREEN_LIMIT: Duration = Duration::from_secs(5);
/// Keys whose code depends on the terminal's mode, with its last letter.
const CURSOR_KEYS: [(&str, char); 6] = [
    ("up", 'A'),
    ("down", 'B'),
    ("right", 'C'),
    ("left", 'D'),
    ("home", 'H'),
    ("end", 'F'),
];
const KEYS: [(&str, &str); 25] = [
    ("enter", "\r"),
    ("return", "\r"),
    ("tab", "\t"),
    ("shift-tab", "\x1b[Z"),
    ("space", " "),
    ("ctrl-space", "\0"),
    ("escape", "\x1b"),
    ("esc", "\x1b"),
    ("backspace", "\x7f"),
    ("insert", "\x1b[2~"),
    ("delete", "\x1b[3~"),
    ("page-up", "\x1b[5~"),
    ("page-down", "\x1b[6~"),
    ("f1", "\x1bOP"),
    ("f2", "\x1bOQ"),
    ("f3", "\x1bOR"),
    ("f4", "\x1bOS"),
    ("f5", "\x1b[15~"),
    ("f6", "\x1b[17~"),
    ("f7", "\x1b[18~"),
    ("f8", "\x1b[19~"),
    ("f9", "\x1b[20~"),
    ("f10", "\x1b[21~"),
    ("f11", "\x1b[23~"),
    ("f12", "\x1b[24~"),
];

/// A key, or text that arrives in one piece.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stroke {
    Text(String),
    Cursor(char),
}

impl Stroke {
    /// Each line ends with Enter, and the last Enter is a stroke of its own.
    pub fn of_text(text: &str) -> Vec<Self> {
        let mut text = text.replace("\r\n", "\r").replace('\n', "\r");
        let enter = text.split_off(text.strip_suffix('\r').map_or(text.len(), str::len));
        [text, enter]
            .into_iter()
            .filter(|text| !text.is_empty())
            .map(Self::Text)
            .collect()
    }

    pub fn codes(self, has_application_keys: bool) -> String {
        match self {
            Self::Text(text) => text,
            Self::Cursor(letter) if has_application_keys => format!("\x1bO{letter}"),
            Self::Cursor(letter) => format!("\x1b[{letter}"),
        }
    }

    fn named(name: &str) -> Option<Self> {
        if name.chars().count() == 1 {
            return Some(Self::Text(name.to_owned()));
        }
        let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '+'], "");
        let is_it = |known: &str| plain(known) == plain(name);
        if let Some((_, letter)) = CURSOR_KEYS.into_iter().find(|(known, _)| is_it(known)) {
            return Some(Self::Cursor(letter));
        }
        if let Some((_, codes)) = KEYS.into_iter().find(|(known, _)| is_it(known)) {
            return Some(Self::Text(codes.to_owned()));
        }
        let (modifier, key) = name.split_once(['-', '+'])?;
        let codes = match (plain(modifier).as_str(), key.as_bytes()) {
            ("ctrl" | "c", [key @ (b'@'..=b'_' | b'a'..=b'z')]) => {
                char::from(key & 0x1f).to_string()
            }
            ("alt" | "m", [_]) => format!("\x1b{key}"),
            _ => return None,
        };
        Some(Self::Text(codes))
    }
}

impl FromStr for Stroke {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::named(name).ok_or_else(|| {
            let names = CURSOR_KEYS
                .map(|key| key.0)
                .into_iter()
                .chain(KEYS.map(|key| key.0));
            let names = names.collect::<Vec<_>>().join(", ");
            format!("there is no key {name:?}; use one character, ctrl-LETTER, alt-LETTER, {names}")
        })
    }
}

impl Job {
    /// A screen that shows all that is in the log now. The supervisor stores it when it is asked,
    /// so that output costs no more writes.
    pub fn present_screen(&self, record: &JobRecord) -> Option<String> {
        let stored = record.screen.as_ref()?;
        let ask = || {
            let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).ok()?);
            self.request(&Control::Show(now)).ok()?;
            let is_stored = |record: &JobRecord| record.screen_asked_at >= Some(now);
            self.wait(Some(SCREEN_LIMIT), is_stored).ok()?.record.screen
        };
        // If the supervisor has just gone, it has stored the last one.
        let last = || self.read().ok()?.record.screen;
        let present = record.goes_on().then(|| ask().or_else(last)).flatten();
        Some(present.unwrap_or_else(|| stored.clone()))
    }
}
