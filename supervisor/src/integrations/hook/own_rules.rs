//! A harness's own deny and ask rules, applied to a command that is to be rewritten. The harness
//! sees only the rewritten text, which they no longer match.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use execgate_gate::proc::process::{self, Snapshot};
use execgate_policy::{Context, Decision, Source, is_harness};
use nix::unistd::{Pid, getppid};
use serde_json::json;

use super::check;
use super::request::HookRequest;
use super::session::variable;
use crate::config::paths::resolve;
use crate::config::rule_files::{self, RulePlaces};

/// A shell or a launcher may stand between a harness and its hook.
const MAX_ANCESTORS: usize = 3;

pub fn decide(request: &HookRequest, context: Context) -> Result<Decision> {
    let Some((format, places)) = RulePlaces::of(&request.harness.name) else {
        return Ok(Decision::Allow);
    };
    let read = || -> Result<_> {
        let folder = request.session.folder.as_deref().map(resolve);
        let folder = folder.as_deref().unwrap_or(context.workspace);
        let on_the_way = folder.ancestors();
        let on_the_way =
            on_the_way.take_while(|it| *it == folder || it.starts_with(context.workspace));
        let mut projects = Vec::from_iter(on_the_way.chain([context.workspace]));
        projects.reverse();
        let mut files = places.find(&projects)?;
        files.groups.push(given_to_harness(places)?);
        Ok(format.rules_for(&files, &request.command)?)
    };
    let rules = read().with_context(|| format!("in {}'s own rules", request.harness.title))?;
    Ok(check::decide(request, &rules, context).decision)
}

/// The rules in the running harness's environment and arguments.
fn given_to_harness(places: &RulePlaces) -> Result<Vec<Source>> {
    let (start, argv) = harness_process().unwrap_or_default();
    let of_variables = places
        .variables
        .iter()
        .filter_map(|(name, form)| Some((name.as_str(), form.replacen("{}", &variable(name)?, 1))));
    let of_options = places.file_options.iter().flat_map(|option| {
        let values = values_of(option, &argv).into_iter();
        values.filter_map(move |given| Some((option.as_str(), (*given.first()?).to_owned())))
    });
    let mut sources = Vec::new();
    for (name, text) in of_variables.chain(of_options) {
        if text.trim_start().starts_with('{') {
            let name = name.to_owned();
            sources.push(Source { name, text });
            continue;
        }
        for file in files_at(&start.join(text))? {
            sources.push(rule_files::read(&file)?);
        }
    }
    for option in &places.deny_options {
        let values = values_of(option, &argv).concat();
        let deny = Vec::from_iter(values.into_iter().flat_map(entries));
        sources.extend((!deny.is_empty()).then(|| Source {
            name: option.clone(),
            text: json!({"permissions": {"deny": deny}}).to_string(),
        }));
    }
    Ok(sources)
}

/// Gemini CLI takes a folder too.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    match path.is_dir() {
        true => rule_files::existing(&path.join("*.toml")),
        false => rule_files::existing(path),
    }
}

/// Its working folder and its arguments.
fn harness_process() -> Option<(PathBuf, Vec<String>)> {
    let parent = |&pid: &Pid| Some(Snapshot::of(pid)?.parent);
    let mut ancestors = std::iter::successors(Some(getppid()), parent).take(MAX_ANCESTORS);
    ancestors.find_map(|pid| {
        let argv = process::argv(pid);
        is_harness(&process::image(pid)?, &argv).then(|| (process::file(pid, "cwd"), argv))
    })
}

/// For each use of an option, the arguments up to the next option.
fn values_of<'a>(option: &str, argv: &'a [String]) -> Vec<Vec<&'a str>> {
    let at_word = |(at, word): (usize, &'a String)| match word.strip_prefix(option)? {
        "" => {
            let later = argv[at + 1..].iter().map(String::as_str);
            Some(later.take_while(|word| !word.starts_with('-')).collect())
        }
        attached => Some(vec![attached.strip_prefix('=')?]),
    };
    argv.iter().enumerate().filter_map(at_word).collect()
}

/// Splits `Bash(git push *),Edit` at the commas and spaces that are outside brackets.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let parts = list.split(move |c| {
        depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        depth == 0 && matches!(c, ',' | ' ')
    });
    parts.filter(|part| !part.is_empty())
}
