//! One `run_command`, from its start through its questions to its reply.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::process::Output;

use anyhow::Context;
use execgate_gate::sys::trace::Harmless;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::task::{AbortHandle, JoinSet};

use super::caller::Caller;
use super::child::{Work, check_no_nul, reply, supervise};
use crate::asking::AnswererRequest;
use crate::outermost::{AnswererReply, Response};
use crate::output::text::json_line;
use crate::report::reply::ReplyBody;
use crate::store::approvals::ShownQuestion;

/// A command under its `execgate exec`. Dropping it kills `exec`, which ends its tree.
pub struct ExecChild {
    /// Holds the one task that waits for `exec`, and aborts it when dropped.
    end: JoinSet<io::Result<Output>>,
    task: AbortHandle,
    requests: Lines<BufReader<OwnedReadHalf>>,
    answers: OwnedWriteHalf,
    /// The questions that have been read and not yet handed out.
    questions: VecDeque<(u64, Box<ShownQuestion>)>,
}

pub enum CommandEvent {
    /// It is held until the question with this ticket is answered.
    Asks(u64, Box<ShownQuestion>),
    Over(Box<ReplyBody>),
}

impl ExecChild {
    pub async fn start(
        caller: &Caller<'_>,
        work: Work,
        cwd: &Path,
        flags: &[String],
    ) -> anyhow::Result<Self> {
        check_no_nul("command", &work.command)?;
        // The text itself comes with the handover.
        let mut words = ["exec", "-c", ""].map(str::to_owned).to_vec();
        words.extend(flags.iter().cloned());
        words.extend(work.stdin.as_ref().map(|_| "--stdin".to_owned()));
        let (child, socket) = supervise(caller, cwd, &words, work).await?;
        let (requests, answers) = socket.into_split();
        let mut end = JoinSet::new();
        Ok(Self {
            task: end.spawn(child.wait_with_output()),
            end,
            requests: BufReader::new(requests).lines(),
            answers,
            questions: VecDeque::new(),
        })
    }

    pub fn is_over(&self) -> bool {
        self.task.is_finished()
    }

    pub async fn next_event(&mut self) -> anyhow::Result<CommandEvent> {
        loop {
            if let Some((ticket, question)) = self.questions.pop_front() {
                return Ok(CommandEvent::Asks(ticket, question));
            }
            tokio::select! {
                biased;
                output = self.end.join_next() => {
                    let output = output.context("the command is over")???;
                    return reply(&output).map(CommandEvent::Over);
                }
                Ok(Some(line)) = self.requests.next_line() => {
                    self.take_in(&line);
                }
            }
        }
    }

    /// Returns when the question with this ticket is settled in another way, or its time is up.
    pub async fn withdrawal(&mut self, ticket: u64) {
        while let Ok(Some(line)) = self.requests.next_line().await {
            if self.take_in(&line) == Some(ticket) {
                return;
            }
        }
    }

    /// Gives the ticket that the line withdraws, if any.
    fn take_in(&mut self, line: &str) -> Option<u64> {
        match serde_json::from_str(line).ok()? {
            AnswererRequest::Ask { ticket, question } => {
                self.questions.push_back((ticket, question));
                None
            }
            AnswererRequest::Withdraw { ticket } => {
                self.questions.retain(|(open, _)| *open != ticket);
                Some(ticket)
            }
        }
    }

    /// An answer that comes too late is ignored.
    pub async fn answer(&mut self, ticket: u64, response: Response, by: String) {
        if let Ok(line) = json_line(&AnswererReply {
            ticket,
            response,
            by,
        }) {
            self.answers
                .write_all(line.as_bytes())
                .await
                .or_log("passing an answer on");
        }
    }
}
