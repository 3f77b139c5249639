//! Follows `docs/guide.md` as a reader would, and compares each output with the page.
//!
//! A `bash` block is pasted whole, and prints nothing. A `console` block has commands after `$ `,
//! each with its output. An `sh` block installs execgate or starts a real agent, so it is not run.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use execgate_tests::{Backend, Scratch, User};

const PAGE: &str = include_str!("../../docs/guide.md");
const HOME_ON_PAGE: &str = "/home/ada";
/// On the page, this stands for the rest of a line. Alone on a line, it stands for any lines.
const LEFT_OUT: &str = "...";

/// For each id on the page, the id that this run has in its place.
type Ids = HashMap<String, String>;

#[test]
fn the_guide_goes_from_setting_up_to_the_morning_after() {
    // A reader's home is in no temp folder, where undo would keep less.
    let s = Scratch::outside_temp(Backend::Auto, User::Current);
    let mut reader = Reader::new(&s);
    for block in PAGE.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", _) => {}
            ("bash", script) => reader.follow(&format!("set -e\n{script}"), ""),
            ("console", session) => {
                for step in format!("\n{session}").split("\n$ ").skip(1) {
                    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                    reader.follow(command, shown);
                }
            }
            (language, _) => panic!("the guide has a block of an unknown kind: {language}"),
        }
    }
    let project = s.home().join("execgate-guide");
    assert_eq!(s.read(project.join("uploads/february.txt")), "invoice 2\n");
    let again = s.exec("./terraform destroy").cwd(project);
    again.output().expect_code(126);
}

struct Reader<'a> {
    scratch: &'a Scratch,
    folder: String,
    time_zone: String,
    ids: Ids,
}

impl<'a> Reader<'a> {
    fn new(scratch: &'a Scratch) -> Self {
        // Times gain a date after midnight, so the reader lives where it is noon.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        let hours_past_noon = (now.as_secs() / 3600 % 24).cast_signed() - 12;
        Self {
            scratch,
            folder: scratch.workspace().display().to_string(),
            time_zone: format!("UTC{hours_past_noon:+}"),
            ids: Ids::new(),
        }
    }

    /// Runs a command where the last one ended, and checks that it prints what the page shows.
    fn follow(&mut self, command: &str, shown: &str) {
        let s = self.scratch;
        let mut typed = command.to_owned();
        for (on_page, real) in &self.ids {
            typed = typed.replace(on_page, real);
        }
        let script = format!("exec 2>&1; trap 'printf %s \"$PWD\" > ~/folder' EXIT\n{typed}");
        let run = s.bash(&script).cwd(&self.folder).env("TZ", &self.time_zone);
        let output = run.output().stdout;
        self.folder = s.read(s.home().join("folder"));

        let printed = output.replace(s.home().to_str().unwrap(), HOME_ON_PAGE);
        // An older kernel does not tell how a command under `run` has ended.
        let printed = printed.replace("  ended  ", "  ok  ");
        match match_lines(&lines(shown), &lines(&printed), self.ids.clone()) {
            Some(ids) => self.ids = ids,
            None => panic!("$ {typed}\nThe guide shows:\n{shown}\nIt printed:\n{printed}"),
        }
    }
}

/// The words of each line that has any.
fn lines(text: &str) -> Vec<Vec<&str>> {
    let lines = text.lines().map(words);
    lines.filter(|words| !words.is_empty()).collect()
}

/// The words of a line, without lengths of time such as `16 ms` or the end of `02:10:07 (just now)`.
fn words(line: &str) -> Vec<&str> {
    let mut kept: Vec<&str> = Vec::new();
    let mut words = line.split([' ', '`']).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        if word.starts_with('(') && kept.last().is_some_and(|last| is_time(last)) {
            words.find(|word| word.contains(')'));
        } else if matches!(word, "ms" | "s") {
            kept.pop();
        } else {
            kept.push(word);
        }
    }
    kept
}

/// If the lines agree, gives `ids` with those that the lines add.
fn match_lines(shown: &[Vec<&str>], printed: &[Vec<&str>], mut ids: Ids) -> Option<Ids> {
    match (shown, printed) {
        ([], []) => Some(ids),
        ([line, rest @ ..], _) if line == &[LEFT_OUT] => (0..=printed.len())
            .find_map(|skipped| match_lines(rest, &printed[skipped..], ids.clone())),
        ([line, rest @ ..], [real, real_rest @ ..]) if same_words(line, real, &mut ids) => {
            match_lines(rest, real_rest, ids)
        }
        _ => None,
    }
}

fn same_words(shown: &[&str], printed: &[&str], ids: &mut Ids) -> bool {
    match (shown, printed) {
        ([], []) | ([LEFT_OUT], _) => true,
        ([word, rest @ ..], [real, real_rest @ ..]) => {
            let is_same = if is_id(word) {
                ids.entry(word.to_string()).or_insert(real.to_string()) == real
            } else {
                word == real || (is_time(word) && is_time(real))
            };
            is_same && same_words(rest, real_rest, ids)
        }
        _ => false,
    }
}

/// Whether a word of the page is the id of a step or of an approval.
fn is_id(word: &str) -> bool {
    word.len() >= 9
        && word.chars().all(|one| one.is_ascii_alphanumeric())
        && word.contains(|one: char| one.is_ascii_digit())
}

fn is_time(word: &str) -> bool {
    word.starts_with(|one: char| one.is_ascii_digit()) && word.matches(':').count() == 2
}
