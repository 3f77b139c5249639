//! A command's own terminal: its screen, its keyboard, and whether it waits for input.

mod keyboard;
mod question;
mod readers;

use std::fs::File;
use std::io::{self, Write};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use execgate_gate::proc::privileges::Privileges;
use execgate_gate::sys::terminal::make_controlling;
use execgate_gate::sys::trace::Harmless;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{InputFlags, SetArg, tcgetattr, tcsetattr};

use crate::output::screen::{COLUMNS, ROWS, Screen, TERM};
use crate::store::jobs::typing::Stroke;
use keyboard::Keyboard;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A program that reads keys while it works, behind a spinner, is quiet for less than this.
const SPINNER_TIME: Duration = Duration::from_millis(250);

/// Output is noticed at once, but no event says that a process has begun to read. So the longer
/// nothing has happened, the rarer are the looks.
fn pause_after(quiet: Duration, shortest: Duration) -> Duration {
    (quiet / 8).clamp(shortest, LONGEST_PAUSE)
}

/// Tells a command which terminal it has, in place of the caller's.
pub fn describe(command: &mut Command) {
    command
        .env("TERM", TERM)
        .env_remove("COLUMNS")
        .env_remove("LINES");
}

/// What the supervisor shares with the thread that reads the output.
pub struct Device {
    pub master: File,
    /// Held so that the master never reads as hung up while a process could reopen it.
    pub slave: File,
    screen: Mutex<Screen>,
    /// Whether there has been output since the last look.
    has_news: AtomicBool,
}

impl Device {
    /// The terminal becomes that of the supervisor's session. Were the command to lead the session,
    /// its exit would hang up on what it has left running.
    pub fn open() -> io::Result<Self> {
        let size = Winsize {
            ws_row: ROWS,
            ws_col: COLUMNS,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        let pty = openpty(&size, None)?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut mode = tcgetattr(&pty.slave)?;
        mode.input_flags |= InputFlags::IUTF8;
        tcsetattr(&pty.slave, SetArg::TCSANOW, &mode)?;
        make_controlling(&pty.slave)?;
        Ok(Self {
            master: pty.master.into(),
            slave: pty.slave.into(),
            screen: Mutex::new(Screen::new(0)),
            has_news: AtomicBool::new(false),
        })
    }

    /// Shows output and answers its queries. Returns whether it is the first since the last look.
    pub fn draw(&self, output: &[u8]) -> bool {
        let answers = self.screen().draw(output);
        if !answers.is_empty() {
            // This fails only for a program that asks on and never reads.
            (&self.master)
                .write_all(answers.as_bytes())
                .or_log("answering a terminal query");
        }
        !self.has_news.swap(true, Ordering::SeqCst)
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a command shows while it waits for input.
#[derive(Clone, PartialEq, Eq)]
pub struct Prompt {
    pub line: String,
    /// The program only takes keys beside its work, as a test watcher does.
    pub is_optional: bool,
}

pub struct Terminal {
    device: Arc<Device>,
    keyboard: Keyboard,
    reach: Privileges,
    pub next_look: Instant,
    /// When output or input was last seen.
    active_at: Instant,
    /// Whether the last look found a reader. It takes two in a row, as programs also poll in passing.
    found_reader: bool,
    /// The screen at the last look.
    shown: String,
}

impl Terminal {
    pub fn new(device: Arc<Device>) -> Self {
        Self {
            device,
            keyboard: Keyboard::new(),
            reach: Privileges::own(),
            next_look: Instant::now() + SHORTEST_PAUSE,
            active_at: Instant::now(),
            found_reader: false,
            shown: String::new(),
        }
    }

    pub fn screen(&self) -> String {
        self.device.screen().text()
    }

    /// A prompt that the output has outdated is withdrawn at once, before a wait can report it.
    pub fn on_output(&mut self, is_prompting: bool) {
        let pause = if is_prompting {
            Duration::ZERO
        } else {
            SHORTEST_PAUSE
        };
        self.next_look = self.next_look.min(Instant::now() + pause);
    }

    pub fn type_in(&mut self, strokes: Vec<Stroke>) {
        self.keyboard.add(strokes);
        self.on_activity(Duration::ZERO);
    }

    fn on_activity(&mut self, pause: Duration) {
        (self.active_at, self.found_reader) = (Instant::now(), false);
        self.next_look = self.active_at + pause;
    }

    /// Types what is due, and returns the prompt if the command waits for input.
    pub fn look(&mut self) -> Option<Prompt> {
        let typing = self.keyboard.press(&self.device);
        // Output that changes nothing, such as a blinking cursor, does not hide a prompt.
        let has_news = self.device.has_news.swap(false, Ordering::SeqCst);
        let has_changed = has_news && {
            let before = std::mem::replace(&mut self.shown, self.device.screen().text());
            // Equal lines may be scrolling through a full screen.
            before != self.shown || before.lines().count() + 1 >= usize::from(ROWS)
        };
        if typing.is_some() || has_changed {
            self.on_activity(typing.unwrap_or(SHORTEST_PAUSE));
            return None;
        }
        let quiet = self.active_at.elapsed();
        let reader = readers::find(&self.device, self.reach);
        let was_found = std::mem::replace(&mut self.found_reader, reader.is_some());
        let is_new = reader.is_some() && !was_found;
        let pause = pause_after(if is_new { Duration::ZERO } else { quiet }, SHORTEST_PAUSE);
        self.next_look = Instant::now() + pause;

        let reader = reader
            .filter(|reader| was_found && (reader.does_nothing_else || quiet >= SPINNER_TIME))?;
        let view = self.device.screen().view();
        let (line, asks) = question::find(&view);
        let is_optional = !asks && !reader.does_nothing_else;
        // A development server also takes keys, but nobody would say that it waits for them.
        let is_serving = is_optional && view.is_cursor_at_margin && reader.uses_network;
        (!is_serving).then_some(Prompt { line, is_optional })
    }
}
