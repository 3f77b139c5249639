//! The way of a question: permits, stored answers, whoever can answer, and else `unattended`.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use execgate_gate::decide::{Answer, Event, Question, Responder, ScopedInvocation};
use execgate_gate::sys::process::Exit;
use execgate_policy::{Refusal, Unattended, printable};
use nix::unistd::Pid;

use super::delegation::{self, Delegated};
use super::permits::{Claimant, Permits};
use super::respondents::{AnswererReply, MAX_REASON_BYTES, Respondents};
use super::waiting::{OpenQuestion, Outcome, Request};
use super::{AskingOptions, need};
use crate::config::setup::Setup;
use crate::config::this_program;
use crate::output::text::clip;
use crate::report::recorder::Recorder;
use crate::store::approvals::{
    ApprovalRecord, ApprovalStore, Choice, GivenAnswer, LogTarget, QuestionKey, Standing,
};
use crate::store::audit::LoggedVerdict;
use crate::store::jobs::is_unwritable;

/// While a caller is held, answers and signals are looked for this often.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// So many questions may wait or have been turned down within the window. More go to nobody.
const MAX_UNAPPROVED: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);

pub struct Asker {
    store: ApprovalStore,
    log: LogTarget,
    is_inner: bool,
    is_run_on_terminal: bool,
    /// The key under which a hook has recorded its harness's prompt for the submitted text.
    prompt: Option<QuestionKey>,
    permits: Permits,
    respondents: Respondents,
    waiting: Vec<OpenQuestion>,
    turned_down: VecDeque<Instant>,
    inner_replies: Vec<AnswererReply>,
    /// Events for inner execgates, by their supervisors.
    pub outbox: Vec<(Pid, Event)>,
    next_look: Instant,
}

pub(super) fn prompt_key(token: &str, command: &str) -> QuestionKey {
    QuestionKey {
        subjects: Vec::new(),
        digest: need::digest([token, command].map(str::as_bytes)),
        counts: Vec::new(),
    }
}

pub(super) fn log_target(setup: &Setup) -> LogTarget {
    let audit = &setup.policy.settings().audit;
    LogTarget {
        file: setup.audit_file.clone(),
        max_bytes: audit.max_bytes,
        keep: audit.keep,
        policy: setup.policy.hash().to_owned(),
        workspace: setup.workspace.to_string_lossy().into_owned(),
    }
}

impl Asker {
    /// Touches no file until there is a question.
    pub fn new(setup: &Setup, options: &AskingOptions, submitted: Option<&str>) -> Result<Self> {
        let prompted = options.prompted.as_deref().zip(submitted);
        Ok(Self {
            store: ApprovalStore::new(&setup.state_dir),
            log: log_target(setup),
            is_inner: setup.enclosing.is_some(),
            is_run_on_terminal: options.is_run_on_terminal,
            prompt: prompted.map(|(token, command)| prompt_key(token, command)),
            permits: Permits::default(),
            respondents: Respondents::new(&setup.state_dir, options.answerer.as_ref())?,
            waiting: Vec::new(),
            turned_down: VecDeque::new(),
            inner_replies: Vec::new(),
            outbox: Vec::new(),
            next_look: Instant::now(),
        })
    }

