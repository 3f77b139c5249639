//! Applies the rules that have a `pipeline`, which see more than one invocation.

use super::Judge;
use crate::engine::strictest::Strictest;
use crate::programs::invocation::Invocation;
use crate::rules::patterns::Pattern;
use crate::rules::patterns::subject::Subject;
use crate::syntax::words::{Arg, Input};

impl Judge<'_> {
    /// `subjects` are the ways that the pipeline reads. The rules' other conditions see its words
    /// as those of a program with no name.
    pub(super) fn apply_pipeline_rules(
        &self,
        subjects: &[Subject],
        launchers: &[String],
        strictest: &mut Strictest,
    ) {
        let Some(whole) = subjects.first() else {
            return;
        };
        let is_found = |pattern: &Pattern| {
            let mut results = subjects
                .iter()
                .map(|it| pattern.find(it, self.context.host));
            results.any(|result| !matches!(result, Ok(None)))
        };
        let (args, input) = (Arg::all_plain(&whole.words()), Input::default());
        let mut invocation = Invocation::named("", &args, self.context);
        (invocation.input, invocation.launchers) = (Some(&input), launchers);
        for layer in self.layers {
            let rules = layer.rules.on_pipelines();
            let rules = rules.filter(|rule| rule.pipeline.as_ref().is_some_and(is_found));
            self.apply_rules(layer, rules, ("", &invocation), &invocation, strictest);
        }
    }
}
