//! Digests `data/` for `src/model/data.rs`. Reading it as TOML would be a tenth of every start.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

use execgate_rule_keys::{Outline, RuleKeys, Trigger};
use serde::Deserialize;
use serde_json::{Value, json};
use toml::{Spanned, Table};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=data");
    let folder = env::var("OUT_DIR")?;
    let save = |name: &str, text: String| fs::write(Path::new(&folder).join(name), text);

    for name in [
        "databases",
        "defaults",
        "files",
        "harnesses",
        "helpers",
        "masks",
        "ordinary",
        "places",
        "printing",
        "relays",
        "signallers",
        "targets",
        "tools",
        "wrappers",
    ] {
        let table: Table = toml::from_str(&fs::read_to_string(format!("data/{name}.toml"))?)?;
        save(&format!("{name}.json"), json!(table).to_string())?;
    }
    let mut index = PackIndex::new()?;
    let mut packs = fs::read_dir("data/packs")?.collect::<io::Result<Vec<_>>>()?;
    packs.sort_by_key(fs::DirEntry::file_name);
    for file in packs.iter().map(fs::DirEntry::path) {
        let name = file.file_stem().unwrap_or_default().display();
        let digest = pack(&fs::read_to_string(&file)?, &mut index)?;
        save(&format!("{name}.json"), digest)?;
    }
    let by_program = Vec::from_iter(index.by_program);
    save("rules_by_program.rs", format!("&{by_program:?}"))?;
    let programs = fs::read_to_string("data/programs.toml")?;
    Ok(save("programs.rs", catalogue(&programs)?)?)
}

/// Numbers the packs' rules, and files each under the programs that it names outright.
struct PackIndex {
    database_clients: Vec<String>,
    count: usize,
    by_program: BTreeSet<(String, usize)>,
}

impl PackIndex {
    fn new() -> Result<Self> {
        let databases: Table = toml::from_str(&fs::read_to_string("data/databases.toml")?)?;
        let clients = databases["client"].as_array().into_iter().flatten();
        let names = clients.filter_map(|client| client["names"].as_str());
        Ok(Self {
            database_clients: names
                .flat_map(str::split_whitespace)
                .map(Into::into)
                .collect(),
            count: 0,
            by_program: BTreeSet::new(),
        })
    }

    /// Returns the rule's number, and its outline without what is filed here.
    fn add(&mut self, mut outline: Outline) -> (usize, Outline) {
        self.count += 1;
        for trigger in std::mem::take(&mut outline.triggers) {
            match trigger {
                Trigger::Program(name) => self.add_program(name, &mut outline),
                Trigger::DatabaseClient => {
                    for name in self.database_clients.clone() {
                        self.add_program(name, &mut outline);
                    }
                }
                Trigger::Writing | Trigger::TextOnly | Trigger::Anything => {
                    outline.triggers.push(trigger);
                }
            }
        }
        (self.count, outline)
    }

    fn add_program(&mut self, name: String, outline: &mut Outline) {
        if name.contains(['*', '?', '[']) {
            outline.triggers.push(Trigger::Program(name));
        } else {
            self.by_program.insert((name, self.count));
        }
    }
}

/// A line for each rule: its number and `Outline`, a tab, and its `WrittenRule`, both in JSON.
fn pack(text: &str, index: &mut PackIndex) -> Result<String> {
    let line = |start: usize| text[..start].matches('\n').count() + 1;
    let with_lines = |examples: &[Spanned<String>]| -> Value {
        let placed = |example: &Spanned<_>| json!([example.get_ref(), line(example.span().start)]);
        examples.iter().map(placed).collect()
    };
    let mut digest = String::new();
    let rules = tables::<Spanned<RuleKeys>>(text, "rule")?;
    for (rule, mut keys) in rules.iter().zip(tables::<Table>(text, "rule")?) {
        keys.retain(|key, _| !["refuses", "permits"].contains(&key));
        let written = json!({
            "line": line(rule.span().start),
            "refuses": with_lines(&rule.get_ref().refuses),
            "permits": with_lines(&rule.get_ref().permits),
            "keys": keys,
        });
        writeln!(
            digest,
            "{}\t{written}",
            json!(index.add(rule.get_ref().outline()))
        )?;
    }
    Ok(digest)
}

/// Rust code that holds each program's entry as JSON, and finds an entry by name.
fn catalogue(text: &str) -> Result<String> {
    let (mut entries, mut wild, mut arms) = (Vec::new(), Vec::new(), String::new());
    let programs = tables::<Table>(text, "program")?;
    for (index, program) in programs.iter().enumerate() {
        let names = program["names"].as_str().ok_or("`names` is not a string")?;
        for name in names.split_whitespace() {
            if name.contains('*') {
                wild.push((name, index));
            } else {
                writeln!(arms, "{name:?} => Some({index}),")?;
            }
        }
        entries.push(json!(program).to_string());
    }
    Ok(format!(
        "static ENTRIES: [&str; {}] = {entries:?};
         static WILD_NAMES: &[(&str, usize)] = &{wild:?};
         fn exactly_named(name: &str) -> Option<usize> {{ match name {{ {arms} _ => None }} }}",
        entries.len()
    ))
}

/// The `[[name]]` tables of a file that holds nothing else.
fn tables<T: for<'a> Deserialize<'a>>(text: &str, name: &str) -> Result<Vec<T>> {
    let mut file: BTreeMap<String, Vec<T>> = toml::from_str(text)?;
    Ok(file.remove(name).ok_or(format!("no [[{name}]] table"))?)
}
