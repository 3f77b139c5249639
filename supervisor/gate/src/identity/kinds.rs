//! Recognises multi-call programs, proxies and loaders, and reads their arguments.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::known::{LOADERS, Loader, MULTI_CALLS, MultiCall, PROXY_MARKERS};
use super::program::plain_name;
use crate::proc::files;

/// No multi-call program, proxy or loader is larger than this, so a larger file is not read.
const MAX_SNIFFED: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub enum ProgramKind {
    Plain,
    Unreadable,
    MultiCall(&'static MultiCall),
    Proxy,
    Loader(&'static Loader),
}

pub fn is_multi_call_name(name: &str) -> bool {
    MULTI_CALLS.iter().any(|known| name.starts_with(known.name))
}

pub fn named(is_named: impl Fn(&str) -> bool) -> Option<ProgramKind> {
    let known = MULTI_CALLS.iter().rfind(|known| is_named(known.name));
    known.map(ProgramKind::MultiCall)
}

/// Reads a file until it shows a marker.
pub fn sniff(file: &Path, size: u64) -> ProgramKind {
    if size > MAX_SNIFFED {
        return ProgramKind::Plain;
    }
    let Ok(file) = files::open_regular(file) else {
        return ProgramKind::Unreadable;
    };
    let multi_calls = MULTI_CALLS
        .iter()
        .map(|known| (known.marker, ProgramKind::MultiCall(known)));
    let proxies = PROXY_MARKERS.map(|marker| (marker, ProgramKind::Proxy));
    let loaders = LOADERS
        .iter()
        .map(|known| (known.marker, ProgramKind::Loader(known)));
    let (markers, kinds): (Vec<_>, Vec<_>) = (multi_calls.chain(proxies).chain(loaders))
        .map(|(marker, kind)| (marker.replace('|', ""), kind))
        .unzip();
    files::find_marker(file.take(size), &markers).map_or(ProgramKind::Plain, |index| kinds[index])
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
            return (!name.starts_with(self.name)).then(|| name.to_owned());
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
        let among = |options: &[&str], word: &OsStr| options.iter().any(|option| word == *option);
        let mut at = 1;
        loop {
            let word = argv.get(at)?;
            if among(self.inspect_options, word) {
                return None;
            }
            if word == "--" {
                return argv.get(at + 1..).filter(|rest| !rest.is_empty());
            }
            if !word.as_encoded_bytes().starts_with(b"--") {
                return Some(&argv[at..]);
            }
            at += if among(self.value_options, word) {
                2
            } else {
                1
            };
        }
    }
}

/// The last value that a loader's `options` give to `name`.
pub fn option_value<'a>(options: &'a [OsString], name: &str) -> Option<&'a OsStr> {
    (0..options.len()).rev().find_map(|at| {
        match options[at].as_bytes().strip_prefix(name.as_bytes())? {
            [] => options.get(at + 1).map(OsString::as_os_str),
            [b'=', value @ ..] => Some(OsStr::from_bytes(value)),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn musls_loader_takes_attached_values_and_an_end_of_options() {
        let argv = ["ld.so", "--argv0", "a", "--argv0=b", "--", "--x/z", "y"].map(OsString::from);
        assert_eq!(LOADERS[1].operand(&argv), Some(&argv[5..]));
        assert_eq!(option_value(&argv[..5], "--argv0").unwrap(), "b");
        assert_eq!(option_value(&argv[..3], "--argv0").unwrap(), "a");
    }
}
