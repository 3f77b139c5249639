//! Refuses a command that would write a mask into a file, or hand it to a program as a value.
//!
//! ```text
//! echo 'KEY=[hidden:KEY]' > .env      refused, since the real key would be lost
//! curl -H 'Token: [hidden:KEY]' URL   refused
//! grep -rF '[hidden:KEY]' .           passes, and so does an `echo` that only prints it
//! ```
//!
//! Only the agent's own commands count. A harness passes its transcript around, masks and all.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::judge::Judge;
use super::walker::walk::Walked;
use crate::model::mask::{MASK_START, masks_in};
use crate::model::{Context, Executable, MatchedRule, bytes, data};
use crate::programs::catalogue::{Role, WordSet};
use crate::programs::invocation::{Invocation, OutputRoute};
use crate::programs::launch::{Launched, launches};
use crate::programs::{harness, relays};
use crate::rules::callee::Callee;
use crate::rules::layer::Layer;
use crate::syntax::ast::{Word, name_length};
use crate::syntax::call::{ShellInput, read_call};
use crate::syntax::words::{Arg, Input, Redirection};

/// `data/masks.toml`, which explains each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownUsers {
    readers: Vec<String>,
    editors: WordSet,
}

static KNOWN: LazyLock<KnownUsers> = LazyLock::new(|| data::read(data::digest!("masks")));

/// Where the masks in shell text have gone so far. Each is known by its secret's name.
#[derive(Default)]
pub(crate) struct MaskTrail {
    /// The variables that were given one.
    variables: BTreeMap<String, String>,
    /// The last one that was printed, and the walker's clock then. A pipe may take it to `tee`.
    printed: Option<(usize, String)>,
    /// Whether an `exec > FILE` has taken the shell's output.
    is_redirected: bool,
}

impl MaskTrail {
    /// Takes in `NAME=VALUE`. A variable that no program gets may still be a search's pattern.
    pub(super) fn assign(&mut self, word: &Arg, is_exported: bool, judge: &Judge) -> Walked<()> {
        let array = word.written.as_ref().filter(|it| {
            it[name_length(it)..]
                .trim_start_matches('+')
                .starts_with("=(")
        });
        let Some(secret) =
            current_secret(array.unwrap_or(&word.text), judge).or_else(|| self.held_in(word))
        else {
            return Ok(());
        };
        let variable = &word.text[..name_length(&word.text)];
        if is_exported || variable == secret || judge.context.host.var(variable).is_some() {
            let input = Input::default();
            let mut invocation = Invocation::named("", std::slice::from_ref(word), judge.context);
            invocation.input = Some(&input);
            return refuse(&secret, &invocation, judge);
        }
        self.variables.insert(variable.to_owned(), secret);
        Ok(())
    }

    /// Takes in an invocation, which is number `clock` of its text.
    pub(super) fn invoke(
        &mut self,
        invocation: &Invocation,
        clock: usize,
        judge: &Judge,
    ) -> Walked<()> {
        self.is_redirected |= matches!(invocation.args, [only] if only.text == "exec")
            && (invocation.redirections.iter()).any(Redirection::takes_output);
        let fed = invocation.input.and_then(|input| {
            let is_piped = |(at, _): &(usize, _)| input.since.is_some_and(|since| since <= *at);
            let piped = self.printed.clone().filter(is_piped).map(|it| it.1);
            piped.or_else(|| current_secret(&input.text.as_ref()?.text, judge))
        });
        let is_export = invocation.name() == "export";
        let held = |arg: &Arg| match is_export {
            true => self.held_by(&arg.text).or_else(|| self.held_in(arg)),
            false => self.held_in(arg),
        };
        let may_hold = |arg: &Arg| arg.text.contains(MASK_START) || held(arg).is_some();
        if fed.is_none() && !invocation.args.iter().any(may_hold) || invocation.args.is_empty() {
            return Ok(());
        }
        let (own, has_own_input) = match only_reads(invocation) {
            // What `grep` is fed, it passes on.
            true => (
                Vec::new(),
                relays::prints_input(invocation.args.iter().map(|arg| arg.text.clone())),
            ),
            false => own_words(invocation),
        };
        let is_editor = KNOWN.editors.has(invocation.name());
        let given = own.into_iter().find_map(|arg| match is_editor {
            true => written_by_script(&arg.text, judge).or_else(|| held(arg)),
            false => current_secret(&arg.text, judge).or_else(|| held(arg)),
        });
        let Some(secret) = given.or(fed.filter(|_| has_own_input)) else {
            return Ok(());
        };
        if self.is_redirected || !only_prints(invocation) {
            return refuse(&secret, invocation, judge);
        }
        self.printed = Some((clock, secret));
        Ok(())
    }

    fn held_by(&self, variable: &str) -> Option<String> {
        self.variables.get(variable).cloned()
    }

    /// The mask in a variable that `arg` names, where the walker has lost track of its value.
    fn held_in(&self, arg: &Arg) -> Option<String> {
        let written = arg.written.as_ref().filter(|_| !arg.is_known())?;
        let mut names = written.split('$').skip(1).map(|rest| {
            let rest = rest.trim_start_matches('{');
            &rest[..name_length(rest)]
        });
        names.find_map(|name| self.held_by(name))
    }
}

