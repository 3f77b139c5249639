//! `execgate check`: judge shell text without running it.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use execgate_gate::proc::view::{OwnView, ProcessView};
use execgate_policy::{Decision, Host, MatchedRule, printable};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::asking::{forecast, shown_variables};
use crate::config::paths::resolve;
use crate::config::setup::{CommonOptions, Setup};
use crate::output::printer::{Printer, print, warn};
use crate::output::text::{assignment, json_line};
use crate::store::tasks::Task;

/// The longest line that `--batch` reads.
const MAX_LINE: usize = 16 << 20;
/// How much of a long line is shown before and after the offending words, and of those words.
const SHOWN_AROUND: usize = 40;
const SHOWN_WORDS: usize = 80;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true))]
#[command(
    after_help = "With -c the exit status is 0 for allow, 1 for deny, 3 for defer and 4 for ask."
)]
pub struct CheckArgs {
    /// The command to judge
    #[arg(short, long, group = "input", allow_hyphen_values = true)]
    command: Option<String>,
    /// Answer each JSON line {"command": ...} on stdin with one verdict line
    #[arg(long, group = "input")]
    batch: bool,
    /// Judge it in the folder, and with the variables, of this session of `exec`
    #[arg(long, value_name = "NAME", conflicts_with = "batch")]
    session: Option<String>,
    #[command(flatten)]
    options: CommonOptions,
}

/// A verdict's number is the exit status of `check -c`.
#[derive(Clone, Copy, PartialEq)]
enum CheckVerdict {
    Allow = 0,
    Deny = 1,
    Defer = 3,
    Ask = 4,
}

impl CheckVerdict {
    fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::Defer => "defer",
            Self::Ask => "ask",
        }
    }
}

struct Checked {
    verdict: CheckVerdict,
    /// The rule that matched, even if it lets the command run.
    rule: Option<Box<MatchedRule>>,
    /// Why the verdict is `defer`.
    deferred: Option<String>,
}

impl Checked {
    fn new(setup: &Setup, command: &str, view: &dyn Host) -> Self {
        let decided = setup.policy.decide_command(command, &setup.context(view));
        let passes =
            (decided.deferred.as_ref()).map_or(CheckVerdict::Allow, |_| CheckVerdict::Defer);
        let (verdict, rule) = match decided.decision {
            Decision::Allow => (passes, None),
            Decision::Ask(rule) if forecast::would_stop(setup, command, &rule, false) => {
                (CheckVerdict::Ask, Some(rule))
            }
            Decision::Warn(rule) | Decision::Ask(rule) => (passes, Some(rule)),
            Decision::Deny(rule) => (CheckVerdict::Deny, Some(rule)),
        };
        Self {
            verdict,
            rule,
            deferred: decided.deferred.filter(|_| verdict == CheckVerdict::Defer),
        }
    }
}

/// A line of `--batch`.
#[derive(Deserialize)]
struct BatchLine {
    command: String,
    cwd: Option<PathBuf>,
    id: Option<Value>,
}

#[derive(Default, Serialize)]
struct CheckReply<'a> {
    verdict: &'static str,
    rule: Option<&'a str>,
    message: Option<&'a str>,
    #[serde(flatten)]
    details: Option<Details<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
}

#[derive(Serialize)]
struct Details<'a> {
    argv: &'a [String],
    span: &'a Option<Range<usize>>,
    file: Option<&'a str>,
    line: Option<usize>,
}

impl<'a> CheckReply<'a> {
    fn of(checked: &'a Checked) -> Self {
        let rule = checked.rule.as_ref();
        let message = rule.map(|rule| rule.message.as_str());
        Self {
            verdict: checked.verdict.name(),
            rule: rule.map(|rule| rule.rule.as_str()),
            message: checked.deferred.as_deref().or(message),
            details: rule.map(|rule| Details {
                argv: &rule.argv,
                span: &rule.span,
                file: rule.location.as_ref().map(|at| at.file.as_str()),
                line: rule.location.as_ref().map(|at| at.line),
            }),
            ..Self::default()
        }
    }

    /// What cannot be judged is denied, for the caller who reads only the verdict.
    fn failure(error: &'a str) -> Self {
        Self {
            verdict: "deny",
            rule: Some("error"),
            message: Some(error),
            error: Some(error),
            ..Self::default()
        }
    }
}

pub fn main(args: CheckArgs) -> Result<u8> {
    let setup = match &args.session {
        Some(name) => super::exec::visit(&args.options, name).map(|(it, all)| (it, Some(all))),
        None => Setup::load(&args.options).map(|setup| (setup, None)),
    };
    if let (Err(error), true) = (&setup, args.options.json) {
        print(&json_line(&CheckReply::failure(&format!("{error:#}")))?)?;
    }
    let (setup, variables) = setup?;
    if let Some(task) = setup.task.as_ref().filter(|_| args.options.task.is_some())
        && let Some(why) = Task::new(&setup.state_dir, task).ended()?
    {
        warn(&why);
    }
    let here = OwnView {
        cwd: std::env::current_dir().ok(),
    };
    let Some(command) = args.command else {
        return batch(&setup, &here).map(|()| 0);
    };
    let there = variables.as_deref().map(|environment| ProcessView {
        environment,
        ..ProcessView::of(nix::unistd::Pid::this())
    });
    let checked = Checked::new(&setup, &command, there.as_ref().map_or(&here, |it| it));
    if args.options.json {
        print(&json_line(&CheckReply::of(&checked))?)?;
    } else {
        print(&explain(&command, &checked))?;
    }
    Ok(checked.verdict as u8)
}

