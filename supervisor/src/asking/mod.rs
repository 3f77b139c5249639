//! Puts a command that a rule asks about to a person, and waits for the answer.
//!
//! # The model
//!
//! A question is about one or more *needs*: the invocations that must all be approved. It is in one
//! of three states, and only [`state::step`] moves it on. That function touches no file or clock.
//!
//! ```text
//!         Put: someone can answer
//!   New ──────────────────────────▶ Held ◀──┐  Replied: a yes to a part, or "nobody is here"
//!    │                               │ └────┘  Looked: there is still someone to wait for
//!    │ Put: nobody can answer        │
//!    ▼                               │ Answered, Replied, Looked, Failed, CallerGone
//!   Settled ◀────────────────────────┘
//!    ├─ Given       a person said yes, and it runs, or no, and it is refused
//!    ├─ Unattended  nobody could answer, and the policy lets it run
//!    ├─ Unanswered  it is refused, with an id for `execgate approve`
//!    └─ Withdrawn   the caller is gone
//! ```
//!
//! A need is an invocation's words, its folder and the variables that choose its target.
//!
//! An earlier yes is looked for first, and then no question is put. It is either a permit, which
//! follows one command through its processes, or an approval in the store.
//!
//! # An example
//!
//! An agent runs `terraform destroy` while its user has `execgate approvals watch` open.
//!
//! 1. The gate holds the shell and calls [`Asker::ask`], which finds no earlier yes.
//! 2. `Put` finds a watcher, so the question is `Held`. It is stored, and the watcher shows it.
//! 3. Every 25 ms [`Asker::look`] turns what it sees into events. `Looked` changes nothing yet.
//! 4. The user presses `y`. The next look gives `Answered`, and the question is `Settled`.
//! 5. The answer is logged and the shell goes on, with a permit. When it starts terraform, the gate
//!    asks again, and the permit answers.
//!
//! With no watcher, step 2 settles it as `Unanswered`. The agent is told an id, the user runs
//! `execgate approve ID`, and step 1 of the next try finds that approval.
//!
//! # Who uses it
//!
//! - The outermost supervisor gives the gate's questions to its [`Asker`]. A supervisor inside the
//!   tree decides nothing, and only runs its own approvers ([`delegation`]).
//! - A hook has no gate, and makes its question from shell text in [`outside`].
//! - `check`, MCP's `check_command` and the hook take only the first step, in [`forecast`].
//! - The MCP server can reach a person, so it is the *answerer* of each supervisor that it starts.
//!   It reads an [`AnswererRequest`] from each line of a socket, and writes an
//!   [`crate::outermost::AnswererReply`].

mod asker;
mod delegation;
pub mod forecast;
mod need;
mod open_question;
pub mod outside;
mod permits;
mod respondents;
mod state;
mod variables;
mod wording;

use std::os::unix::net::UnixStream;

pub use asker::Asker;
pub use respondents::AnswererRequest;
pub use variables::shown_variables;

/// What a verb adds to the policy's `[approvals]`.
#[derive(Default)]
pub struct AskingOptions {
    /// A socket to the program that started this one, if that program can reach a person.
    pub answerer: Option<UnixStream>,
    /// The token from [`outside::record_prompt`].
    pub prompted: Option<String>,
}
