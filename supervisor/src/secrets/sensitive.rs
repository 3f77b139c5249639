//! Files that may well hold a secret, to judge by their names. No value is taken from them.

use std::sync::LazyLock;

use glob::{MatchOptions, Pattern};

use super::names::KNOWN;

/// The globs for a file's name alone, which are much quicker to try, and those for a whole path.
static SECRET_FILES: LazyLock<(Vec<Pattern>, Vec<Pattern>)> = LazyLock::new(|| {
    let compile = |glob: &str| Pattern::new(glob).expect("a valid built-in glob");
    let (paths, names): (Vec<_>, Vec<_>) = KNOWN
        .sensitive_files
        .iter()
        .partition(|it| it.contains('/'));
    let paths = paths.iter().map(|glob| compile(&format!("**/{glob}")));
    (
        names.iter().map(|glob| compile(glob)).collect(),
        paths.collect(),
    )
});

pub fn is_sensitive_file(path: &str) -> bool {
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
            assert!(is_sensitive_file(path), "{path}");
        }
        for path in [
            "/w/src/env.rs",
            "/w/secrets.rs",
            "/w/token.py",
            "/w/.env/lib/a.py",
        ] {
            assert!(!is_sensitive_file(path), "{path}");
        }
    }
}
