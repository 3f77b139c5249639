//! Digests `data/` for `src/data.rs`. Reading it as TOML would be a tenth of every start.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use serde::Deserialize;
use serde_json::{Value, json};
use toml::{Spanned, Table};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=data");
    let folder = env::var("OUT_DIR")?;
    let save = |name: &str, text: String| fs::write(Path::new(&folder).join(name), text);

    for name in ["harnesses", "helpers", "ordinary", "places"] {
        let table: Table = toml::from_str(&fs::read_to_string(format!("data/{name}.toml"))?)?;
        save(&format!("{name}.json"), json!(table).to_string())?;
    }
    for file in fs::read_dir("data/packs")? {
        let file = file?.path();
        let name = file.file_stem().unwrap_or_default().display();
        save(&format!("{name}.json"), pack(&fs::read_to_string(&file)?)?)?;
    }
    let programs = fs::read_to_string("data/programs.toml")?;
    Ok(save("programs.rs", catalogue(&programs)?)?)
}

/// A pack's rules, each a line of JSON in the shape of `load::rule::Written`.
fn pack(text: &str) -> Result<String> {
    #[derive(Deserialize)]
    struct Examples {
        refuses: Vec<Spanned<String>>,
        permits: Vec<Spanned<String>>,
    }
    let line = |start: usize| text[..start].matches('\n').count() + 1;
    let with_lines = |examples: Vec<Spanned<String>>| -> Vec<Value> {
        let placed = |example: &Spanned<_>| json!([example.get_ref(), line(example.span().start)]);
        examples.iter().map(placed).collect()
    };
    let rules = tables::<Table>(text, "rule")?.into_iter();
    let written = rules.zip(tables::<Spanned<Examples>>(text, "rule")?);
    let written = written.map(|(mut keys, examples)| {
        keys.retain(|key, _| !["refuses", "permits"].contains(&key));
        json!({
            "line": line(examples.span().start),
            "refuses": with_lines(examples.get_ref().refuses.clone()),
            "permits": with_lines(examples.into_inner().permits),
            "keys": keys,
        })
    });
    Ok(written.map(|rule| format!("{rule}\n")).collect())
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