/// Judges an exec, for an agent that uses no shell and for a value that only run time can tell.
pub(super) fn judge_exec(layers: &[Layer], exec: &Executable, context: &Context) -> Walked<()> {
    let words = || exec.argv.iter().map(bytes::encode);
    let Some(name) = (exec.names.first()).filter(|_| words().any(|it| it.contains(MASK_START)))
    else {
        return Ok(());
    };
    let args = Vec::from_iter(words().map(|word| Arg::plain(&word)));
    let name = harness::applet(exec.path, exec.argv).map_or(bytes::encode(name), Into::into);
    let invocation = Invocation::named(&name, &args, context);
    // An agent that execgate does not know may be given a prompt, or hand its transcript to `curl`.
    let is_transcript = |arg: &Arg| arg.text.contains('\n') || arg.text.contains("\\n");
    let mut masked = args.iter().filter(|arg| arg.text.contains(MASK_START));
    let is_text = (exec.is_agent || masked.all(is_transcript))
        && !invocation
            .parsed()
            .has_any(&invocation.program.code_options)
        && !KNOWN.editors.has(&name);
    match is_text {
        true => Ok(()),
        false => {
            MaskTrail::default().invoke(&invocation, 0, &Judge::of_words(&args, layers, context))
        }
    }
}

fn refuse(secret: &str, invocation: &Invocation, judge: &Judge) -> Walked<()> {
    match judge.is_agents_own(invocation) {
        true => Err(Box::new(MatchedRule {
            span: Some(invocation.span()),
            ..MatchedRule::of_mask(secret, &invocation.shown())
        })),
        false => Ok(()),
    }
}

fn current_secret(text: &str, judge: &Judge) -> Option<String> {
    judge.first_secret(masks_in(text).map(|(_, name)| name))
}

/// The same for a script of `sed` or its kin, without the masks that its patterns look for. One with
/// bare brackets counts even there: it would match any of its letters, and wreck the file.
fn written_by_script(script: &str, judge: &Judge) -> Option<String> {
    let bare = current_secret(script, judge).filter(|_| !script.contains(r"\Q"));
    let script = script.replace("\\[", "[").replace("\\]", "]");
    let masks = masks_in(&script).filter(|(at, _)| !opens_pattern(&script[..*at]));
    bare.or_else(|| judge.first_secret(masks.map(|(_, name)| name)))
}

/// Whether a script that starts like this is inside `s/HERE/` or its first `/HERE/`.
fn opens_pattern(start: &str) -> bool {
    let start = start.replace("\\/", "");
    let is_substitution = |delimiter| {
        let before = start.rsplit_once(delimiter).map(|it| it.0);
        let before = before.and_then(|it| it.strip_suffix('s'));
        before.is_some_and(|it| it.is_empty() || it.ends_with([';', '{', ' ', '\n']))
    };
    let is_address = start.split_once('/').is_some_and(|(before, pattern)| {
        !pattern.contains('/') && (before.is_empty() || before.ends_with([' ', '~', '(', '!']))
    });
    is_address || "/|#,@!%".chars().any(is_substitution)
}

/// Whether a command with these words may be given a mask that one of its substitutions prints.
pub(super) fn takes_remarks(words: &[Word], context: &Context) -> bool {
    let args = || Vec::from_iter(words.iter().map(|word| Arg::plain(&word.written())));
    words.iter().any(|word| word.written().contains(MASK_START))
        && only_reads(&Invocation::new(&args(), context))
}

fn only_reads(invocation: &Invocation) -> bool {
    let mut readers = KNOWN.readers.iter().flat_map(|entry| Callee::parse(entry));
    let words = Vec::from_iter(invocation.args.iter().map(|arg| &arg.text));
    readers.any(|reader| reader.matches(invocation, &[invocation.name()], &[]))
        || harness::names_harness(Path::new(words[0]), &words)
}

/// Its words without those of the commands that it starts, and whether its input is its own too.
fn own_words<'a>(invocation: &'a Invocation) -> (Vec<&'a Arg>, bool) {
    let args = &invocation.args[1..];
    if invocation.program.role == Role::Shell {
        let is_script = matches!(read_call(invocation.args).input, ShellInput::File(_));
        return (args.iter().filter(|_| is_script).collect(), is_script);
    }
    let (mut passed_on, mut has_own_input) = (Vec::new(), true);
    for launch in launches(invocation) {
        has_own_input &= !launch.is_main;
        match launch.what {
            Launched::Words(words) => passed_on.extend(words),
            Launched::Script(script) | Launched::Tool(script) => passed_on.push(script),
            Launched::File(_) => has_own_input = true,
            Launched::Input => {}
        }
    }
    let is_own = |arg: &&Arg| !passed_on.iter().any(|it| it.text.contains(&arg.text));
    (args.iter().filter(is_own).collect(), has_own_input)
}

/// Whether all that it is given goes to the agent and nowhere else.
fn only_prints(invocation: &Invocation) -> bool {
    let words = || invocation.args.iter().map(|arg| arg.text.clone());
    // As in `yq -i`, and awk's `print > "file"`.
    let may_write =
        |word: String| word.starts_with('-') && word.contains('i') || word.contains('>');
    invocation.output != OutputRoute::Captured
        && invocation.written_operands().is_empty()
        && (relays::prints_words(words())
            || relays::prints_input(words()) && !words().any(may_write))
}