    /// Answers `question` now, or in a later [`Self::look`]. `command` is its agent command's key.
    pub fn ask(
        &mut self,
        question: Question,
        (task, command): (Option<&str>, Option<&str>),
        reply: Responder<Answer>,
        recorder: &mut Recorder,
    ) {
        // A call that a signal handler interrupted comes again.
        if let Some(at) = (self.waiting.iter()).position(|open| open.thread == question.thread) {
            let earlier = self.waiting.remove(at);
            self.settle(earlier, Outcome::Withdrawn, recorder);
        }
        let claimant = Claimant {
            lineage: question.lineage,
            command: command.map(str::to_owned),
            is_announcing: question.is_announced,
        };
        let mut needs = question.asked;
        (needs.iter_mut()).for_each(|need| need::normalise(&mut need.invocation));
        let needs = self.permits.pass_on(needs, &claimant);
        if needs.is_empty() {
            return reply.send(Answer::Approved);
        }
        // On failure the reply is dropped, which is a no.
        let Ok(shown) = need::show(&needs, task, question.thread) else {
            return;
        };
        let timeouts = needs.iter().map(|need| need.invocation.terms.timeout);
        let mut open = OpenQuestion {
            record: ApprovalRecord::new(shown, need::key(&needs), self.log.clone()),
            refusal: refusal_of(&needs, question.incident.decision.rule()),
            deadline: Instant::now() + timeouts.min().unwrap_or_default(),
            unmet: needs.clone(),
            needs,
            requests: Vec::new(),
            approval: None,
            denial: None,
            is_watched: false,
            presence: None,
            claimant,
            thread: question.thread,
            reply,
        };
        let prompt = self.prompt.take().filter(|_| question.incident.is_first);
        for key in prompt.into_iter().chain([open.record.key.clone()]) {
            match self.store.consult(&key, task) {
                Standing::Approved(stored) => return self.use_stored(open, &stored, recorder),
                Standing::Denied(stored) => open.denial = Some(stored),
                Standing::Open => {}
            }
        }
        let outcome = self.put(&mut open);
        let shown = &open.record.shown;
        let _ = recorder.note(
            LoggedVerdict::Ask,
            &shown.notice(None, &shown.first.message),
        );
        match outcome {
            Ok(None) => self.waiting.push(open),
            Ok(Some(outcome)) => self.settle(open, outcome, recorder),
            Err(error) => self.settle(
                open,
                Outcome::Unanswered(Some(format!("{error:#}"))),
                recorder,
            ),
        }
    }

    fn use_stored(&mut self, open: OpenQuestion, stored: &ApprovalRecord, recorder: &mut Recorder) {
        let by = stored.answer.as_ref().map(|answer| answer.by.as_str());
        let _ = recorder.note(
            LoggedVerdict::Approve,
            &stored.shown.notice(by, "the approval is used"),
        );
        self.permits.grant(open.needs, &open.claimant);
        open.reply.send(Answer::Approved);
    }

    /// Puts it to everyone who can answer, unless its outcome is clear without them.
    fn put(&mut self, open: &mut OpenQuestion) -> Result<Option<Outcome>> {
        open.address(self.respondents.has_answerer())?;
        open.is_watched = self.store.has_watcher();
        let outcome = open.outcome(open.is_watched, self.is_run_on_terminal);
        self.turned_down.retain(|at| at.elapsed() < WINDOW);
        let is_flood = self.waiting.len() + self.turned_down.len() >= MAX_UNAPPROVED;
        open.record.held = outcome.is_none() && !is_flood;
        let requests = mem::take(&mut open.requests);
        match (&outcome, &open.denial) {
            (Some(Outcome::Unattended), _) => return Ok(outcome),
            (Some(_), Some(denial)) => {
                open.record.shown.id.clone_from(&denial.shown.id);
                return Ok(denial.answer.clone().map(Outcome::Given));
            }
            (Some(_), None) | (None, _) => {}
        }
        open.presence = match self.store.file(&mut open.record) {
            // An approver or an answerer needs no record to say yes.
            Err(error) if is_unwritable(&error) && !requests.is_empty() => None,
            filed => filed?,
        };
        ensure!(
            outcome.is_some() || !is_flood,
            "too many questions have been asked"
        );
        if outcome.is_none() {
            for request in &requests {
                let shown = open.record.shown.clone().into();
                self.dispatch(
                    request,
                    Delegated::Put(request.ticket, request.to.clone(), shown),
                );
            }
            open.requests = requests;
        }
        Ok(outcome)
    }

