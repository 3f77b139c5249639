//! Decides on a submitted command: the static check.

use execgate_rule_keys::Severity;

use super::judge::Judge;
use super::strictest::Strictest;
use super::walker::walk::{Walked, Walker, limit, out_of_time};
use crate::model::matched_rule::ids;
use crate::model::{CommandDecision, Context, Decision, MatchedRule, bytes};
use crate::rules::layer::Layer;
use crate::syntax::error::MAX_BYTES;
use crate::syntax::split::split_words;
use crate::syntax::words::Arg;

pub(crate) fn decide(
    layers: &[Layer],
    submitted: &str,
    use_shell: bool,
    context: &Context,
) -> CommandDecision {
    let command = &*bytes::encode(submitted);
    let mut walker = Walker::new(Judge::of_command(command, layers, context));
    let walked = walk(layers, command, use_shell, &mut walker);
    let walked = match context.host.is_out_of_time() {
        true => Err(out_of_time()),
        false => walked,
    };
    let mut decided = walker.finish(walked);
    for refusal in decided
        .decision
        .rule_mut()
        .into_iter()
        .chain(&mut decided.asks)
    {
        refusal.make_readable();
        refusal.in_text = true;
        refusal.span.take_if(|span| {
            span.start == span.end
                || command.get(span.clone()).is_none()
                || command.len() != submitted.len()
        });
    }
    decided.deferred.iter_mut().for_each(bytes::make_readable);
    decided
}

fn walk(layers: &[Layer], command: &str, use_shell: bool, walker: &mut Walker) -> Walked<()> {
    if let Some(reason) = layers.iter().find_map(|layer| layer.disabled.as_ref()) {
        return Err(Box::new(reason.refusal(&[])));
    }
    if command.len() > MAX_BYTES {
        return Err(limit(&format!("is longer than {MAX_BYTES} bytes")));
    }
    if command.contains('\0') {
        return Err(syntax_error("a command cannot hold a NUL byte"));
    }
    if use_shell {
        walker.submitted(command)?;
    } else {
        let words = split_words(command).map_err(|error| syntax_error(&error.to_string()))?;
        let args: Vec<_> = words.iter().map(|word| Arg::plain(word)).collect();
        walker.invoke_words(&args)?;
    }
    walker.search_text(command)?;
    walker.record(decide_deferred(layers, command, walker))
}

/// Applies `refuse_deferred`.
fn decide_deferred(layers: &[Layer], command: &str, walker: &Walker) -> Decision {
    let Some((what, span)) = walker.deferred() else {
        return Decision::Allow;
    };
    let describe = || {
        let message = format!(
            "The policy refuses what it cannot read in advance, and {what}. Write it out in full."
        );
        let words = Vec::from_iter(command.get(span.clone()).map(str::to_owned));
        Box::new(MatchedRule {
            span: Some(span.clone()),
            ..MatchedRule::new(ids::DEFERRED, &message, &words)
        })
    };
    let mut strictest = Strictest::default();
    for layer in layers.iter().filter(|layer| layer.refuses_deferred) {
        strictest.add(layer.severities.of(ids::DEFERRED, Severity::Deny), describe);
    }
    strictest.decision
}

fn syntax_error(what: &str) -> Box<MatchedRule> {
    let message = format!("Syntax error: {what}. Correct it and run the command again.");
    Box::new(MatchedRule::new(ids::SYNTAX, &message, &[]))
}
