//! Finds on a screen what a program asks. `data/prompts.toml` has the marks that programs use.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::data::built_in;
use crate::output::screen::View;

#[derive(Deserialize)]
struct Marks {
    open: String,
    closed: String,
    frame: String,
    endings: String,
}

static MARKS: LazyLock<Marks> = LazyLock::new(|| built_in!("prompts"));

fn after_mark<'a>(line: &'a str, marks: &str) -> Option<&'a str> {
    let rest = line.trim_start().strip_prefix(|c| marks.contains(c))?;
    Some(rest.strip_prefix(' ')?.trim_start())
}

fn is_frame(c: char) -> bool {
    c == ' ' || MARKS.frame.contains(c)
}

fn unframed(line: &str) -> &str {
    match line.contains(|c| MARKS.frame.contains(c)) {
        true => line.trim_matches(is_frame),
        false => line,
    }
}

fn ends_as_question(line: &str) -> bool {
    line.trim_end().ends_with(|c| MARKS.endings.contains(c))
}

/// The line that a person would answer, and whether it reads as a question.
pub fn find(view: &View) -> (String, bool) {
    let lines = view.above.iter().chain([&view.line]).chain(&view.below);
    let upwards = lines
        .rev()
        .map(String::as_str)
        .skip_while(|line| line.chars().all(is_frame));
    let is_framed = after_mark(&view.line, &MARKS.frame).is_some();
    let is_typing = !view.is_cursor_at_margin && !view.line.chars().all(is_frame);

    // A menu or a form hides the cursor, or keeps it inside its frame.
    let form = upwards.clone().take_while(|line| {
        (is_framed || !view.shows_cursor) && after_mark(line, &MARKS.closed).is_none()
    });
    let marked = after_mark(&view.line, &MARKS.open)
        .or_else(|| form.clone().find_map(|line| after_mark(line, &MARKS.open)));
    if let Some(question) = marked {
        return (question.to_owned(), true);
    }
    if is_typing && view.shows_cursor {
        let asks = view.line.ends_with(' ') || ends_as_question(&view.line);
        return (unframed(&view.line).to_owned(), asks);
    }
    let mut paragraph = form.map(unframed).take_while(|line| !line.is_empty());
    let heading = paragraph.find(|line| line.ends_with(['?', ':']));
    let line = heading.or(upwards.map(unframed).next()).unwrap_or_default();
    (line.to_owned(), ends_as_question(line))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::screen::Screen;

    #[test]
    fn the_question_is_told_from_its_frame_and_from_a_log() {
        let long = format!("{}? ", "long ".repeat(40));
        let cases = [
            ("Name? ", "Name? ", true),
            (&long, &long, true),
            ("50%\r\x1b[KGo on? [y/N] ", "Go on? [y/N] ", true),
            ("Your name:\n", "Your name:", true),
            (
                "\x1b[?25l◇  Old:\n│  a\n│\n◆  Project name:\n│  app\n└\n",
                "Project name:",
                true,
            ),
            ("\x1b[?25l▲  Name:\n│  !\n└  Invalid\n", "Name:", true),
            ("\x1b[?25l? Pick\n❯ a\n  b\n\n↑↓ navigate", "Pick", true),
            ("\x1b[?25lPick one:\n> a\n  b\n", "Pick one:", true),
            ("? Name Ada\nAge: ", "Age: ", true),
            ("? Name Ada\npress q to quit\n", "press q to quit", false),
            ("\x1b[?25l? a\n✔ Name Ada\nwatching\n", "watching", false),
            ("", "", false),
        ];
        for (output, line, asks) in cases {
            let mut screen = Screen::new(0);
            screen.draw(output.replace('\n', "\r\n").as_bytes());
            assert_eq!(find(&screen.view()), (line.to_owned(), asks), "{output:?}");
        }
    }
}
