//! The variables that choose a target, as a person is shown them.

use execgate_policy::{AskedInvocation, is_shown_variable};

use super::need::spelt;
use crate::store::audit::redact::{self, MASK};

/// Their names and values, with no secret in them.
pub fn shown_variables(asked: &AskedInvocation) -> impl Iterator<Item = (String, String)> {
    (asked.variables.iter()).map(|(name, value)| (name.clone(), shown_value(name, &spelt(value))))
}

fn shown_value(name: &str, value: &str) -> String {
    match is_shown_variable(name) {
        true => redact::text(&without_password(value)),
        false => MASK.to_owned(),
    }
}

/// The whole value is one address, so its password can be found even if it holds a `/`, a quote or
/// a space, or no scheme comes first.
fn without_password(address: &str) -> String {
    let start = address.find("://").map_or(0, |scheme| scheme + 3);
    let login = address[start..].rsplit_once('@');
    match login.and_then(|(login, place)| Some((login.split_once(':')?.0, place))) {
        Some((user, place)) => format!("{}{user}:{MASK}@{place}", &address[..start]),
        None => address.to_owned(),
    }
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
            "ssh://me@db.example:22",
            "file:./dev.db",
        ] {
            let parts = address.split(['«', '»']);
            let shown: Vec<_> = parts.clone().step_by(2).collect();
            let value: String = parts.collect();
            assert_eq!(shown_value("DATABASE_URL", &value), shown.join(MASK));
        }
        assert_eq!(shown_value("TF_VAR_pin", "1234"), MASK);
    }
}
