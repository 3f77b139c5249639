//! Which files hold secrets or databases, and which commands are a harness's own.

use std::sync::LazyLock;

use glob::{MatchOptions, Pattern};
use serde::Deserialize;

use crate::config::data::built_in;
use crate::report::hook_call::is_hook_call;

#[derive(Deserialize)]
struct ReportData {
    secret_files: Vec<String>,
    database_endings: Vec<String>,
    housekeeping: Vec<Vec<String>>,
}

static DATA: LazyLock<ReportData> = LazyLock::new(|| built_in!("report"));

/// The globs for a file's name alone, which are much quicker to try, and those for a whole path.
static SECRET_FILES: LazyLock<(Vec<Pattern>, Vec<Pattern>)> = LazyLock::new(|| {
    let compile = |glob: &str| Pattern::new(glob).expect("a valid built-in glob");
    let (paths, names): (Vec<_>, Vec<_>) =
        DATA.secret_files.iter().partition(|it| it.contains('/'));
    let paths = paths.iter().map(|glob| compile(&format!("**/{glob}")));
    (
        names.iter().map(|glob| compile(glob)).collect(),
        paths.collect(),
    )
});

pub fn is_database_file(path: &str) -> bool {
    let mut endings = DATA.database_endings.iter();
    endings.any(|ending| path.ends_with(ending))
}

pub fn is_secret_file(path: &str) -> bool {
    let options = MatchOptions {
        case_sensitive: false,
        require_literal_separator: true,
        require_literal_leading_dot: false,
    };
    // An editor's or a person's backup is as secret as the file.
    let backups = ["~", ".bak", ".old", ".orig", ".backup"];
    let without_ending = |name| {
        backups
            .iter()
            .find_map(|ending| str::strip_suffix(name, ending))
            .unwrap_or(name)
    };
    let original = Vec::from_iter(path.split('/').map(without_ending)).join("/");
    let is_listed = |path: &str| {
        let (names, paths) = &*SECRET_FILES;
        let name = path.rsplit('/').next().unwrap_or(path);
        names.iter().any(|glob| glob.matches_with(name, options))
            || paths.iter().any(|glob| glob.matches_with(path, options))
    };
    is_listed(path) || original != path && is_listed(&original)
}

pub fn is_housekeeping(command: &str) -> bool {
    let is_held = |parts: &Vec<String>| parts.iter().all(|part| command.contains(part));
    DATA.housekeeping.iter().any(is_held) || is_hook_call(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_files_are_known_by_name_or_folder() {
        for path in [
            "/w/.env",
            "/w/api/.ENV.production",
            "/w/prod.env.bak",
            "/w/env.bak",
            "/w/secrets.old/db",
            "/w/tls/server.key",
            "/h/.ssh/config",
            "/h/.aws/sso/cache/x.json",
            "/h/.git-credentials",
        ] {
            assert!(is_secret_file(path), "{path}");
        }
        for path in [
            "/w/src/env.rs",
            "/w/secrets.rs",
            "/w/token.py",
            "/w/.env/lib/a.py",
        ] {
            assert!(!is_secret_file(path), "{path}");
        }
    }

    #[test]
    fn only_a_plain_call_of_the_hook_is_housekeeping() {
        assert!(is_housekeeping("'/a b/execgate' hook claude --after || :"));
        assert!(!is_housekeeping("execgate hook claude; zap"));
        assert!(!is_housekeeping("execgate hook uninstall claude"));
    }
}
