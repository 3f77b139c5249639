//! Notes exactly what each question in shell text is about.

use std::ffi::OsString;
use std::ops::Range;
use std::rc::Rc;

use super::walk::Walker;
use crate::model::{AskedInvocation, Decision, Foresight, MatchedRule, bytes};
use crate::programs::catalogue::Role;
use crate::programs::invocation::{Invocation, OutputRoute};
use crate::syntax::words::{Arg, Cwd};

/// Past so many matches, or so much text copied for them, the rest are about the whole command.
const MAX_MATCHES: usize = 512;
const MAX_COPIED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct AskedSoFar {
    /// Each with the place of its words, since loops and functions are walked more than once.
    all: Vec<(AskedInvocation, Option<Range<usize>>)>,
    /// The shell texts that are being walked and run on this machine, outermost first.
    pub scripts: Vec<Rc<str>>,
    /// The `ssh` or the like that carries what is being walked, and its folder.
    pub carrier: Option<(Vec<Arg>, Cwd)>,
    matches: usize,
    copied: usize,
    rules_past_limit: Vec<String>,
}

impl AskedSoFar {
    pub fn finish(self) -> Vec<AskedInvocation> {
        self.all.into_iter().map(|(asked, _)| asked).collect()
    }
}

fn raw(text: &str) -> OsString {
    bytes::to_path(text).into_owned().into()
}

impl Walker<'_> {
    /// Notes a match by `invocation`, or else by the text as a whole.
    pub(super) fn note_asked(&mut self, rule: &MatchedRule, invocation: Option<&Invocation>) {
        self.asked.matches += 1;
        let mut asked =
            if self.asked.matches <= MAX_MATCHES && self.asked.copied <= MAX_COPIED_BYTES {
                self.describe_match(rule, invocation)
            } else if self.asked.rules_past_limit.contains(&rule.rule) {
                return;
            } else {
                self.asked.rules_past_limit.push(rule.rule.clone());
                let mut asked = self.asked_in(rule, &Cwd::Inherited, &[]);
                asked.text = Some(raw(self.asked.scripts.first().map_or("", |whole| whole)));
                asked
            };
        // What is asked about as text has no exec of its own to wait for.
        if asked.text.is_some() {
            asked.foresight = Foresight::Sure;
            self.bind_to_dotenv_files(&mut asked);
        }
        let copies = asked.text.iter().chain(asked.variables.values());
        self.asked.copied += copies.map(|copy| copy.len()).sum::<usize>();
        let span = rule.span.clone().filter(|_| asked.text.is_none());
        let noted = (asked, span);
        if !self.asked.all.contains(&noted) {
            self.asked.all.push(noted);
        }
    }

    fn asked_in(&self, rule: &MatchedRule, cwd: &Cwd, args: &[Arg]) -> AskedInvocation {
        let context = self.judge.context;
        let folder = cwd.path(context).or_else(|| context.host.cwd());
        let words = rule.argv.iter().map(|word| raw(word)).collect();
        let mut asked = AskedInvocation::new(&rule.rule, &rule.message, words, folder);
        bytes::make_readable(&mut asked.message);
        (asked.variables, asked.foresight) = self.foresee_target(&rule.rule, args);
        asked
    }

    fn describe_match(
        &self,
        rule: &MatchedRule,
        invocation: Option<&Invocation>,
    ) -> AskedInvocation {
        let (args, cwd) = match (&self.asked.carrier, invocation) {
            (Some((args, cwd)), _) => (&args[..], cwd),
            (None, Some(invocation)) => (invocation.args, &invocation.cwd),
            (None, None) => (&[][..], &self.state.position.current.all()[0].cwd),
        };
        let mut asked = self.asked_in(rule, cwd, args);
        let shown: Vec<_> = args.iter().map(Arg::shown).collect();
        // A carrier's exec shows its words, and nothing that the text feeds to it.
        let is_in_words = self.asked.carrier.is_none() || {
            let words = shown.join(" ");
            let mut matched = rule.argv.iter().take(MAX_MATCHES);
            matched.all(|word| words.contains(word))
        };
        if is_in_words && invocation.is_some_and(|invocation| self.comes_to_gate(invocation)) {
            asked.words = shown.iter().map(|word| raw(word)).collect();
            let has_one_folder =
                *cwd != Cwd::Unknown && self.state.position.current.all().len() == 1;
            asked.is_exact =
                has_one_folder && args.iter().all(|arg| arg.is_known() && !arg.is_glob);
            asked.may_repeat = self.enclosure.in_loop;
            return asked;
        }
        let script = self.asked.scripts.last().map_or("", |script| script);
        let mut text = raw(script);
        let input = invocation.and_then(|invocation| invocation.input?.text.as_ref());
        if let Some(input) = input.filter(|input| !script.contains(input.text.trim())) {
            text.push("\n# with the input: ");
            text.push(raw(&input.text));
        }
        asked.text = Some(text);
        asked
    }

    /// Whether its exec is asked about too, where its input and redirections are not seen.
    fn comes_to_gate(&self, invocation: &Invocation) -> bool {
        let mut bare = invocation.moved(&invocation.cwd);
        (bare.input, bare.redirections, bare.code_from) = (None, &[], Vec::new());
        if bare.output == OutputRoute::Echoed {
            bare.output = OutputRoute::Captured;
        }
        !invocation.args.is_empty()
            && invocation.program.role != Role::Builtin
            && matches!(self.judge.judge(&bare).decision, Decision::Ask(_))
    }
}
