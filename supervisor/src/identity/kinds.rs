//! Recognises multi-call programs, proxies and loaders, from `data/programs.toml`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::plain_name;
use crate::{files, view};

/// None of these programs is larger, so a larger file is not read.
const MAX_SNIFFED: u64 = 32 << 20;

const DATA: &str = include_str!("../../data/programs.toml");
static KNOWN: LazyLock<Known> =
    LazyLock::new(|| toml::from_str(DATA).expect("programs.toml is valid"));
/// Every exec needs these and few need the rest, so they are picked out without parsing.
static MULTI_CALL_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    DATA.lines()
        .filter_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'))
        .collect()
});

#[derive(Deserialize)]
struct Known {
    multi_call: Vec<MultiCall>,
    proxy: Vec<Proxy>,
    loader: Vec<Loader>,
}

#[derive(Deserialize)]
pub struct MultiCall {
    pub name: String,
    marker: Vec<String>,
    #[serde(default)]
    applet_options: BTreeMap<String, usize>,
    #[serde(default)]
    applets: String,
    /// Whether the path given to `execve` can choose the applet too.
    #[serde(default)]
    pub reads_path: bool,
}

#[derive(Deserialize)]
struct Proxy {
    marker: Vec<String>,
}

#[derive(Deserialize)]
pub struct Loader {
    marker: Vec<String>,
    value_options: Vec<String>,
    inspect_options: Vec<String>,
    pub inspect_variable: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Plain,
    Unreadable,
    MultiCall(&'static MultiCall),
    Proxy,
    Loader(&'static Loader),
}

pub fn is_multi_call_name(name: &str) -> bool {
    MULTI_CALL_NAMES.iter().any(|known| name.starts_with(known))
}

pub fn named(is_named: impl Fn(&str) -> bool) -> Option<Kind> {
    let known = KNOWN.multi_call.iter().rfind(|known| is_named(&known.name));
    known.map(Kind::MultiCall)
}

/// Reads a file until it shows a marker.
pub fn sniff(file: &Path, size: u64) -> Kind {
    if size > MAX_SNIFFED {
        return Kind::Plain;
    }
    let Ok(file) = view::open_regular(file) else {
        return Kind::Unreadable;
    };
    let Known {
        multi_call,
        proxy,
        loader,
    } = &*KNOWN;
    let multi_calls = multi_call
        .iter()
        .map(|k| (k.marker.concat(), Kind::MultiCall(k)));
    let proxies = proxy.iter().map(|k| (k.marker.concat(), Kind::Proxy));
    let loaders = loader.iter().map(|k| (k.marker.concat(), Kind::Loader(k)));
    let (markers, kinds): (Vec<_>, Vec<_>) = multi_calls.chain(proxies).chain(loaders).unzip();
    files::find_marker(file.take(size), &markers).map_or(Kind::Plain, |index| kinds[index])
}

impl MultiCall {
    /// The applet that `argv` selects, and the applet's arguments.
    pub fn applet<'a>(&self, argv: &'a [OsString]) -> Option<(String, &'a [OsString])> {
        (0..argv.len()).find_map(|at| {
            let (name, rest) = (plain_name(&argv[at]), &argv[at + 1..]);
            let by_option = self.applet_options.iter().find_map(|(option, dropped)| {
                let applet = name.strip_prefix(option)?;
                Some((applet.to_owned(), rest.get(*dropped..)?))
            });
            by_option.or_else(|| Some((self.applet_named(name.trim_start_matches('-'))?, rest)))
        })
    }

    fn applet_named(&self, name: &str) -> Option<String> {
        if self.applets.is_empty() {
            return (!name.starts_with(&self.name)).then(|| name.to_owned());
        }
        // The part before the applet must not end in a letter: `coreutils` is not `ls`.
        let is_prefixed = |applet: &&str| {
            let prefix = name.strip_suffix(applet);
            prefix.is_some_and(|prefix| !prefix.ends_with(char::is_alphanumeric))
        };
        let applets = || self.applets.split_whitespace();
        let suffix = || {
            applets()
                .filter(|a| name.ends_with(a))
                .max_by_key(|a| a.len())
        };
        let loosely = || suffix().filter(|_| !name.ends_with("utils"));
        applets()
            .find(is_prefixed)
            .or_else(loosely)
            .map(str::to_owned)
    }
}

impl Loader {
    /// The arguments from the program that the loader will run on, if it will run one.
    pub fn operand<'a>(&self, argv: &'a [OsString]) -> Option<&'a [OsString]> {
        let among = |options: &[String], word: &OsStr| options.iter().any(|o| word == o.as_str());
        let mut at = 1;
        loop {
            let word = argv.get(at)?;
            if among(&self.inspect_options, word) {
                return None;
            }
            if !word.as_encoded_bytes().starts_with(b"--") {
                return Some(&argv[at..]);
            }
            at += if among(&self.value_options, word) {
                2
            } else {
                1
            };
        }
    }
}