fn batch(setup: &Setup, here: &OwnView) -> Result<()> {
    let mut input = BufReader::with_capacity(64 << 10, io::stdin().lock());
    let mut out = Printer::new();
    let mut line = Vec::new();
    for number in 1_u64.. {
        // The caller may be waiting for an answer before it sends more.
        if !input.buffer().contains(&b'\n') {
            out.flush()?;
        }
        if out.is_closed() || !read_line(&mut input, &mut line).context("cannot read stdin")? {
            break;
        }
        match question(&line) {
            Ok(BatchLine { command, cwd, id }) => {
                let there = cwd.map(|cwd| OwnView {
                    cwd: Some(resolve(&cwd)),
                });
                let checked = Checked::new(setup, &command, there.as_ref().unwrap_or(here));
                let answer = CheckReply::of(&checked);
                out.json(&CheckReply { id, ..answer })?;
            }
            Err(error) => out.json(&CheckReply::failure(&format!(
                "input line {number} {error:#}"
            )))?,
        }
    }
    out.flush()
}

/// Reads a line, keeping only enough of a long one to tell that it is too long.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    input.take(MAX_LINE as u64 + 1).read_until(b'\n', line)?;
    if line.len() > MAX_LINE && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

fn question(line: &[u8]) -> Result<BatchLine> {
    const SHAPE: &str = r#"is not a JSON object such as {"command": "ls"}"#;
    ensure!(
        line.len() <= MAX_LINE,
        "is longer than the limit of {} MiB",
        MAX_LINE >> 20
    );
    ensure!(!line.contains(&0), "has a NUL byte; write it in UTF-8");
    let text = std::str::from_utf8(line).context("is not UTF-8")?;
    let text = text.trim_start_matches('\u{feff}').trim();
    // serde would take an array for the fields in order.
    ensure!(text.starts_with('{'), SHAPE);
    serde_json::from_str(text).context(SHAPE)
}

fn explain(command: &str, checked: &Checked) -> String {
    let mut text = format!("{}\n", checked.verdict.name());
    if let Some(why) = &checked.deferred {
        text += &format!("{}\n", printable(why));
    }
    let Some(rule) = &checked.rule else {
        return text;
    };
    let says = |how| {
        printable(&format!(
            "execgate: rule {} {how}: {}",
            rule.rule,
            rule.message.trim()
        ))
    };
    text += &match checked.verdict {
        CheckVerdict::Deny => rule.to_string(),
        CheckVerdict::Ask => says("asks a person first"),
        CheckVerdict::Allow | CheckVerdict::Defer => says("logs it"),
    };
    text.push('\n');
    if checked.verdict == CheckVerdict::Ask {
        let variables = rule.asked.iter().flat_map(shown_variables);
        let lines = variables.map(|(name, value)| printable(&assignment((&name, &value))));
        text.extend(
            BTreeSet::from_iter(lines)
                .iter()
                .map(|line| format!("  with {line}\n")),
        );
    }
    text.extend(rule.span.clone().and_then(|span| point(command, span)));
    if let Some(location) = &rule.location {
        text += &format!("  rule at {}\n", printable(&location.to_string()));
    }
    text
}

/// The line of `command` on which `span` starts, with the span underlined.
fn point(command: &str, span: Range<usize>) -> Option<String> {
    let earlier = command.get(..span.start)?;
    let number = (earlier.matches('\n').count() + 1).to_string();
    let before = earlier.rsplit('\n').next()?;
    let rest = command[span.start..].lines().next()?;
    let (words, after) = rest.split_at(rest.floor_char_boundary(span.len()));

    let before = match before.char_indices().nth_back(SHOWN_AROUND) {
        Some((cut, _)) => format!("...{}", printable(&before[cut..])),
        None => printable(before),
    };
    let shorten = |text: &str, limit| match text.char_indices().nth(limit) {
        Some((cut, _)) => format!("{}...", printable(&text[..cut])),
        None => printable(text),
    };
    let (words, after) = (shorten(words, SHOWN_WORDS), shorten(after, SHOWN_AROUND));
    let margin = " ".repeat(number.len());
    let indent = " ".repeat(before.chars().count());
    let carets = "^".repeat(words.chars().count().max(1));
    Some(format!(
        "  {number} | {before}{words}{after}\n  {margin} | {indent}{carets}\n"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marks_stand_under_the_words_whatever_comes_before() {
        let shown = point("ls\n\té; zap x\nls", 8..11).unwrap();
        assert_eq!(shown, "  2 | \\té; zap x\n    |      ^^^\n");
    }

    #[test]
    fn a_long_line_is_shown_in_part() {
        let command = "é".repeat(3000);
        assert!(point(&command, 2000..4000).unwrap().chars().count() < 400);
        assert_eq!(point(&command, 1..2), None);
    }
}
