//! Taking the secrets out of an address, such as a database's, and leaving the place that it names.

use std::ops::Range;

use super::MASK;

/// `source`, `catalog` and `id` end the names `Data Source`, `Initial Catalog` and `User ID`.
const PLACE_SETTINGS: &str = "host hostaddr server source port socket instance service db dbname database
    databasename catalog schema currentschema search_path user username uid id ssl sslmode replicaset
    env environment stage region project workspace target state var-file";
const SEPARATORS: [char; 7] = ['?', '&', ';', ',', ' ', '\t', '\n'];
/// Here a login without a colon is a token, and no user's name.
const TOKEN_SCHEMES: [&str; 4] = ["nats", "tls", "http", "https"];

/// A secret can stand in an address's login, and in any of its settings.
pub fn without_secrets(address: &str) -> String {
    let Some((secret, at)) = secret_of_login(address) else {
        return with_places_only(address);
    };
    let rest = with_places_only(&address[at..]);
    format!("{}{MASK}{rest}", &address[..secret])
}

/// Where it starts and ends. The whole value is one address, so a password can be found even if it
/// holds a `/`, a quote or a space, or no scheme comes first.
pub fn secret_of_login(address: &str) -> Option<(usize, usize)> {
    let head = &address[..settings(address)
        .next()
        .map_or(address.len(), |it| it.start)];
    let scheme = head.split_once("://").map(|(scheme, _)| scheme);
    let start = scheme.map_or(0, |scheme| scheme.len() + 3);
    let after_colon = head[start..].split_once(':').map(|(_, rest)| rest);
    let is_port = |rest: &str| {
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        rest.starts_with(['/', '?', ';'])
    };
    // An `@` in the settings ends a login only if they may be part of its password.
    let at = match after_colon.is_none_or(is_port) || head.contains('@') {
        true => start + head[start..].rfind('@')?,
        false => start + address[start..].rfind('@')?,
    };
    let login = &address[start..at];
    let user = match scheme {
        _ if login.contains(':') => login.find(':')? + 1,
        Some(scheme) => TOKEN_SCHEMES.contains(&scheme).then_some(0)?,
        // Oracle's `user/password@host`.
        None => {
            login
                .find('/')
                .filter(|_| !login.starts_with(['/', '.', '~']))?
                + 1
        }
    };
    Some((start + user, at))
}

/// The name of each `name=` that starts a setting.
pub fn settings(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices('=').filter_map(|(sign, _)| {
        let named = text[..sign].trim_end();
        let before = named.trim_end_matches(|c: char| c.is_alphanumeric() || "_-.".contains(c));
        let is_start = before.is_empty() || before.ends_with(SEPARATORS);
        (is_start && before.len() < named.len()).then_some(before.len()..sign)
    })
}

/// Hides every setting that is not known to name a place. Each language quotes in its own way, so
/// what is hidden runs on to the next one that is known.
fn with_places_only(text: &str) -> String {
    let (mut shown, mut from) = (String::new(), Some(0));
    for name in settings(text) {
        let written = text[name.clone()].trim_end().trim_start_matches('-');
        let is_place =
            (PLACE_SETTINGS.split_whitespace()).any(|it| it.eq_ignore_ascii_case(written));
        match from {
            Some(start) if !is_place => {
                shown.extend([&text[start..=name.end], MASK]);
                from = None;
            }
            None if is_place => from = Some(name.start - 1),
            Some(_) | None => {}
        }
    }
    shown + from.map_or("", |start| &text[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_is_shown_and_the_password_is_not() {
        for address in [
            "postgres://me:«pw»@db.example:5432/shop",
            "postgres://me:«a/b'c d@e:f»@db.example/shop",
            "redis://:«pw»@db.example",
            "me:«pw»@tcp(db.example:3306)/shop",
            "jdbc:postgresql://db.example/shop?user=me&password=«pw»&ssl=true",
            "host=db.example password=«pw» dbname=shop",
            "Server=db.example;Password=«pw»;Database=shop",
            "Server=db.example;Pwd=«pw»",
            "Server=db.example;Password=«a b;c=d»;Database=shop",
            "host=db.example password=«'a b'» dbname=shop",
            "sqlserver://db.example:1433;user=me;password=«{a;b}»",
            "postgres://db.example:5432/shop?password=«a@b»",
            "postgres://db.example:5432/shop?user=me@corp",
            "postgres://me:«a?b=c»@db.example/shop?sig=«pw»",
            "postgres://me:«YQ==»@db.example/shop",
            "nats://«token»@db.example:4222",
            "scott/«pw»@db.example",
            "-var env=prod -var pin=«1234»",
            "/home/me@corp/.kube/config",
            "ssh://me@db.example:22",
            "file:./dev.db",
        ] {
            let parts = address.split(['«', '»']);
            let shown: Vec<_> = parts.clone().step_by(2).collect();
            let value: String = parts.collect();
            assert_eq!(super::super::address(&value), shown.join(MASK));
        }
    }
}
