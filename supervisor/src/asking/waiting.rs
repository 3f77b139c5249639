//! One question whose caller is held, and what settles it.

use std::time::Instant;

use execgate_gate::decide::{Answer, InnerAsker, Responder, ScopedInvocation};
use execgate_gate::proc::process::{self, Snapshot};
use execgate_policy::{Refusal, Unattended};
use nix::unistd::Pid;

use super::permits::Claimant;
use super::respondents::{AnswererReply, Respondent, Response};
use crate::store::approvals::{ApprovalRecord, Choice, GivenAnswer, Presence};

/// The signals whose default action leaves a process alive.
const SURVIVED: [i32; 8] = [
    libc::SIGCHLD,
    libc::SIGCONT,
    libc::SIGURG,
    libc::SIGWINCH,
    libc::SIGSTOP,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
];

pub struct OpenQuestion {
    pub record: ApprovalRecord,
    pub needs: Vec<ScopedInvocation>,
    /// Those of them that nobody has approved yet.
    pub unmet: Vec<ScopedInvocation>,
    pub requests: Vec<Request>,
    /// The last yes.
    pub approval: Option<GivenAnswer>,
    /// An earlier no to the same question.
    pub denial: Option<ApprovalRecord>,
    pub is_watched: bool,
    pub presence: Option<Presence>,
    pub deadline: Instant,
    /// What the agent is told, less the outcome.
    pub refusal: Box<Refusal>,
    pub claimant: Claimant,
    pub thread: Pid,
    pub reply: Responder<Answer>,
}

/// The question as it was put to one respondent.
pub struct Request {
    pub ticket: u64,
    pub to: Respondent,
    /// The execgate that has this respondent, unless it is this one.
    pub through: Option<InnerAsker>,
}

pub enum Outcome {
    Given(GivenAnswer),
    /// Nobody could answer, and the policy lets it run.
    Unattended,
    /// With the cause, if someone was asked.
    Unanswered(Option<String>),
    Withdrawn,
}

impl Request {
    fn covers(&self, need: &ScopedInvocation) -> bool {
        match &self.to {
            Respondent::Command(argv) => {
                need.inner == self.through && need.invocation.terms.command == *argv
            }
            Respondent::Answerer => self.through.is_none() || need.inner == self.through,
        }
    }
}

impl OpenQuestion {
    /// Names every respondent that has a say on it.
    pub fn address(&mut self, has_answerer: bool) -> Result<(), getrandom::Error> {
        let mut wanted = Vec::from_iter(has_answerer.then_some((Respondent::Answerer, None)));
        for need in &self.needs {
            let command = &need.invocation.terms.command;
            if !command.is_empty() {
                wanted.push((Respondent::Command(command.clone()), need.inner));
            }
            if need.inner.is_some_and(|inner| inner.has_answerer) {
                wanted.push((Respondent::Answerer, need.inner));
            }
        }
        for (to, through) in wanted {
            if !(self.requests.iter()).any(|known| known.to == to && known.through == through) {
                let ticket = getrandom::u64()?;
                self.requests.push(Request {
                    ticket,
                    to,
                    through,
                });
            }
        }
        Ok(())
    }

    /// Takes in a reply to one of its requests. A no, or a failure, settles it at once.
    pub fn hear(&mut self, reply: &AnswererReply) -> Option<Outcome> {
        let at = self
            .requests
            .iter()
            .position(|r| r.ticket == reply.ticket)?;
        let request = self.requests.swap_remove(at);
        let given = |choice, reason: &String| GivenAnswer {
            choice,
            by: reply.by.clone(),
            reason: Some(reason.clone()).filter(|reason| !reason.is_empty()),
        };
        match &reply.response {
            Response::Yes(reason) => {
                self.unmet.retain(|need| !request.covers(need));
                self.approval = Some(given(Choice::Once, reason));
                None
            }
            Response::No(reason) => Some(Outcome::Given(given(Choice::No, reason))),
            Response::Failed(cause) => Some(Outcome::Unanswered(Some(cause.clone()))),
            Response::Absent => None,
        }
    }

    /// How it ends, if there is no point in waiting any longer.
    pub fn outcome(&self, has_watcher: bool, is_run_on_terminal: bool) -> Option<Outcome> {
        let mut is_awaited = false;
        for need in &self.unmet {
            let terms = &need.invocation.terms;
            if has_watcher || self.requests.iter().any(|request| request.covers(need)) {
                is_awaited = true;
            } else if self.is_watched {
                return Some(Outcome::Unanswered(Some("the watcher has gone".to_owned())));
            } else if terms.unattended == Unattended::Refuse
                || terms.is_builtin && is_run_on_terminal
                || self.denial.is_some()
            {
                return Some(Outcome::Unanswered(None));
            }
        }
        match is_awaited {
            true => (Instant::now() >= self.deadline)
                .then(|| Outcome::Unanswered(Some("no answer came in time".to_owned()))),
            false => Some((self.approval.clone()).map_or(Outcome::Unattended, Outcome::Given)),
        }
    }

    /// Whether its caller has died, or would have if it were not held.
    pub fn is_abandoned(&self) -> bool {
        let Some(caller) = self.claimant.lineage.first() else {
            return false;
        };
        let survived = (SURVIVED.iter()).fold(0, |set, signal| set | (1 << (signal - 1)));
        !Snapshot::is_running(caller)
            || process::status(self.thread).is_none_or(|status| {
                let harmless = status.sigblk | status.sigign | status.sigcgt | survived;
                (status.sigpnd | status.shdpnd) & !harmless != 0
            })
    }
}
