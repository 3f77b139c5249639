//! What goes with a question's state while it is open: its caller, its record and its tickets.

use std::time::Instant;

use anyhow::Result;
use execgate_gate::decide::{Question, ScopedInvocation};
use execgate_gate::proc::process;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::{MatchedRule, Unattended};
use nix::unistd::Pid;

use super::permits::Claimant;
use super::state::{Addressee, Event, Outcome};
use super::{need, wording};
use crate::outermost::AnswererReply;
use crate::store::approvals::{ApprovalRecord, ApprovalStore, Choice, LogTarget, Presence};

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
    pub needs: Vec<ScopedInvocation>,
    pub claimant: Claimant,
    pub thread: Pid,
    /// Whether it is about a program that a command starts on its way.
    pub is_midway: bool,
    /// What the agent is told if it is refused, before the outcome is added.
    pub refusal: Box<MatchedRule>,
    pub record: ApprovalRecord,
    /// Keeps the stored record listed as one whose caller waits.
    pub presence: Option<Presence>,
    /// The stored record of an earlier no.
    pub denial: Option<ApprovalRecord>,
    /// The requests that are still out. A reply has to quote its request's random ticket.
    pub tickets: Vec<(u64, Addressee)>,
    deadline: Instant,
}

impl OpenQuestion {
    pub fn new(
        question: &Question,
        needs: Vec<ScopedInvocation>,
        claimant: Claimant,
        task: Option<&str>,
        log: LogTarget,
    ) -> Result<Self> {
        let shown = need::show(&needs, task, question.thread)?;
        let timeouts = needs.iter().map(|need| need.invocation.terms.timeout);
        Ok(Self {
            deadline: Instant::now() + timeouts.min().unwrap_or_default(),
            refusal: wording::refusal_of(&needs[0].invocation, question.rule.as_ref()),
            record: ApprovalRecord::new(shown, need::key(&needs), log),
            needs,
            claimant,
            thread: question.thread,
            is_midway: !question.is_first && !question.is_announced,
            presence: None,
            denial: None,
            tickets: Vec::new(),
        })
    }

    pub fn is_late(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// What has happened to it since the last look. The first event to settle it counts.
    pub fn events(
        &mut self,
        store: &mut ApprovalStore,
        replies: &[AnswererReply],
        has_watcher: bool,
    ) -> Vec<Event> {
        if self.is_abandoned() {
            return vec![Event::CallerGone];
        }
        match store.take_answer(&self.record) {
            Ok(Some(answer)) => return vec![Event::Answered(answer)],
            Err(error) => return vec![Event::Failed(format!("{error:#}"))],
            Ok(None) => {}
        }
        let is_late = self.is_late();
        let replied = replies.iter().filter_map(|reply| {
            let at = self
                .tickets
                .iter()
                .position(|(own, _)| *own == reply.ticket)?;
            Some(Event::Replied {
                from: self.tickets.swap_remove(at).1,
                response: reply.response.clone(),
                by: reply.by.clone(),
            })
        });
        replied
            .chain([Event::Looked {
                has_watcher,
                is_late,
            }])
            .collect()
    }

    /// Whether its caller has died, or has a signal pending that will kill it once it is let go.
    fn is_abandoned(&self) -> bool {
        let Some(caller) = self.claimant.lineage.first() else {
            return false;
        };
        let survived = (SURVIVED.iter()).fold(0, |set, signal| set | (1 << (signal - 1)));
        !caller.is_running()
            || process::status(self.thread).is_none_or(|status| {
                let harmless = status.sigblk | status.sigign | status.sigcgt | survived;
                (status.sigpnd | status.shdpnd) & !harmless != 0
            })
    }

    /// Deletes the record of a caller that no longer waits, unless it is still of use: as a
    /// question for `execgate approve`, as a yes for the task, or as a no.
    pub fn close_record(&self, store: &mut ApprovalStore, outcome: &Outcome) {
        if self.presence.is_none() {
            return;
        }
        let stored = |store: &ApprovalStore| store.reload(&self.record)?.choice();
        // An approver's no is stored, or else the command could run once that approver is gone.
        let mut terms = self.needs.iter().map(|need| &need.invocation.terms);
        if let Outcome::Given(given) = outcome
            && given.choice == Choice::No
            && terms.all(|terms| terms.unattended == Unattended::Allow)
            && self.denial.is_none()
            && stored(store).is_none()
        {
            let id = &self.record.shown.id;
            store.answer(id, given.clone()).or_log("storing a no");
        }
        let stays = matches!(outcome, Outcome::Unanswered(_))
            || matches!(stored(store), Some(Choice::Task | Choice::No));
        if !stays || store.let_go(&self.record).is_err() {
            store.remove(&self.record);
        }
    }

    /// After a yes, deletes an earlier no, unless that was also about something else.
    pub fn lift_denial(&self, store: &ApprovalStore) {
        let is_covered = |subject: &String| self.record.key.subjects.contains(subject);
        if let Some(denial) = &self.denial
            && denial.key.subjects.iter().all(is_covered)
        {
            store.remove(denial);
        }
    }
}
