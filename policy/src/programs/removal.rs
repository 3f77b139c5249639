//! What a `find` is sure to remove although it has tests, as `find . ! -name '*.c' -delete` takes
//! git's history with it. The expression is tried on a few telling files.

use std::path::{Path, PathBuf};

use super::catalogue::ArgSyntax;
use super::find::{self, MAX_ARGS, MAX_NAME_BYTES, MAX_STARTS, Outcome};
use super::invocation::Invocation;
use super::targets::Target;
use crate::model::pace::while_in_time;
use crate::model::{Entry, Host, bytes, folders, glob, paths};
use crate::syntax::words::UNKNOWN;

/// A name that no test asks for. What removes it removes all but the names that it lists.
const ANY_FILE: &str = "qzjxqzjxq";
/// What the `core` pack calls that loss.
const MOST_FILES: &str = "(most files)";
/// The files of one kind in a git folder are named alike, so a few stand for all.
const MAX_ALIKE: usize = 4;

/// The files of git's history that it removes, and [`MOST_FILES`] in each start that it empties.
pub(super) fn sure_losses(find: &Invocation) -> Vec<Target> {
    if find.program.syntax != ArgSyntax::Find || find.args.len() > MAX_ARGS {
        return Vec::new();
    }
    let (parsed, context) = (find.parsed(), find.context);
    let deletes = parsed.flag("-delete").is_some();
    // `-prune` spares whole folders, which trying one file does not show. It cannot hold `-delete` back.
    if !deletes && (parsed.execs.is_empty() || parsed.flag("-prune").is_some()) {
        return Vec::new();
    }
    let (depths, mut losses) = (find::depths(find), Vec::new());
    for written in find::starts(find).iter().take(MAX_STARTS) {
        let starts = find.resolve([written].into_iter()).known.into_iter();
        for Target { path: start, .. } in starts.filter(|start| start.wild.is_empty()) {
            let removes = |inside: &Path, is_blind: bool| {
                let folder = written.text.trim_end_matches('/');
                let path = format!("{folder}/{}", bytes::encode(inside));
                find::removes(find, &|word, value| {
                    outcome(find, &path, word, value, is_blind)
                })
            };
            if *depths.end() == usize::MAX && removes(Path::new(ANY_FILE), false) {
                losses.push(Target::of(&start.join(MOST_FILES)));
            }
            if find.is_remote {
                continue;
            }
            let roots = context.workspace.ancestors().chain([start.as_path()]);
            let files = roots.flat_map(|root| history(&root.join(".git"), context.host));
            // The gate sees each file that `-exec` hands on, so there it can judge by age too.
            let is_lost = |file: &PathBuf| {
                file.strip_prefix(&start).is_ok_and(|inside| {
                    depths.contains(&inside.iter().count()) && removes(inside, deletes)
                })
            };
            let lost = while_in_time(files, context.host).filter(is_lost);
            losses.extend(lost.map(|file| Target::of(&file)));
        }
    }
    losses
}

/// Files that hold the history in a git folder, or else the `.git` file that leads to them.
fn history(git: &Path, host: &dyn Host) -> Vec<PathBuf> {
    let mut files = vec![git.to_owned()];
    if host.entry(git) == Some(Entry::Folder) {
        for wanted in folders::history() {
            let (folder, name) = wanted.rsplit_once('/').unwrap_or(("", wanted));
            let folder = git.join(folder);
            let names = host.list_names(&folder).into_iter();
            let alike = names.filter(|it| glob::matches(name, &bytes::encode(it)));
            files.extend(alike.take(MAX_ALIKE).map(|it| folder.join(it)));
        }
    }
    files.retain(|file| matches!(host.entry(file), Some(Entry::File { .. })));
    files
}

/// How the file at `path` fares in a test, if that can be told. With `is_blind`, a test of age or
/// size is taken not to spare it, since history has files of all ages and sizes.
fn outcome(
    find: &Invocation,
    path: &str,
    word: &str,
    value: &str,
    is_blind: bool,
) -> Option<Outcome> {
    let test = format!("{word}={value}");
    let mut blind = find.program.find.blind.iter();
    if is_blind && blind.any(|blind| glob::matches(blind, &test)) {
        return Some(Outcome::Either);
    }
    if value.len() > MAX_NAME_BYTES || value.contains(UNKNOWN) {
        return None;
    }
    let (kind, path, value) = match word.strip_prefix("-i") {
        Some(kind) => (kind, path.to_lowercase(), value.to_lowercase()),
        None => (&word[1..], path.to_owned(), value.to_owned()),
    };
    let passes = match kind {
        // The caller has dealt with these.
        "maxdepth" | "prune" => true,
        "regex" => matches_regex(find, &value, &path)?,
        _ if value.contains('\\') => return None,
        "name" => glob::matches(&value, paths::base_name(&path)),
        "path" | "wholename" => glob::matches(&value, &path),
        _ => return None,
    };
    Some(if passes {
        Outcome::Passes
    } else {
        Outcome::Fails
    })
}

/// Find's dialects differ over groups and repeats, so a pattern with one is read only if it is extended.
fn matches_regex(find: &Invocation, pattern: &str, path: &str) -> Option<bool> {
    let dialect = find.parsed().flag("-regextype");
    let dialect = dialect.and_then(|flag| flag.value(find.args));
    let is_extended = dialect.is_some_and(|it| ["posix-extended", "egrep"].contains(&&*it.text));
    if !is_extended && pattern.contains(['(', '|', '{', '+', '?']) {
        return None;
    }
    let whole = regex::Regex::new(&format!("^(?:{pattern})$")).ok()?;
    Some(whole.is_match(path))
}
