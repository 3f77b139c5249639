//! What a terminal shows for the bytes that a program has written to it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use alacritty_terminal::Term;
use alacritty_terminal::event::{Event, EventListener, WindowSize};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, TermMode};
use alacritty_terminal::vte::ansi::{NamedColor, Processor, Rgb, Timeout};

/// What is emulated, by a name that every system's terminfo has.
pub const TERM: &str = "xterm-256color";
pub const ROWS: u16 = 40;
pub const COLUMNS: u16 = 120;
/// The emulator would let a title, or the accents on one letter, grow without end. They are cut
/// after this much output.
const TIDY_BYTES: usize = 256 << 10;
const MAX_ACCENTS: usize = 8;
const ESCAPE: u8 = 0x1b;
/// Ends an unfinished escape sequence, and does nothing otherwise.
const CANCEL: u8 = 0x18;

struct Size;

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        ROWS.into()
    }

    fn screen_lines(&self) -> usize {
        ROWS.into()
    }

    fn columns(&self) -> usize {
        COLUMNS.into()
    }
}

/// A program may ask that a frame be held back until it is whole. Here nothing can flicker.
#[derive(Default)]
struct NeverHolds;

impl Timeout for NeverHolds {
    fn set_timeout(&mut self, _: Duration) {}

    fn clear_timeout(&mut self) {}

    fn pending_timeout(&self) -> bool {
        false
    }
}

struct Answers(Sender<String>);

impl EventListener for Answers {
    fn send_event(&self, event: Event) {
        let grey = |level| Rgb {
            r: level,
            g: level,
            b: level,
        };
        let answer = match event {
            Event::PtyWrite(answer) => answer,
            Event::ColorRequest(index, word) if index == NamedColor::Background as usize => {
                word(grey(0))
            }
            Event::ColorRequest(_, word) => word(grey(u8::MAX)),
            Event::TextAreaSizeRequest(word) => word(WindowSize {
                num_lines: ROWS,
                num_cols: COLUMNS,
                cell_width: 8,
                cell_height: 16,
            }),
            _ => return,
        };
        // The screen owns both ends.
        let _ = self.0.send(answer);
    }
}

pub struct Screen {
    parser: Processor<NeverHolds>,
    term: Term<Answers>,
    answers: Receiver<String>,
    untidy_bytes: usize,
    /// Whether an escape sequence has begun since the last tidying.
    has_escape: bool,
}

/// The screen as far down as the cursor, in lines that are not broken at the margin.
pub struct View {
    pub above: Vec<String>,
    /// The cursor's line, with the spaces that are before the cursor.
    pub line: String,
    pub shows_cursor: bool,
    pub is_cursor_at_margin: bool,
    pub below: Vec<String>,
}

impl Screen {
    /// One that keeps `history` rows of what has scrolled away.
    pub fn new(history: usize) -> Self {
        let (sender, answers) = mpsc::channel();
        let config = Config {
            scrolling_history: history,
            ..Config::default()
        };
        Self {
            parser: Processor::new(),
            term: Term::new(config, &Size, Answers(sender)),
            answers,
            untidy_bytes: 0,
            has_escape: false,
        }
    }

    /// Returns the answers to the queries in `output`.
    pub fn draw(&mut self, output: &[u8]) -> String {
        self.parser.advance(&mut self.term, output);
        self.untidy_bytes += output.len();
        self.has_escape |= output.contains(&ESCAPE);
        if self.untidy_bytes > TIDY_BYTES {
            self.tidy(output.last().is_some_and(u8::is_ascii));
        }
        self.answers.try_iter().collect()
    }

    fn tidy(&mut self, is_between_characters: bool) {
        let is_overdue = self.untidy_bytes > 2 * TIDY_BYTES;
        if !is_between_characters && !is_overdue {
            return;
        }
        self.untidy_bytes = 0;
        if !std::mem::take(&mut self.has_escape) {
            self.parser.advance(&mut self.term, &[CANCEL]);
        }
        for row in 0..ROWS.into() {
            for cell in &mut self.term.grid_mut()[Line(row)] {
                if cell
                    .zerowidth()
                    .is_some_and(|accents| accents.len() > MAX_ACCENTS)
                {
                    cell.extra = None;
                }
            }
        }
    }

    /// Whether the program has asked for the other codes of the arrow keys.
    pub fn has_application_keys(&self) -> bool {
        self.term.mode().contains(TermMode::APP_CURSOR)
    }

    /// Each row without the spaces at its end, down to the last that has anything on it.
    pub fn text(&self) -> String {
        let rows = (0..ROWS.into())
            .map(|row| characters(self.cells(row)).trim_end_matches(' ').to_owned());
        rows.collect::<Vec<_>>()
            .join("\n")
            .trim_end_matches('\n')
            .to_owned()
    }

