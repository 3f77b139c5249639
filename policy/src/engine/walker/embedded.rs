//! The commands and code inside a command's words and redirections.

use super::walk::{Walked, Walker};
use crate::programs::invocation::OutputRoute;
use crate::syntax::ast::{ExpansionKind, Flow, Part, Redirect, Word};
use crate::syntax::state::{StateKey, StateValue};
use crate::syntax::words::{Arg, Feed, Input, Redirection, UNKNOWN};

impl Walker<'_> {
    /// Visits the commands inside a word, and returns what a lone `<(...)` would hold. Their
    /// output takes `route`.
    pub(super) fn substitutions(
        &mut self,
        parts: &[Part],
        input: &Input,
        route: OutputRoute,
    ) -> Walked<Option<Feed>> {
        let mut content = None;
        for part in parts {
            let Part::Expansion(expansion) = part else {
                continue;
            };
            let mut run = |command, input: &Input| {
                self.deeper(|walker| {
                    walker.scoped(Flow::Subshell, |walker| {
                        walker
                            .state
                            .set(StateKey::ExitsOnError, StateValue::Unknown);
                        walker.routed(route, |walker| walker.command(command, input))
                    })
                })
            };
            match &expansion.kind {
                ExpansionKind::Command(command) => drop(run(command, input)?),
                ExpansionKind::ReadsFrom(command) => content = run(command, input)?.text,
                ExpansionKind::WritesTo(command) => drop(run(
                    command,
                    &Input {
                        since: Some(0),
                        ..Input::default()
                    },
                )?),
                ExpansionKind::Variable(_, inner) | ExpansionKind::Computed(inner) => {
                    self.deeper(|walker| {
                        walker.substitutions(inner, input, OutputRoute::Captured)
                    })?;
                    // `${x:=value}` and `$((x = 1))` assign.
                    if expansion.written.contains('=') {
                        self.state.forget_variables();
                    }
                }
                ExpansionKind::Unread => self.defer("the code in", &Arg::plain(&expansion.written)),
            }
        }
        Ok(content.filter(|_| parts.len() == 1))
    }

    /// Bash can run a substitution that it finds in a value: in a subscript, a prompt or a word list.
    pub(super) fn note_stored_code(&mut self, word: &Word) {
        let literal = word
            .parts
            .iter()
            .filter(|part| !matches!(part, Part::Expansion(_)));
        let text: String = literal.map(Part::written).collect();
        if text.contains("$(") || text.contains('`') || names_code(&text) {
            self.defer(
                "the effect of",
                &Arg {
                    span: word.span.clone(),
                    ..Arg::plain(&text)
                },
            );
        }
    }

    /// Expands redirections, and works out what the command reads.
    pub(super) fn redirections(
        &mut self,
        redirects: &[Redirect],
        outer: &Input,
    ) -> Walked<(Vec<Redirection>, Input)> {
        let mut input = outer.clone();
        let mut redirections = Vec::new();
        for Redirect {
            descriptor,
            operator,
            target,
        } in redirects
        {
            let since = Some(self.clock);
            let content = self.substitutions(&target.parts, outer, OutputRoute::Captured)?;
            let is_here_doc = operator == "<<<";
            let mut expander = self.expander(self.is_guessing);
            let target = if is_here_doc {
                Some(expander.whole(target))
            } else {
                expander.fields(target).pop()
            };
            let target = target.unwrap_or_else(|| Arg::plain(UNKNOWN));
            if operator.starts_with('<') && descriptor.unwrap_or(0) == 0 {
                let here_doc = || Feed::exact(&target.text, target.span.clone());
                input = Input {
                    text: if is_here_doc {
                        Some(here_doc())
                    } else {
                        content
                    },
                    since,
                    is_here_doc,
                };
            }
            if !is_here_doc {
                redirections.push(Redirection {
                    descriptor: *descriptor,
                    operator: operator.clone(),
                    target,
                });
            }
        }
        Ok((redirections, input))
    }
}

/// Whether a word sets a variable, or is an option, that gives bash more code to run.
pub(super) fn names_code(word: &str) -> bool {
    const STARTS: [&str; 7] = [
        "BASH_CMDS",
        "BASH_ALIASES",
        "BASH_FUNC_",
        "BASH_ENV=",
        "PROMPT_COMMAND",
        "--rcfile",
        "--init-file",
    ];
    STARTS.iter().any(|start| word.starts_with(start))
}
