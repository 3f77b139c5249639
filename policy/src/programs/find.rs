//! Reads `find`'s arguments, which are an expression and not options.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::invocation::Invocation;
use super::parsed::{Flag, Operand, ParsedArgs};
use crate::model::glob;
use crate::syntax::found::{FileKinds, FoundPaths, NameTest, Selection};
use crate::syntax::words::Arg;

/// Tests that still leave everything worth keeping.
const MATCH_ALL: [[&str; 2]; 4] = [
    ["-name", "*"],
    ["-iname", "*"],
    ["-path", "*"],
    ["-regex", ".*"],
];
/// Past so many starting points, arguments or bytes of a name, nothing is known of the paths.
pub(super) const MAX_STARTS: usize = 8;
pub(super) const MAX_ARGS: usize = 256;
pub(super) const MAX_NAME_BYTES: usize = 255;

/// The files that have reached one place in the expression, inside one pair of brackets.
struct Group {
    entering: Selection,
    /// Those that an earlier alternative took.
    taken: Option<Selection>,
    /// Those that pass, and those that fail, this alternative so far.
    passing: Selection,
    failing: Option<Selection>,
    negates_next: bool,
}

impl Group {
    fn new(entering: Selection) -> Self {
        Self {
            passing: entering.clone(),
            entering,
            taken: None,
            failing: None,
            negates_next: false,
        }
    }

    fn apply(&mut self, (mut passing, mut failing): (Selection, Selection)) {
        if std::mem::take(&mut self.negates_next) {
            std::mem::swap(&mut passing, &mut failing);
        }
        self.passing = passing;
        self.failing = Some(joined(self.failing.take(), failing));
    }

    fn start_alternative(&mut self) {
        let failing = self.failing.take().unwrap_or(self.entering.narrowed());
        let passing = std::mem::replace(&mut self.passing, failing);
        self.taken = Some(joined(self.taken.take(), passing));
    }

    fn close(self) -> (Selection, Selection) {
        let failing = self.failing.unwrap_or(self.entering.narrowed());
        (joined(self.taken, self.passing), failing)
    }
}

fn joined(earlier: Option<Selection>, later: Selection) -> Selection {
    earlier.into_iter().fold(later, Selection::or)
}

pub(super) fn read(parsed: &mut ParsedArgs, args: &[Arg]) {
    read_with(parsed, args, &test);
}

/// Whether it is sure to remove one regular file. `passes` tells how that file fares in a test.
pub(super) fn removes(find: &Invocation, passes: &dyn Fn(&str, &str) -> Option<Outcome>) -> bool {
    // The file stands in for every file, so it is lost if nothing narrows the way to a removal.
    let mut parsed = ParsedArgs::new(find.program);
    read_with(
        &mut parsed,
        find.args,
        &|word, value, reaching| match passes(word, value) {
            Some(Outcome::Passes) => (reaching.clone(), reaching.narrowed()),
            Some(Outcome::Fails) => (reaching.narrowed(), reaching.clone()),
            Some(Outcome::Either) => (reaching.clone(), reaching.clone()),
            None => test(word, value, reaching),
        },
    );
    parsed.is_unfiltered
}

/// How a file fares in a test.
pub(super) enum Outcome {
    Passes,
    Fails,
    /// The file stands for many, of which some pass and some fail.
    Either,
}

/// Parts the files that reach a test with its value into those that pass and those that fail.
type Test<'a> = &'a dyn Fn(&str, &str, &Selection) -> (Selection, Selection);