    pub fn view(&self) -> View {
        let cursor = &self.term.grid().cursor;
        let (row, column) = (cursor.point.line.0, cursor.point.column.0);
        let first = (0..row)
            .rev()
            .take_while(|&row| self.wraps(row))
            .last()
            .unwrap_or(row);
        let lines = |rows| {
            self.lines(rows)
                .lines()
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let mut rest = lines(first..ROWS.into()).into_iter();
        let before = (first..row)
            .map(|row| self.cells(row))
            .chain([&self.cells(row)[..column]]);
        let (before, whole): (String, _) = (
            before.map(characters).collect(),
            rest.next().unwrap_or_default(),
        );
        View {
            above: lines(0..first),
            is_cursor_at_margin: before.is_empty(),
            line: if before.len() > whole.len() {
                before
            } else {
                whole
            },
            shows_cursor: self.term.mode().contains(TermMode::SHOW_CURSOR),
            below: rest.collect(),
        }
    }

    fn cells(&self, row: i32) -> &[Cell] {
        &self.term.grid()[Line(row)][..]
    }

    fn wraps(&self, row: i32) -> bool {
        self.cells(row)
            .last()
            .is_some_and(|cell| cell.flags.contains(Flags::WRAPLINE))
    }

    fn lines(&self, rows: Range<i32>) -> String {
        let line = |row| match characters(self.cells(row)) {
            text if self.wraps(row) => text,
            text => format!("{}\n", text.trim_end_matches(' ')),
        };
        rows.map(line).collect()
    }
}

fn characters(cells: &[Cell]) -> String {
    let spacers = Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER;
    let mut text = String::new();
    for cell in cells.iter().filter(|cell| !cell.flags.intersects(spacers)) {
        text.push(if cell.c.is_control() { ' ' } else { cell.c });
        text.extend(
            cell.zerowidth()
                .unwrap_or_default()
                .iter()
                .take(MAX_ACCENTS),
        );
    }
    text
}

/// A terminal's `output` for a reader that is no terminal. Output that only adds lines stays as it
/// is. Of output that redraws, what has scrolled away is followed by the present `screen`.
pub fn readable<'a>(output: &'a [u8], screen: Option<&str>) -> Cow<'a, [u8]> {
    /// A piece is drawn before the rows that it scrolled away are taken.
    const PIECE: usize = 256;
    let Some(screen) = screen.filter(|_| redraws(output)) else {
        return output.into();
    };
    let (mut replay, mut text) = (Screen::new(PIECE), String::new());
    for piece in output.chunks(PIECE) {
        replay.draw(piece);
        text += &replay.lines(replay.term.topmost_line().0..0);
        replay.term.grid_mut().clear_history();
    }
    text.extend([screen, if screen.is_empty() { "" } else { "\n" }]);
    text.trim_start_matches('\n').as_bytes().to_vec().into()
}

/// Whether `output` moves the cursor other than by writing.
fn redraws(output: &[u8]) -> bool {
    let moves = |sequence: &[u8]| match sequence {
        [b'[', rest @ ..] => {
            let command = rest.iter().find(|byte| byte.is_ascii_alphabetic());
            command.is_some_and(|command| b"ABCDEFGHJdfu".contains(command))
                || rest.starts_with(b"?1049")
        }
        other => matches!(other, [b'8' | b'M' | b'c', ..]),
    };
    output.split(|&byte| byte == ESCAPE).skip(1).any(moves)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_output_in_any_pieces_gives_one_screen_of_text() {
        let parts = "\x1b[ \x1b[? \x1b] \x1b \x07 \r \n \t \x08 ; 0 1 4 7 39 121 999 1049 h l H r @ P L M X J K b S T Z x é 日 \u{301}";
        let parts: Vec<_> = parts.split(' ').collect();
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let output: String = (0..2000)
                .map(|_| parts[random.usize(..parts.len())])
                .collect();
            let mut screen = Screen::new(0);
            for piece in output.as_bytes().chunks(random.usize(50..500)) {
                screen.draw(piece);
            }
            screen.view();
            let text = screen.text();
            assert!(text.lines().count() <= usize::from(ROWS), "seed {seed}");
            assert!(
                !text.contains(|c: char| c != '\n' && c.is_control()),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn a_title_that_never_ends_is_given_up() {
        let mut screen = Screen::new(0);
        screen.draw(b"\x1b]0;");
        for _ in 0..2 {
            screen.draw(&vec![b'x'; TIDY_BYTES + 1]);
        }
        screen.draw(b"shown");
        assert_eq!(screen.text(), "shown");
    }
}
