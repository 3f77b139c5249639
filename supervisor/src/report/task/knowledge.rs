//! Which files hold databases, and which commands are a harness's own.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::data::built_in;
use crate::report::hook_call::is_hook_call;

#[derive(Deserialize)]
struct ReportData {
    database_endings: Vec<String>,
    housekeeping: Vec<Vec<String>>,
}

static DATA: LazyLock<ReportData> = LazyLock::new(|| built_in!("report"));

pub fn is_database_file(path: &str) -> bool {
    let mut endings = DATA.database_endings.iter();
    endings.any(|ending| path.ends_with(ending))
}

pub fn is_housekeeping(command: &str) -> bool {
    let is_held = |parts: &Vec<String>| parts.iter().all(|part| command.contains(part));
    DATA.housekeeping.iter().any(is_held) || is_hook_call(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_call_of_the_hook_is_housekeeping() {
        assert!(is_housekeeping("'/a b/execgate' hook claude --after || :"));
        assert!(!is_housekeeping("execgate hook claude; zap"));
        assert!(!is_housekeeping("execgate hook uninstall claude"));
    }
}
