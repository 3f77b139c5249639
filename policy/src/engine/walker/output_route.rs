//! Where the text sends each command's stdout, for `shows_output` in a rule.

use super::walk::{Walked, Walker};
use crate::engine::masks;
use crate::model::Context;
use crate::programs::invocation::OutputRoute;
use crate::programs::relays;
use crate::syntax::ast::{Command, Part, Word};

impl Walker<'_> {
    pub(super) fn routed<T>(
        &mut self,
        route: OutputRoute,
        visit: impl FnOnce(&mut Self) -> Walked<T>,
    ) -> Walked<T> {
        self.enclosed(|enclosure| enclosure.output = route, visit)
    }
}

/// The route of a command's output after its own redirections.
pub(super) fn redirected(command: &Command, outer: OutputRoute) -> OutputRoute {
    let redirects = match command {
        Command::Simple(_, redirects) => &redirects[..],
        Command::Compound(compound) => &compound.redirects,
        Command::Pipeline(_) | Command::List(_) | Command::Negated(_) | Command::Function(..) => {
            &[]
        }
    };
    let (mut output, mut errors) = (outer, OutputRoute::Inherited);
    for redirect in redirects
        .iter()
        .filter(|it| it.operator.starts_with(['>', '&']))
    {
        let route = match (redirect.operator == ">&", &*redirect.target.written()) {
            (true, "1") | (_, "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => output,
            (true, "2") | (_, "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => errors,
            _ => OutputRoute::Captured,
        };
        match redirect.descriptor {
            None if redirect.operator.starts_with('&') => (output, errors) = (route, route),
            None | Some(1) => output = route,
            Some(2) => errors = route,
            Some(_) => {}
        }
    }
    output
}

/// The route of each stage of a pipeline, before its own redirections.
pub(super) fn of_stages(stages: &[Command], outer: OutputRoute) -> Vec<OutputRoute> {
    let mut routes = vec![outer; stages.len()];
    for at in (1..stages.len()).rev() {
        routes[at - 1] = match &stages[at] {
            reader @ Command::Simple(words, _) if relays::prints_input(written(words)) => {
                redirected(reader, routes[at])
            }
            _ => OutputRoute::Captured,
        };
    }
    routes
}

/// The route of the substitutions among the words of a command whose own output takes `own`.
pub(super) fn of_words(words: &[Word], own: OutputRoute, context: &Context) -> OutputRoute {
    let mut parts = words.iter().flat_map(|word| &word.parts);
    match own {
        _ if !parts.any(|part| matches!(part, Part::Expansion(_))) => OutputRoute::Captured,
        OutputRoute::Inherited | OutputRoute::Echoed if relays::prints_words(written(words)) => {
            OutputRoute::Echoed
        }
        _ if masks::takes_remarks(words, context) => OutputRoute::Remark,
        _ => OutputRoute::Captured,
    }
}

fn written(words: &[Word]) -> impl Iterator<Item = String> {
    let words = words.iter().skip_while(|word| word.is_assignment());
    words.map(Word::written)
}
