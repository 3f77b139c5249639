//! The programs that one execgate can put a question to: approver commands and its answerer.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use execgate_gate::sys::process::{Exit, spawn_apart};
use execgate_gate::sys::signal;
use execgate_gate::sys::trace::Harmless;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::state::Respondent;
use crate::config::callback;
use crate::outermost::{AnswererReply, Response};
use crate::output::lines::{self, LineReader};
use crate::store::approvals::ShownQuestion;

pub const MAX_REASON_BYTES: usize = 1000;
/// What the shell exits with when it cannot run a program, or the program is killed.
const FIRST_FAILURE: u8 = 126;

/// A line to an answerer.
#[derive(Deserialize, Serialize)]
pub enum AnswererRequest {
    Ask {
        ticket: u64,
        question: Box<ShownQuestion>,
    },
    /// The question was settled in another way, or its time is up.
    Withdraw { ticket: u64 },
}

/// What an approver command reads.
#[derive(Serialize)]
struct ApproverInput<'a> {
    version: u32,
    #[serde(flatten)]
    question: &'a ShownQuestion,
    summary: String,
}

struct RunningApprover {
    /// None once it has been killed.
    ticket: Option<u64>,
    pid: Pid,
    name: String,
    output: PipeReader,
    reason: Vec<u8>,
}

pub struct Respondents {
    /// Where approvers start: not the workspace, whose files the agent writes.
    folder: PathBuf,
    answerer: Option<LineReader>,
    with_answerer: Vec<u64>,
    approvers: Vec<RunningApprover>,
    replies: Vec<AnswererReply>,
}

impl Respondents {
    pub fn new(folder: &Path, answerer: Option<&UnixStream>) -> io::Result<Self> {
        let open = |socket: &UnixStream| {
            socket.set_nonblocking(true)?;
            io::Result::Ok(LineReader::new(File::from(OwnedFd::from(
                socket.try_clone()?,
            ))))
        };
        Ok(Self {
            folder: folder.to_owned(),
            answerer: answerer.map(open).transpose()?,
            with_answerer: Vec::new(),
            approvers: Vec::new(),
            replies: Vec::new(),
        })
    }

    pub fn has_answerer(&mut self) -> bool {
        self.read_answerer();
        self.answerer.is_some()
    }

    pub fn is_busy(&self) -> bool {
        !(self.approvers.is_empty() && self.with_answerer.is_empty() && self.replies.is_empty())
    }

    /// The approvers that have not been reaped. They are children, but no part of the tree.
    pub fn children(&self) -> impl Iterator<Item = Pid> {
        self.approvers.iter().map(|approver| approver.pid)
    }

    pub fn put(&mut self, ticket: u64, to: &Respondent, question: &ShownQuestion) {
        match to {
            Respondent::Command(argv) => match self.start(ticket, argv, question) {
                Ok(approver) => self.approvers.push(approver),
                Err(error) => self.replies.push(AnswererReply {
                    ticket,
                    response: Response::Failed(format!("the approver cannot start: {error}")),
                    by: approver_name(argv),
                }),
            },
            Respondent::Answerer => {
                self.with_answerer.push(ticket);
                let question = question.clone().into();
                self.tell_answerer(&AnswererRequest::Ask { ticket, question });
            }
        }
    }

    pub fn withdraw(&mut self, ticket: u64) {
        for approver in &mut self.approvers {
            if approver.ticket.take_if(|own| *own == ticket).is_some() {
                approver.kill();
            }
        }
        if self.with_answerer.contains(&ticket) {
            self.with_answerer.retain(|&other| other != ticket);
            self.tell_answerer(&AnswererRequest::Withdraw { ticket });
        }
    }

    pub fn withdraw_all(&mut self) {
        let approvers = self.approvers.iter().filter_map(|approver| approver.ticket);
        for ticket in approvers
            .chain(self.with_answerer.clone())
            .collect::<Vec<_>>()
        {
            self.withdraw(ticket);
        }
    }

    pub fn on_child_ended(&mut self, pid: Pid, exit: Exit) {
        let Some(at) = self.approvers.iter().position(|other| other.pid == pid) else {
            return;
        };
        let mut approver = self.approvers.swap_remove(at);
        // Anything that it left running is killed, or it would be mistaken for part of the tree.
        approver.kill();
        approver.read();
        let reason = String::from_utf8_lossy(&approver.reason).trim().to_owned();
        let response = match exit.status {
            0 => Response::Yes(reason),
            1..FIRST_FAILURE => Response::No(reason),
            status => Response::Failed(format!("the approver failed with status {status}")),
        };
        self.replies
            .extend(approver.ticket.map(|ticket| AnswererReply {
                ticket,
                response,
                by: approver.name,
            }));
    }

    pub fn take_replies(&mut self) -> Vec<AnswererReply> {
        self.approvers.iter_mut().for_each(RunningApprover::read);
        self.read_answerer();
        std::mem::take(&mut self.replies)
    }

    fn start(
        &self,
        ticket: u64,
        argv: &[String],
        question: &ShownQuestion,
    ) -> io::Result<RunningApprover> {
        let input = ApproverInput {
            version: 1,
            question,
            summary: question.summary(),
        };
        let mut argv = argv.to_vec();
        if let Some(program) = argv.first_mut().filter(|program| program.contains('/')) {
            *program = std::path::absolute(&program)?.to_string_lossy().into();
        }
        let (output, stdout) = io::pipe()?;
        fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut command = callback::prepare(&argv, &input)?;
        let folder = self.folder.ancestors().find(|folder| folder.is_dir());
        command
            .stdout(stdout)
            .current_dir(folder.unwrap_or(&self.folder));
        Ok(RunningApprover {
            ticket: Some(ticket),
            pid: Pid::from_raw(spawn_apart(&mut command)?.cast_signed()),
            name: approver_name(&argv),
            output,
            reason: Vec::new(),
        })
    }

    fn tell_answerer(&mut self, request: &AnswererRequest) {
        let send = |answerer: &LineReader| lines::send(answerer.source(), request).is_ok();
        if !self.answerer.as_ref().is_some_and(send) {
            self.lose_answerer();
        }
    }

    fn read_answerer(&mut self) {
        match self
            .answerer
            .as_mut()
            .map(LineReader::receive::<AnswererReply>)
        {
            Some(Some(mut replies)) => {
                replies.retain(|reply| self.with_answerer.contains(&reply.ticket));
                let is_answered = |ticket| replies.iter().any(|reply| reply.ticket == ticket);
                self.with_answerer.retain(|&ticket| !is_answered(ticket));
                self.replies.append(&mut replies);
            }
            Some(None) => self.lose_answerer(),
            None => {}
        }
    }

    fn lose_answerer(&mut self) {
        self.answerer = None;
        let failure = |ticket| AnswererReply {
            ticket,
            response: Response::Failed("the client that was asked has gone".to_owned()),
            by: "nobody".to_owned(),
        };
        self.replies
            .extend(self.with_answerer.drain(..).map(failure));
    }
}

fn approver_name(argv: &[String]) -> String {
    format!("approver {}", argv.first().map_or("", String::as_str))
}

impl RunningApprover {
    /// Empties the pipe, and keeps the start.
    fn read(&mut self) {
        match (&self.output).take(1 << 20).read_to_end(&mut self.reason) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => read.or_log("reading an approver's reason"),
        }
        self.reason.truncate(MAX_REASON_BYTES);
    }

    fn kill(&self) {
        let group = Pid::from_raw(-self.pid.as_raw());
        signal::send(group, libc::SIGKILL).or_log("killing an approver's process group");
    }
}
