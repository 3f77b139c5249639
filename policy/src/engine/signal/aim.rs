//! Which processes a command is after, going by its words.
//!
//! `pkill node` signals one process at a time, and the person is asked before the first. The words
//! tell who comes next, so that this one question can name them all. A wrong guess lets nothing
//! through unseen: a yes covers only those who were named.

use std::collections::HashSet;
use std::path::Path;

use execgate_rule_keys::{Outline, Trigger};
use serde_json::json;

use super::known::{KNOWN, Operands};
use crate::engine::command;
use crate::model::{Context, MemoryHost, data, paths};
use crate::programs::invocation::Invocation;
use crate::rules::index::IndexedRule;
use crate::rules::layer::Layer;
use crate::rules::patterns::Pattern;
use crate::rules::rule::WrittenRule;
use crate::syntax::words::Arg;

/// Every caller in the tree waits while the texts are read, so a longer one is left out.
const MAX_TEXT_BYTES: usize = 16 << 10;
/// The kernel keeps this much of a process's name.
const NAME_BYTES: usize = 15;

/// What the texts of one command say about the processes that it will signal.
pub struct Aim {
    searches: Vec<Search>,
    /// Every number in the texts.
    numbers: HashSet<i32>,
    host: MemoryHost,
}

/// One operand of a program such as `pkill`.
struct Search {
    kills: bool,
    kind: Operands,
    pattern: Pattern,
}

/// A process as `pkill` sees it.
#[derive(Clone, Debug)]
pub struct Listed {
    /// Its id.
    pub pid: i32,
    /// The name that the kernel has for it.
    pub name: String,
    /// Its arguments, `argv[0]` included.
    pub argv: Vec<String>,
}

impl Aim {
    /// Reads shell texts: the command, and the words of the sender and of its ancestors.
    pub fn read(texts: &[String]) -> Self {
        let host = MemoryHost::new("/");
        let context = Context {
            workspace: Path::new("/"),
            home: None,
            protected: &[],
            host: &host,
        };
        let layers = [asking_about_finders()];
        let texts = texts.iter().filter(|text| text.len() <= MAX_TEXT_BYTES);
        let found =
            (texts.clone()).flat_map(|it| command::decide(&layers, it, true, &context).asks);
        let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
        Self {
            searches: (found.flat_map(|call| searches_in(&call.argv, &context))).collect(),
            numbers: words.filter_map(|word| word.parse().ok()).collect(),
            host,
        }
    }

    /// Whether the program of this name finds its victims itself, and is not told their ids.
    pub fn searches(program: &str) -> bool {
        let mut finders = KNOWN.finder.iter();
        finders.any(|it| it.programs.has(program) && it.operands != Operands::Ids)
    }

    /// Those of `all` that the command is after, given that it signals `first`. None if its words
    /// say nothing of `first`, as in `fuser -k 3000/tcp`.
    pub fn choose<'a>(&self, first: &Listed, all: &'a [Listed]) -> Option<Vec<&'a Listed>> {
        let is_spelt = |process: &Listed| self.numbers.contains(&process.pid);
        // A `grep` that does not find the first victim is about something else.
        let listings = self.searches.iter().filter(|search| {
            !search.kills && (search.kind != Operands::Lines || self.finds(search, first))
        });
        let is_listed = |process: &Listed| listings.clone().any(|it| self.finds(it, process));
        let is_also_meant: &dyn Fn(&Listed) -> bool = match first {
            _ if self.kills(first) => &|_| false,
            _ if is_spelt(first) => &is_spelt,
            _ if is_listed(first) => &is_listed,
            _ => return None,
        };
        let is_chosen = |process: &&Listed| self.kills(process) || is_also_meant(process);
        Some(all.iter().filter(is_chosen).collect())
    }

    /// Whether a program that sends signals is told this process's id, or a pattern that finds it.
    pub fn kills(&self, process: &Listed) -> bool {
        let mut killing = self.searches.iter().filter(|search| search.kills);
        killing.any(|search| self.finds(search, process))
    }

    /// Whether a search finds it only by text that it carries along, as `pkill -f app.py` finds
    /// `execgate exec -c 'python app.py'`.
    pub fn finds_by_chance(&self, process: &Listed) -> bool {
        let program = Listed {
            argv: process.argv.iter().take(2).cloned().collect(),
            ..process.clone()
        };
        let mut by_line = self.searches.iter().filter(|it| it.kind == Operands::Lines);
        by_line.any(|search| self.finds(search, process) && !self.finds(search, &program))
    }

    fn finds(&self, search: &Search, process: &Listed) -> bool {
        let subject = match search.kind {
            Operands::Ids => &process.pid.to_string(),
            Operands::Names | Operands::Patterns | Operands::WholePatterns => &process.name,
            Operands::Lines => &process.argv.join(" "),
        };
        matches!(search.pattern.search(subject, 0, &self.host), Ok(Some(_)))
    }
}

/// A layer whose questions are the calls of the finders, so that the walker lists them.
fn asking_about_finders() -> Layer {
    let programs = KNOWN.finder.iter().flat_map(|it| it.programs.iter());
    let programs: Vec<String> = programs.map(str::to_owned).collect();
    let keys = json!({"id": "finder", "message": "found", "action": "ask", "program": programs});
    let written = json!({"line": 0, "refuses": [], "permits": [], "keys": keys});
    let rule = data::read::<WrittenRule>(&written.to_string()).compile("", true);
    let outline = Outline {
        id: String::new(),
        triggers: programs.into_iter().map(Trigger::Program).collect(),
        code_sources: Vec::new(),
    };
    let mut layer = Layer::default();
    let rule = rule.expect("the finders are tested");
    layer.rules.push(outline, IndexedRule::Own(rule.into()));
    layer
}

fn searches_in(argv: &[String], context: &Context) -> Vec<Search> {
    let name = argv.first().map_or("", |word| paths::base_name(word));
    let Some(finder) = KNOWN.finder.iter().find(|it| it.programs.has(name)) else {
        return Vec::new();
    };
    let args = Arg::all_plain(argv);
    let call = Invocation::named(finder.options_of.as_deref().unwrap_or(name), &args, context);
    let parsed = call.parsed();
    if parsed.has_any(&finder.never_with) {
        return Vec::new();
    }
    let changed = (finder.with.iter()).find(|(flag, _)| parsed.flag(flag).is_some());
    let kind = changed.map_or(finder.operands, |(_, kind)| *kind);
    let case = if parsed.has_any(&finder.any_case) {
        "(?i)"
    } else {
        ""
    };
    let search = |word: &str| {
        let regex = match kind {
            Operands::Ids | Operands::Names => {
                let name = paths::base_name(word);
                let kept = &name[..name.floor_char_boundary(NAME_BYTES)];
                format!("{case}^{}$", regex::escape(kept))
            }
            Operands::WholePatterns => format!("{case}^({word})$"),
            Operands::Patterns | Operands::Lines => format!("{case}{word}"),
        };
        Some(Search {
            kills: finder.kills,
            kind,
            pattern: Pattern::regex(&regex).ok()?,
        })
    };
    let operands = parsed.operands.iter();
    operands.filter_map(|it| search(&argv[it.at])).collect()
}
