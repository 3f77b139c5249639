//! The ways in which programs print a value: as it is, in JSON, in a URL, in shell quotes and in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_encode_byte;

use super::values::MIN_LENGTH;

/// What each family of URL encoders leaves as it is, besides letters and digits.
const URL_SAFE: [&str; 5] = ["-_.~", "-_.~/", "-_.~!*'()", "-_.*", "-_."];

/// Without repeats, and with the value itself first.
pub fn plain(value: &str) -> Vec<String> {
    let mut all = vec![value.to_owned()];
    if value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    {
        return all;
    }
    let quoted = serde_json::Value::from(value).to_string();
    let json = &quoted[1..quoted.len() - 1];
    // PHP escapes slashes, Python all that is not ASCII, and Go what is special in HTML.
    let ascii = escaped_in_json(json, |c| !c.is_ascii());
    let mut others = vec![json.to_owned(), ascii.replace('/', "\\/"), ascii];
    others.push(escaped_in_json(json, |c| "<>&".contains(c)));
    // As `export -p` and `set` print it.
    others.push(
        ['\\', '"', '$', '`']
            .iter()
            .fold(value.to_owned(), |text, &c| {
                text.replace(c, &format!("\\{c}"))
            }),
    );
    others.push(value.replace('\'', r"'\''"));
    for safe in URL_SAFE {
        let url = escaped_in_url(value, safe, str::to_owned);
        others.extend([url.replace("%20", "+"), url]);
    }
    others.push(escaped_in_url(value, URL_SAFE[0], str::to_lowercase));
    others.sort();
    others.dedup();
    all.extend(others.into_iter().filter(|other| other != value));
    all
}

fn escaped_in_json(text: &str, is_escaped: fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match is_escaped(c) {
            true => escaped.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}")),
            ),
            false => escaped.push(c),
        }
    }
    escaped
}

fn escaped_in_url(text: &str, safe: &str, in_case: fn(&str) -> String) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        match byte.is_ascii_alphanumeric() || safe.as_bytes().contains(&byte) {
            true => escaped.push(byte.into()),
            false => escaped += &in_case(percent_encode_byte(byte)),
        }
    }
    escaped
}

/// For each place in a group of three bytes, the characters that depend on the value alone.
pub fn base64(value: &str) -> Vec<String> {
    let mut all = Vec::new();
    for before in 0..3 {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..before], value.as_bytes()].concat());
        let own = &encoded[(before * 8).div_ceil(6)..(before + value.len()) * 8 / 6];
        if own.len() >= MIN_LENGTH {
            all.extend(
                own.contains(['+', '/'])
                    .then(|| own.replace('+', "-").replace('/', "_")),
            );
            all.push(own.to_owned());
        }
    }
    all
}
