//! Writes TOML tables in a chosen order, with other people's text only ever inside strings.

use crate::model::text::is_control;

const LINE_WIDTH: usize = 100;

#[derive(Clone)]
enum KeyValue {
    Toml(String),
    Tables(Vec<Keys>),
}

/// A table of keys.
#[derive(Clone, Default)]
pub(super) struct Keys(Vec<(&'static str, KeyValue)>);

impl Keys {
    pub fn text(self, key: &'static str, text: &str) -> Self {
        self.toml(key, string(text))
    }

    /// One string or a list, as a condition takes them.
    pub fn words(self, key: &'static str, words: &[String]) -> Self {
        match words {
            [only] => self.text(key, only),
            _ => self.list(key, words),
        }
    }

    /// Adds nothing for an empty list.
    pub fn list(self, key: &'static str, texts: &[String]) -> Self {
        match texts {
            [] => self,
            _ => self.toml(key, list(texts.iter().map(|text| string(text)), false)),
        }
    }

    /// A list at a table's top level, where it may take several lines.
    pub fn long_list(self, key: &'static str, texts: &[String]) -> Self {
        self.toml(key, list(texts.iter().map(|text| string(text)), true))
    }

    pub fn toml(mut self, key: &'static str, value: String) -> Self {
        self.0.push((key, KeyValue::Toml(value)));
        self
    }

    /// Adds to the list of tables under `key`.
    pub fn tables(mut self, key: &'static str, more: impl IntoIterator<Item = Self>) -> Self {
        for table in more {
            match self.0.iter_mut().find(|(name, _)| *name == key) {
                Some((_, KeyValue::Tables(tables))) => tables.push(table),
                Some((_, KeyValue::Toml(_))) | None => {
                    self.0.push((key, KeyValue::Tables(vec![table])));
                }
            }
        }
        self
    }

    /// The conditions of both.
    pub fn and(mut self, other: Self) -> Self {
        let is_taken = |(key, _): &(&str, _)| self.0.iter().any(|(own, _)| own == key);
        if other.0.iter().any(is_taken) {
            return self.tables("all", [other]);
        }
        self.0.extend(other.0);
        self
    }

    /// Conditions that hold if one of `choices` does.
    pub fn any(mut choices: Vec<Self>) -> Self {
        match choices.len() {
            1 => choices.remove(0),
            _ => Self::default().tables("any", choices),
        }
    }

    /// As an entry of the array of tables `name`.
    pub fn under(&self, name: &str) -> String {
        self.under_table(&format!("[{name}]"))
    }

    pub fn under_table(&self, name: &str) -> String {
        let lines: String = self.pairs(true).map(|pair| pair + "\n").collect();
        format!("[{name}]\n{lines}")
    }

    fn pairs(&self, may_wrap: bool) -> impl Iterator<Item = String> {
        let inline = |table: &Self| format!("{{ {} }}", table.inline_pairs().join(", "));
        self.0.iter().map(move |(key, value)| match value {
            KeyValue::Toml(value) => format!("{key} = {value}"),
            KeyValue::Tables(all) => format!("{key} = {}", list(all.iter().map(inline), may_wrap)),
        })
    }

    fn inline_pairs(&self) -> Vec<String> {
        self.pairs(false).collect()
    }
}

fn list(items: impl Iterator<Item = String>, may_wrap: bool) -> String {
    let items: Vec<_> = items.collect();
    match items.join(", ") {
        line if may_wrap && line.len() > LINE_WIDTH => format!("[\n  {},\n]", items.join(",\n  ")),
        line => format!("[{line}]"),
    }
}

/// A string on one line. The `toml` crate would let through characters that a terminal acts on.
fn string(text: &str) -> String {
    if text.contains(['\\', '"']) && !text.contains(|c| c == '\'' || is_control(c)) {
        return format!("'{text}'");
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            _ if is_control(c) => quoted += &format!("\\u{:04X}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