fn read_with(parsed: &mut ParsedArgs, args: &[Arg], test: Test) {
    let words = &parsed.grammar.find;
    let text = |at: usize| args.get(at).map_or("", |arg| arg.text.as_str());
    let (mut at, mut group, mut outer) = (1, Group::new(Selection::ALL), Vec::new());
    while at < args.len() {
        let (word, reaching) = (text(at), group.passing.clone());
        at += 1;
        match word {
            "--" => {}
            "(" => outer.push(std::mem::replace(&mut group, Group::new(reaching))),
            ")" => {
                if let Some(enclosing) = outer.pop() {
                    let inner = std::mem::replace(&mut group, enclosing);
                    group.apply(inner.close());
                }
            }
            // What follows a comma sees every file again.
            "," => group = Group::new(group.entering),
            "!" => group.negates_next ^= true,
            _ if words.execs.has(word) => {
                let is_end =
                    |&end: &usize| text(end) == ";" || (text(end) == "+" && text(end - 1) == "{}");
                let end = (at..args.len()).find(is_end).unwrap_or(args.len());
                let removes = args
                    .get(at)
                    .is_some_and(|program| words.removers.has(program.file_name()));
                parsed.is_unfiltered |= removes && reaching.has_every_file;
                parsed.flags.push(Flag::unknown(word, None));
                // What follows only sees the files for which the command succeeded.
                group.apply((reaching.narrowed(), reaching.narrowed()));
                parsed.execs.push((at..end, reaching));
                at = end + 1;
            }
            _ if word.starts_with('-') => {
                // A word that is not in the data need not narrow anything, nor take the next for its value.
                let is_test = words.tests.iter().any(|test| glob::matches(test, word));
                let is_action = text(at) == "-delete" || words.execs.has(text(at));
                let takes_value = !words.bare.has(word)
                    && !word.starts_with("-O")
                    && at < args.len()
                    && (is_test || !is_action);
                let narrows = (is_test || words.bare.has(word))
                    && !words.neutral.has(word)
                    && !MATCH_ALL.contains(&[word, text(at)]);
                match word {
                    "-a" | "-and" => {}
                    "-o" | "-or" => group.start_alternative(),
                    "-not" => group.negates_next ^= true,
                    _ if narrows => group.apply(test(word, text(at), &reaching)),
                    _ => group.apply((reaching.clone(), reaching.narrowed())),
                }
                parsed.is_unfiltered |= word == "-delete" && reaching.has_every_file;
                if word == "-print0" {
                    parsed.printed = Some(joined(parsed.printed.take(), reaching));
                }
                let value = takes_value.then_some((at, 0));
                parsed.flags.push(Flag::unknown(word, value));
                at += usize::from(takes_value);
            }
            _ => parsed.operands.push(Operand {
                at: at - 1,
                may_be_value: false,
            }),
        }
    }
}

/// The files that pass a test, and those that fail it.
fn test(word: &str, value: &str, reaching: &Selection) -> (Selection, Selection) {
    let (mut passing, mut failing) = (reaching.narrowed(), reaching.narrowed());
    match (word, FileKinds::parse(value)) {
        ("-type", Some(kinds)) => {
            return (reaching.of_kinds(kinds), reaching.of_kinds(kinds.others()));
        }
        ("-xtype", Some(kinds)) => {
            passing.has_every_file = reaching.of_kinds(kinds).has_every_file;
        }
        ("-false", _) => failing = reaching.clone(),
        ("-name" | "-iname", _) if value.len() <= MAX_NAME_BYTES && !value.contains('\\') => {
            passing.names.get_or_insert(vec![NameTest {
                glob: value.to_owned(),
                ignores_case: word == "-iname",
            }]);
        }
        _ => {}
    }
    (passing, failing)
}

pub(super) fn starts(find: &Invocation) -> Vec<Arg> {
    let operands = find.parsed().operands.iter().take(MAX_STARTS + 1);
    let mut starts = Vec::from_iter(operands.map(|start| find.args[start.at].clone()));
    if starts.is_empty() {
        starts.push(Arg::plain("."));
    }
    starts
}

/// Where the files of a selection lie, if the text bounds that.
pub(super) fn found(find: &Invocation, selection: &Selection) -> Option<Rc<FoundPaths>> {
    if find.args.len() > MAX_ARGS {
        return None;
    }
    let (parsed, words, starts) = (find.parsed(), &find.program.find, starts(find));
    let mut values = parsed.flags.iter().filter_map(|flag| flag.value);
    let is_bounded = starts.len() <= MAX_STARTS
        && !find.is_remote
        && !parsed.has_any(&words.roams)
        && starts
            .iter()
            .all(|start| start.is_known() && start.found.is_none())
        && values.all(|(at, _)| find.args[at].is_known());
    is_bounded.then(|| {
        Rc::new(FoundPaths {
            starts,
            cwd: find.cwd.clone(),
            depths: depths(find),
            selection: selection.clone(),
            sees_present: !find.follows_others && parsed.execs.len() <= 1,
        })
    })
}

pub(super) fn depths(find: &Invocation) -> RangeInclusive<usize> {
    let limit = |name| {
        find.parsed()
            .flag(name)?
            .value(find.args)?
            .text
            .parse()
            .ok()
    };
    limit("-mindepth").unwrap_or(0)..=limit("-maxdepth").unwrap_or(usize::MAX)
}

/// The paths that it prints, if it prints nothing else and ends each with a NUL.
pub(crate) fn printed(find: &Invocation) -> Option<Rc<FoundPaths>> {
    let (parsed, words) = (find.parsed(), &find.program.find);
    let selection = parsed.printed.as_ref()?;
    let is_alone = parsed.execs.is_empty() && !parsed.has_any(&words.printers);
    found(find, selection).filter(|_| is_alone)
}
