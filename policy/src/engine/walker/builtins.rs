//! What the shell's own commands do to its state, and what `echo` and `printf` print.

use std::rc::Rc;

use super::walk::Walker;
use crate::programs::catalogue::{self, ArgSyntax, Effect, Prints};
use crate::programs::find;
use crate::programs::invocation::Invocation;
use crate::syntax::ast::{Word, name_length};
use crate::syntax::error::MAX_BYTES;
use crate::syntax::escapes::{self, Dialect};
use crate::syntax::state::{StateKey, StateValue};
use crate::syntax::words::{Arg, Feed, Input};

impl Walker<'_> {
    /// Records `name=value`.
    pub(super) fn assign(&mut self, word: &Word) -> Arg {
        self.note_stored_code(word);
        let assignment = self.expander(true).whole(word);
        self.suspect_variable(&assignment);
        let (name, rest) = assignment.text.split_at(name_length(&assignment.text));
        let value = rest.strip_prefix('=').map_or(StateValue::Unknown, |value| {
            StateValue::Text(Rc::from(value))
        });
        self.state.set(StateKey::Variable(name.to_owned()), value);
        assignment
    }

    /// Records what a builtin changes. `words` are those that `args` came from, where known.
    pub(super) fn apply_builtin(&mut self, args: &[Arg], words: &[Word]) {
        let Some((program, rest)) = args.split_first() else {
            return;
        };
        let effect = match catalogue::find(&program.text).effect {
            Effect::PrintsToVariable if rest.first().is_some_and(|arg| arg.text == "-v") => {
                Effect::SetsNamed
            }
            effect => effect,
        };
        let operands = rest
            .iter()
            .filter(|arg| !arg.text.starts_with('-') || arg.text == "-");
        if matches!(
            effect,
            Effect::Declare | Effect::Unset | Effect::SetsNamed | Effect::Evaluates
        ) {
            words.iter().for_each(|word| self.note_stored_code(word));
        }
        self.note_builtin(effect, program, rest);
        if effect == Effect::SetOptions {
            self.set_options(rest);
        }
        match effect {
            Effect::Succeeds => self.state.position.failure = None,
            Effect::Exit => self.state.position.end(None, None),
            Effect::Return if self.enclosure.in_function => self.jump(),
            Effect::Break if self.enclosure.in_loop => self.jump(),
            Effect::Return | Effect::Break => {}
            Effect::None | Effect::Evaluates | Effect::PrintsToVariable => {}
            Effect::ChangeFolder => self.change_folder(rest),
            Effect::LeaveFolder => self.lose_folder(),
            Effect::Declare if words.is_empty() => self.state.forget_variables(),
            Effect::Declare => words
                .iter()
                .filter(|word| word.is_assignment())
                .for_each(|word| drop(self.assign(word))),
            Effect::Unset => {
                for name in operands {
                    self.state.set(
                        StateKey::Variable(name.text.clone()),
                        StateValue::Text(Rc::from("")),
                    );
                    self.state
                        .set(StateKey::Function(name.text.clone()), StateValue::Unknown);
                }
            }
            Effect::SetsNamed => {
                for name in operands.map(|arg| &arg.text[..name_length(&arg.text)]) {
                    self.state
                        .set(StateKey::Variable(name.to_owned()), StateValue::Unknown);
                }
            }
            Effect::Alias => {
                for (name, text) in operands.filter_map(|arg| arg.text.split_once('=')) {
                    self.state.set(
                        StateKey::Alias(name.to_owned()),
                        StateValue::Text(Rc::from(text)),
                    );
                }
            }
            Effect::Hash => {
                if let [_, option, path, name] = args
                    && option.text == "-p"
                {
                    self.state.set(
                        StateKey::Alias(name.text.clone()),
                        StateValue::Text(Rc::from(path.text.as_str())),
                    );
                }
            }
            Effect::SetOptions
                if rest
                    .first()
                    .is_none_or(|arg| arg.text != "--" && arg.text.starts_with(['-', '+'])) =>
            {
                if rest.iter().any(|arg| arg.text == "--") {
                    self.change_arguments(program);
                }
            }
            Effect::SetOptions | Effect::Shift => self.change_arguments(program),
        }
    }

    fn change_arguments(&mut self, builtin: &Arg) {
        // In a loop, commands that were judged with the old arguments run again with the new.
        if let Some(StateValue::Arguments(_)) = self.state.get(&StateKey::Arguments) {
            self.defer("the effect of", builtin);
        }
        self.state.set(StateKey::Arguments, StateValue::Unknown);
    }

    /// Follows `-e` and `-o errexit` among the options of `set` or of a shell.
    pub(super) fn set_options(&mut self, args: &[Arg]) {
        let words = args.iter().map(|arg| arg.text.as_str());
        let nexts = words.clone().skip(1).chain([""]);
        for (word, next) in words.zip(nexts).take_while(|(word, _)| *word != "--") {
            let is_it = word.contains('e') || (word.ends_with('o') && next == "errexit");
            if is_it && word.starts_with('+') {
                self.state.set(StateKey::ExitsOnError, StateValue::Unknown);
            } else if is_it && word.starts_with('-') && !word.starts_with("--") {
                self.state.set(StateKey::ExitsOnError, StateValue::On);
            }
        }
    }

    /// The text that a command writes to its output, as far as it comes from the command line.
    pub(super) fn printed(&self, invocation: &Invocation, input: &Input) -> Option<Feed> {
        if invocation.program.syntax == ArgSyntax::Find
            && let found @ Some(_) = find::printed(invocation)
        {
            let paths = Feed::exact("", invocation.span()).altered();
            return Some(Feed { found, ..paths });
        }
        let words = invocation.args.get(1..).unwrap_or_default();
        let has_glob = words.iter().any(|arg| arg.is_glob);
        let (text, is_exact) = match invocation.program.prints {
            Prints::Echo => echo(words),
            Prints::Printf => printf(words)?,
            Prints::Input if words.iter().all(|arg| arg.text == "-") => return input.text.clone(),
            Prints::Input if words.len() == 1 && words[0].content.is_some() => {
                return words[0].content.clone();
            }
            Prints::InputAlways => return input.text.clone(),
            Prints::Input | Prints::Unknown => return input.text.clone().map(Feed::altered),
        };
        Some(Feed {
            is_exact: is_exact && !has_glob,
            ..Feed::exact(&text, invocation.span())
        })
    }
}