    fn dispatch(&mut self, request: &Request, order: Delegated) {
        match (request.through, serde_json::to_string(&order)) {
            (Some(inner), Ok(text)) => self.outbox.push((inner.supervisor, Event::Asking(text))),
            (Some(_), Err(_)) => {}
            (None, _) => order.carry_out(&mut self.respondents),
        }
    }

    /// When [`Self::look`] is due.
    pub fn next_look(&self) -> Option<Instant> {
        (!self.waiting.is_empty() || self.respondents.is_busy()).then_some(self.next_look)
    }

    /// Settles the questions that have an outcome by now. An inner execgate has no recorder.
    pub fn look(&mut self, recorder: Option<&mut Recorder>) {
        if self.next_look().is_none_or(|at| Instant::now() < at) {
            return;
        }
        self.next_look = Instant::now() + LOOK_EVERY;
        let mut replies = self.respondents.take_replies();
        let Some(recorder) = recorder.filter(|_| !self.is_inner) else {
            return replies.iter().for_each(delegation::send_out);
        };
        replies.append(&mut self.inner_replies);
        // Before the records, since a watcher may answer and then leave.
        let has_watcher = self.store.has_watcher();
        for mut open in mem::take(&mut self.waiting) {
            let stored = || self.store.reload(&open.record)?.answer.map(Outcome::Given);
            let outcome = (open.is_abandoned().then_some(Outcome::Withdrawn))
                .or_else(stored)
                .or_else(|| self.store.answer_for_task(&open.record).map(Outcome::Given))
                .or_else(|| replies.iter().find_map(|reply| open.hear(reply)))
                .or_else(|| open.outcome(has_watcher, self.is_run_on_terminal));
            open.is_watched |= has_watcher;
            match outcome {
                Some(outcome) => self.settle(open, outcome, recorder),
                None => self.waiting.push(open),
            }
        }
    }

    /// Withdraws every question, when the tree is gone.
    pub fn close(&mut self, recorder: Option<&mut Recorder>) {
        if let Some(recorder) = recorder {
            for open in mem::take(&mut self.waiting) {
                self.settle(open, Outcome::Withdrawn, recorder);
            }
        }
        self.respondents.withdraw_all();
    }

    fn settle(&mut self, mut open: OpenQuestion, outcome: Outcome, recorder: &mut Recorder) {
        for request in mem::take(&mut open.requests) {
            self.dispatch(&request, Delegated::Withdraw(request.ticket));
        }
        if let Outcome::Given(given) = &outcome {
            self.remember_no(&open, given);
        }
        let (record, mut refusal) = (&open.record, open.refusal);
        let (verdict, by, remark) = match &outcome {
            Outcome::Given(given) => (given.verdict(), given.by.as_str(), given.remark()),
            Outcome::Unattended => (LoggedVerdict::Approve, "unattended", "nobody can answer"),
            Outcome::Unanswered(cause) => {
                let cause = cause.as_deref().unwrap_or("nobody can answer");
                (LoggedVerdict::Reject, "nobody", cause)
            }
            Outcome::Withdrawn => (LoggedVerdict::Reject, "nobody", "its caller is gone"),
        };
        let _ = recorder.note(verdict, &record.shown.notice(Some(by), remark));

        if open.presence.is_some() {
            let stored = self.store.reload(record).and_then(|stored| stored.choice());
            let stays = matches!(outcome, Outcome::Unanswered(_))
                || matches!(stored, Some(Choice::Task | Choice::No));
            if !stays || self.store.let_go(record).is_err() {
                self.store.remove(record);
            }
        }
        if record.held && verdict != LoggedVerdict::Approve {
            self.turned_down.push_back(Instant::now());
        }
        open.reply.send(match outcome {
            Outcome::Given(given) if given.choice == Choice::No => {
                refusal.message += &said_no(&given);
                Answer::Refused(refusal)
            }
            Outcome::Given(_) | Outcome::Unattended => {
                let is_covered = |one: &String| record.key.subjects.contains(one);
                if let Some(denial) = &open.denial
                    && denial.key.subjects.iter().all(is_covered)
                {
                    self.store.remove(denial);
                }
                self.permits.grant(open.needs, &open.claimant);
                Answer::Approved
            }
            Outcome::Unanswered(cause) => {
                refusal.approval = self.store.reload(record).map(|stored| stored.shown.id);
                refusal.is_unanswered = open.denial.is_none();
                refusal.message += &how_to_approve(cause, refusal.approval.as_deref());
                Answer::Refused(refusal)
            }
            Outcome::Withdrawn => Answer::Withdrawn,
        });
    }

