//! What has to be approved: its exact identity, and how it is shown.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use execgate_gate::decide::ScopedInvocation;
use execgate_gate::proc::process::{self, Snapshot};
use execgate_gate::proc::view::OwnView;
use execgate_policy::{AskedInvocation, Foresight, MatchedRule, Variables, target_variables};
use jiff::Timestamp;
use nix::unistd::Pid;

use super::variables::shown_variables;
use crate::config::paths::resolve;
use crate::output::files::name_hash;
use crate::output::text::{clip, quote_words};
use crate::secrets::redact;
use crate::store::approvals::{QuestionKey, ShownInvocation, ShownQuestion, fresh_approval_id};

/// The most that is shown of one question.
const MAX_SHOWN_BYTES: usize = 32 << 10;
/// The whole of a SHA-256.
const DIGEST_BYTES: usize = 32;
const MAX_ANCESTORS: usize = 6;
const MAX_ANCESTOR_BYTES: usize = 100;

/// The needs of a rule that asked outside any gate.
pub fn of_rule(rule: &MatchedRule) -> Vec<ScopedInvocation> {
    let own = |invocation| ScopedInvocation {
        invocation,
        inner: None,
    };
    rule.asked.iter().cloned().map(own).collect()
}

/// The needs of the shell text `command`. No gate will show the real words of `zap $TARGET`, count
/// the rounds of a loop or see what `source` has set, so a yes to those is bound to the whole text.
pub fn in_text(command: &str, rule: &MatchedRule) -> Vec<ScopedInvocation> {
    let mut needs = normalised(&of_rule(rule));
    for invocation in needs.iter_mut().map(|need| &mut need.invocation) {
        if !invocation.is_exact || invocation.may_repeat || invocation.foresight != Foresight::Sure
        {
            invocation.text = Some(command.into());
            invocation.foresight = Foresight::Sure;
        }
    }
    needs
}

pub fn normalised(needs: &[ScopedInvocation]) -> Vec<ScopedInvocation> {
    let mut needs = needs.to_vec();
    (needs.iter_mut()).for_each(|need| normalise(&mut need.invocation));
    needs
}

/// Writes an invocation the same way wherever it was seen. Shell text names a program and a folder
/// as the agent did, while the kernel gives a script's whole path and a folder's real one.
fn normalise(invocation: &mut AskedInvocation) {
    invocation.folder = invocation.folder.as_deref().map(resolve);
    if let Some(program) = invocation.words.first_mut() {
        let (path, search) = (PathBuf::from(&*program), std::env::var_os("PATH"));
        let mut folders = search.iter().flat_map(std::env::split_paths);
        if let Some(name) = path.file_name().filter(|_| path.is_absolute())
            && folders.find(|folder| folder.join(name).exists()).as_deref() == path.parent()
        {
            *program = name.to_owned();
        }
    }
}

/// What a yes is bound to: the words, the folder, any shell text, and the variables.
type Subject<'a> = (
    &'a [OsString],
    Option<&'a Path>,
    Option<&'a OsStr>,
    &'a Variables,
);

fn subject(need: &ScopedInvocation) -> Subject<'_> {
    let asked = &need.invocation;
    (
        &asked.words,
        asked.folder.as_deref(),
        asked.text.as_deref(),
        &asked.variables,
    )
}

/// How often each subject runs. A run that several rules ask about counts once.
fn runs(needs: &[ScopedInvocation]) -> BTreeMap<Subject<'_>, usize> {
    let mut runs = BTreeMap::new();
    for need in needs {
        let times = needs.iter().filter(|other| *other == need).count();
        let most: &mut usize = runs.entry(subject(need)).or_default();
        *most = times.max(*most);
    }
    runs
}

/// Each part is hashed with its length, so that `ab c` and `a bc` differ.
fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut framed = Vec::new();
    for part in parts {
        framed.extend((part.len() as u64).to_le_bytes());
        framed.extend(part);
    }
    name_hash(&framed, DIGEST_BYTES)
}

/// Each variable's name and value, for a digest.
fn parts_of(variables: &Variables) -> impl Iterator<Item = &[u8]> {
    (variables.iter()).flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()])
}

