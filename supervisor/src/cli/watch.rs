//! `execgate approvals watch`: a terminal on which a person answers held commands.

use std::io;
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use execgate_gate::sys::trace::Harmless;
use execgate_policy::printable;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::termios::{self, FlushArg, LocalFlags, SetArg, SpecialCharacterIndices};

use crate::output::printer::print;
use crate::store::approvals::{ApprovalRecord, ApprovalStore, Choice, GivenAnswer};

const LOOK_MILLIS: u8 = 100;
/// A key that was meant for one question must not answer the next.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(700);
const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;

enum Typed {
    Nothing,
    Key(u8),
    Quit,
}

pub fn run(mut store: ApprovalStore, answer: impl Fn(Choice) -> GivenAnswer) -> Result<u8> {
    // An agent that runs as the same user could otherwise trace this process.
    prctl::set_dumpable(false)?;
    let before = termios::tcgetattr(io::stdin()).context(
        "`approvals watch` needs a terminal; a script can use `approvals list --json` and `approve`",
    )?;
    let mut keys = before.clone();
    keys.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG;
    keys.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
    termios::tcsetattr(io::stdin(), SetArg::TCSAFLUSH, &keys)?;
    let watched = watch(&mut store, answer);
    termios::tcsetattr(io::stdin(), SetArg::TCSAFLUSH, &before).or_log("restoring the terminal");
    watched.map(|()| 0)
}

fn watch(store: &mut ApprovalStore, answer: impl Fn(Choice) -> GivenAnswer) -> Result<()> {
    let _presence = store.watch()?;
    print("Watching for commands that need approval. Ctrl-C stops.\n")?;
    if store.open_questions()?.0.iter().any(|record| !record.held) {
        print("`execgate approvals list` shows those that were refused earlier.\n")?;
    }
    loop {
        let (open, _) = store.open_questions()?;
        let Some(record) = open.into_iter().find(|record| record.held) else {
            match next_key()? {
                Typed::Quit => return Ok(()),
                Typed::Nothing | Typed::Key(_) => continue,
            }
        };
        show(&record)?;
        let result = loop {
            let typed = next_key()?;
            let is_open = |now: ApprovalRecord| now.held && now.answer.is_none();
            let choice = match typed {
                Typed::Quit => return print("\n"),
                _ if !store.reload(&record).is_some_and(is_open) => {
                    break "it is no longer waiting".to_owned();
                }
                Typed::Nothing => continue,
                Typed::Key(b'y' | b'Y') => Choice::Once,
                Typed::Key(b't' | b'T') if record.shown.task.is_some() => Choice::Task,
                Typed::Key(_) => Choice::No,
            };
            break match store.answer(&record.shown.id, answer(choice)) {
                Ok(_) => answer(choice).remark().to_owned(),
                Err(error) => printable(&format!("{error:#}")),
            };
        };
        print(&format!("{result}\n"))?;
        thread::sleep(BETWEEN_QUESTIONS);
    }
}

fn show(record: &ApprovalRecord) -> Result<()> {
    let shown = &record.shown;
    let for_task = (shown.task.as_ref()).map_or("", |_| "t for this whole task, ");
    termios::tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
    print(&format!(
        "\x07\nQuestion {}\n{}Run it? Press y for once, {for_task}n for no: ",
        shown.id,
        shown.summary()
    ))
}

/// Waits a moment for a key. Several bytes at once are a paste or a special key, and count as no.
fn next_key() -> Result<Typed> {
    let stdin = io::stdin();
    if poll(
        &mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)],
        LOOK_MILLIS,
    )? == 0
    {
        return Ok(Typed::Nothing);
    }
    let mut bytes = [0; 64];
    let count = nix::unistd::read(&stdin, &mut bytes).unwrap_or(0);
    Ok(match bytes[..count] {
        [] | [CTRL_C | CTRL_D, ..] => Typed::Quit,
        [key] | [key, b'\n' | b'\r'] => Typed::Key(key),
        _ => Typed::Key(b'n'),
    })
}
