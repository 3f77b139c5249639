//! Gemini CLI matches its regular expressions against a call's arguments as JSON. There a `"` is
//! the end of a value, and a quote or a backslash inside the value has a backslash before it.

use super::regex_words::{self, END};

const PATH_KEYS: [&str; 4] = ["file_path", "absolute_path", "dir_path", "path"];

/// What follows `"KEY":"` in `regex`.
pub(super) fn after_key<'a>(regex: &'a str, key: &str) -> Option<&'a str> {
    let is_filler = |c: char| r"\s*? ".contains(c);
    let rest = regex.split_once(key)?.1.trim_start_matches('\\');
    let rest = rest.strip_prefix('"')?.trim_start_matches(is_filler);
    let rest = rest.strip_prefix(':')?.trim_start_matches(is_filler);
    rest.strip_prefix('"')
}

/// The same expression for the value itself.
pub(super) fn for_value(regex: &str) -> String {
    const SPELLINGS: [(&str, &str); 6] = [
        (r"\\\\", r"\\"),
        (r#"\\\""#, "\""),
        (r#"\\""#, "\""),
        (r"\\n", r"\n"),
        (r#"\""#, "$"),
        ("\"", "$"),
    ];
    let (mut plain, mut rest) = (String::new(), regex);
    while let Some(first) = rest.chars().next() {
        let spelling = SPELLINGS.iter().find(|(json, _)| rest.starts_with(json));
        let length = match (spelling, first) {
            (Some((json, _)), _) => json.len(),
            (None, '[') => class_length(rest),
            (None, '\\') => rest.ceil_char_boundary(2),
            (None, _) => first.len_utf8(),
        };
        let (piece, later) = rest.split_at(length);
        match spelling {
            Some((_, meant)) => plain.push_str(meant),
            None if first == '[' => plain.push_str(&class_for_value(piece)),
            None => plain.push_str(piece),
        }
        rest = later;
    }
    plain
}

fn class_length(class: &str) -> usize {
    let mut is_escaped = false;
    let end = class.find(|c| {
        let is_end = c == ']' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    });
    end.map_or(class.len(), |at| at + 1)
}

fn class_for_value(class: &str) -> String {
    match &*class.replace(r#"\""#, "\"") {
        r#"[^"]"# => ".".to_owned(),
        r#"["]"# => "$".to_owned(),
        class if class.contains('"') && !class.starts_with("[^") => format!("(?:{class}|$)"),
        class => class.to_owned(),
    }
}

/// Globs for the paths that a file tool's `argsPattern` matches, where they are few.
pub(super) fn paths(regex: &str) -> Option<Vec<String>> {
    let from_start = match PATH_KEYS.iter().find_map(|key| after_key(regex, key)) {
        Some(rest) => for_value(rest),
        None if regex.contains("\":") => return None,
        None => format!(".*(?:{})", for_value(regex)),
    };
    let globs = regex_words::globs(&from_start)?.into_iter();
    let paths = globs.flat_map(|glob| match glob.trim_end() {
        glob if glob.ends_with([END, '*']) => vec![glob.trim_end_matches(END).to_owned()],
        // It ends at the edge of a word.
        glob => vec![glob.to_owned(), format!("{glob}[.-]*")],
    });
    Some(paths.collect())
}