/// The key of a harness's prompt for `command`. Only the holder of `token` can work it out. It takes
/// in this process's target, since a harness may give the command another than it gave the hook.
pub fn prompt_key(token: &str, command: &str) -> QuestionKey {
    let variables = target_variables(&OwnView { cwd: None }, "");
    let own = [token, command].map(str::as_bytes);
    QuestionKey {
        subjects: Vec::new(),
        digest: digest(own.into_iter().chain(parts_of(&variables))),
        counts: Vec::new(),
    }
}

pub fn key(needs: &[ScopedInvocation]) -> QuestionKey {
    let runs = runs(needs);
    let of_subject = |&(words, folder, text, variables): &Subject| {
        let places = [folder.map(Path::as_os_str), text].map(Option::unwrap_or_default);
        let parts = places
            .into_iter()
            .chain(words.iter().map(OsString::as_os_str));
        let call = digest(parts.map(OsStr::as_bytes));
        match variables.is_empty() {
            true => call,
            false => digest([call.as_bytes()].into_iter().chain(parts_of(variables))),
        }
    };
    let digests: Vec<_> = runs.keys().map(of_subject).collect();
    QuestionKey {
        digest: digest(digests.iter().map(String::as_bytes)),
        counts: runs.into_values().collect(),
        subjects: digests,
    }
}

/// A stray byte is spelt out, so that different words never look the same.
pub fn spelt(raw: &OsStr) -> String {
    let chunks = raw.as_bytes().utf8_chunks();
    chunks
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
        .collect()
}

pub fn words(invocation: &AskedInvocation) -> Vec<String> {
    invocation.words.iter().map(|word| spelt(word)).collect()
}

/// `needs` for a person, under a new id. `caller` is the process that is to do them.
pub fn show(needs: &[ScopedInvocation], task: Option<&str>, caller: Pid) -> Result<ShownQuestion> {
    let (mut room, mut truncated) = (MAX_SHOWN_BYTES, false);
    let mut fit = |text: &str| {
        let part = (room > 0).then(|| clip(text, room).to_owned());
        truncated |= part.as_deref() != Some(text);
        room = room.saturating_sub(text.len() + 1);
        part
    };
    let (mut left, mut all) = (runs(needs), Vec::new());
    // Where several rules ask about one run, the first one's message is shown. That is the outermost
    // policy's, which the agent cannot have written.
    for need in needs {
        let (asked, times) = (&need.invocation, left.entry(subject(need)).or_default());
        if *times > 0 {
            *times -= 1;
            let argv = redact::words(&words(asked));
            let shown = ShownInvocation {
                argv: argv.iter().map_while(|word| fit(word)).collect(),
                variables: shown_variables(asked)
                    .map_while(|(name, value)| Some((fit(&name)?, fit(&value)?)))
                    .collect(),
                cwd: (asked.folder.as_ref()).and_then(|folder| fit(&spelt(folder.as_os_str()))),
                text: (asked.text.as_ref()).and_then(|text| fit(&redact::text(&spelt(text)))),
                rule: clip(&asked.rule, 200).to_owned(),
                message: clip(&redact::text(asked.message.trim()), 1000).to_owned(),
            };
            let is_shown = all.is_empty() || !shown.argv.is_empty() || shown.text.is_some();
            all.extend(is_shown.then_some(shown));
        }
    }
    anyhow::ensure!(!all.is_empty(), "there is nothing to ask about");
    Ok(ShownQuestion {
        id: fresh_approval_id()?,
        task: task.map(str::to_owned),
        part: None,
        time: Timestamp::now(),
        first: all.remove(0),
        others: all,
        started_by: ancestors(caller),
        truncated,
    })
}

fn ancestors(caller: Pid) -> Vec<String> {
    let parent = |&pid: &Pid| Some(Snapshot::of(pid)?.parent).filter(|pid| pid.as_raw() > 0);
    let describe = |pid| {
        let words = quote_words(&redact::words(&process::argv(pid)));
        match clip(&words, MAX_ANCESTOR_BYTES) {
            start if start.len() < words.len() => format!("{start}..."),
            _ => words,
        }
    };
    let pids = std::iter::successors(parent(&caller), parent);
    let mut all: Vec<_> = pids.take(MAX_ANCESTORS).map(describe).collect();
    // A forked process, such as a subshell, has the same words as its parent, and is shown once.
    all.dedup();
    all
}