fn echo(words: &[Arg]) -> (String, bool) {
    let is_option = |arg: &&Arg| {
        arg.text.len() > 1
            && arg
                .text
                .strip_prefix('-')
                .is_some_and(|o| o.chars().all(|c| "neE".contains(c)))
    };
    let (options, words) = words.split_at(words.iter().take_while(is_option).count());
    let has = |letter| options.iter().any(|option| option.text.contains(letter));
    let mut text = words
        .iter()
        .map(|arg| arg.text.as_str())
        .collect::<Vec<_>>()
        .join(" ");
    // Without -e, bash prints escapes as they are and dash decodes them.
    let decoded = escapes::decode(&text, Dialect::Echo);
    let is_exact = !text.contains("\\c") && (has('e') || decoded == text);
    if has('e') {
        text = decoded;
    }
    if !has('n') {
        text.push('\n');
    }
    (without_nul(text, words), is_exact)
}

fn printf(words: &[Arg]) -> Option<(String, bool)> {
    let words = if words.first()?.text == "--" {
        &words[1..]
    } else {
        words
    };
    let (format, mut values) = words.split_first()?;
    let format = escapes::decode(&format.text, Dialect::Quote);
    let (mut text, mut is_exact) = (String::new(), true);
    loop {
        let unused = values.len();
        let mut rest = format.as_str();
        while let Some((plain, conversion)) = rest.split_once('%') {
            text.push_str(plain);
            let (letter, after) = conversion.split_at(conversion.ceil_char_boundary(1));
            rest = after;
            if letter == "%" {
                text.push('%');
                continue;
            }
            let value = values.split_off_first().map_or("", |arg| &arg.text);
            is_exact &= matches!(letter, "s" | "b");
            text.push_str(&if letter == "b" {
                escapes::decode(value, Dialect::Echo)
            } else {
                value.to_owned()
            });
        }
        text.push_str(rest);
        if text.len() > MAX_BYTES {
            return None;
        }
        if values.is_empty() || values.len() == unused {
            return Some((without_nul(text, words), is_exact));
        }
    }
}

/// Drops the NULs that escapes made, as a shell does, unless they could be unknown parts.
fn without_nul(text: String, words: &[Arg]) -> String {
    if words.iter().all(Arg::is_known) {
        text.replace('\0', "")
    } else {
        text
    }
}