    /// Stores a respondent's no, if the same command would otherwise run once that respondent is gone.
    fn remember_no(&mut self, open: &OpenQuestion, given: &GivenAnswer) {
        let mut terms = open.needs.iter().map(|need| &need.invocation.terms);
        let may_run = terms.all(|terms| terms.unattended != Unattended::Refuse);
        if given.choice == Choice::No && may_run && open.presence.is_some() && open.denial.is_none()
        {
            // It fails if the answer came from the store.
            let _ = self.store.answer(&open.record.shown.id, given.clone());
        }
    }

    pub fn on_child_ended(&mut self, pid: Pid, exit: Exit) {
        self.respondents.on_child_ended(pid, exit);
        self.next_look = Instant::now();
    }

    /// The approver commands that are running.
    pub fn children(&self) -> impl Iterator<Item = Pid> {
        self.respondents.children()
    }

    /// In an inner execgate, does as the outermost supervisor says.
    pub fn on_event(&mut self, text: &str) {
        if let Ok(order) = serde_json::from_str::<Delegated>(text) {
            order.carry_out(&mut self.respondents);
        }
    }

    /// Takes an inner execgate's call. False if it is about something else.
    pub fn serve(&mut self, request: &str) -> bool {
        let Some(reply) = delegation::receive(request) else {
            return false;
        };
        let mut requests = self.waiting.iter().flat_map(|open| &open.requests);
        // What this execgate asked itself is not for the tree to answer.
        if requests.any(|request| request.ticket == reply.ticket && request.through.is_some()) {
            self.inner_replies
                .retain(|known| known.ticket != reply.ticket);
            self.inner_replies.push(reply);
        }
        true
    }
}

/// The policy's own refusal, unless that is about something that needs no answer now.
fn refusal_of(needs: &[ScopedInvocation], first: Option<&Refusal>) -> Box<Refusal> {
    let asked = &needs[0].invocation;
    let words = need::words(asked);
    let mut refusal = match first {
        Some(rule) if rule.rule == asked.rule && rule.argv.get(1..) == words.get(1..) => {
            rule.clone()
        }
        _ => Refusal::new(&asked.rule, &asked.message, &words),
    };
    refusal.in_text = first.is_some_and(|rule| rule.in_text);
    refusal.message.truncate(refusal.message.trim_end().len());
    refusal.into()
}

fn said_no(answer: &GivenAnswer) -> String {
    let reason = answer.reason.as_deref().map(|reason| {
        format!(
            " Their reason: \"{}\".",
            printable(clip(reason, MAX_REASON_BYTES))
        )
    });
    format!(
        " The user said no.{} Do not try it again.",
        reason.unwrap_or_default()
    )
}

fn how_to_approve(cause: Option<String>, id: Option<&str>) -> String {
    let cause = cause.map(|cause| format!(" ({})", printable(clip(&cause, MAX_REASON_BYTES))));
    let step = match id {
        Some(id) => format!(
            "Ask the user to run `{} approve {id}` in a terminal of their own, then run the same \
             command again.",
            this_program::command()
        ),
        None => "Ask the user to run it.".to_owned(),
    };
    format!(
        " It needs a person's approval{}. {step}",
        cause.unwrap_or_default()
    )
}
