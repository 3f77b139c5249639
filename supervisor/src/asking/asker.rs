//! Carries questions through their states: it gathers the events, and acts on the outcomes.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use anyhow::Result;
use execgate_gate::decide::{self, Answer, Author, Question, Responder};
use execgate_gate::sys::process::Exit;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::Foresight;
use nix::unistd::Pid;

use super::delegation::Delegated;
use super::open_question::OpenQuestion;
use super::permits::{Claimant, Permits};
use super::respondents::Respondents;
use super::state::{Addressee, Circumstances, Event, Outcome, State, addressees, step};
use super::{AskingOptions, need, wording};
use crate::config::setup::Setup;
use crate::outermost::{self, AnswererReply, Request};
use crate::recording::recorder::Recorder;
use crate::store::approvals::{
    ApprovalRecord, ApprovalStore, Choice, LogTarget, QuestionKey, Standing,
};
use crate::store::jobs::is_unwritable;

/// While a caller is held, answers and signals are looked for this often.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// Once this many questions are waiting or were turned down within `WINDOW`, nobody is asked more.
const MAX_UNAPPROVED: usize = 20;
const WINDOW: Duration = Duration::from_secs(60);

/// A question with its state, and the way to let its caller go.
type Pending = (OpenQuestion, State, Responder<Answer>);

pub struct Asker {
    store: ApprovalStore,
    log: LogTarget,
    is_inner: bool,
    /// The key under which a hook has recorded its harness's prompt for the submitted text.
    prompt: Option<QuestionKey>,
    permits: Permits,
    respondents: Respondents,
    waiting: Vec<Pending>,
    turned_down: VecDeque<Instant>,
    inner_replies: Vec<AnswererReply>,
    /// Events for inner execgates, by their supervisors.
    pub outbox: Vec<(Pid, decide::Event)>,
    next_look: Instant,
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
            prompt: prompted.map(|(token, command)| need::prompt_key(token, command)),
            permits: Permits::default(),
            respondents: Respondents::new(&setup.state_dir, options.answerer.as_ref())?,
            waiting: Vec::new(),
            turned_down: VecDeque::new(),
            inner_replies: Vec::new(),
            outbox: Vec::new(),
            next_look: Instant::now(),
        })
    }

    /// Answers `question` now, or in a later [`Self::look`]. Under a hook it has no author.
    pub fn ask(
        &mut self,
        question: Question,
        (task, author): (Option<&str>, Option<&Author>),
        reply: Responder<Answer>,
        recorder: &mut Recorder,
    ) {
        // A call that a signal handler interrupted comes again, and replaces its earlier question.
        self.withdraw(|open| open.thread == question.thread, recorder);
        let command = author.and_then(|author| author.command.as_ref());
        let claimant = Claimant::new(&question, command.map(|command| command.key.as_str()));
        let part = author.and_then(|it| it.task.clone().filter(|_| it.task.as_deref() != task));
        let log_use = |recorder: &mut Recorder, mut approval: ApprovalRecord| {
            approval.shown.part.clone_from(&part);
            wording::log_use(recorder, &approval);
        };
        let mut needs = need::normalised(&question.asked);
        if let Some(approval) = self.use_prompt(&question, task) {
            log_use(recorder, approval);
            self.permits.grant(needs, &claimant);
            return reply.send(Answer::Approved);
        }
        // What has an open target is asked about at its own exec, with its real variables.
        needs.retain(|need| need.invocation.foresight != Foresight::Open);
        let needs = self.permits.pass_on(needs, &claimant);
        if needs.is_empty() {
            return reply.send(Answer::Approved);
        }
        let mut open = match OpenQuestion::new(&question, needs, claimant, task, self.log.clone()) {
            Ok(open) => open,
            // Dropping the reply refuses the command.
            failed => return failed.or_log("describing a question"),
        };
        open.record.shown.part.clone_from(&part);
        let put = match self.consult(&mut open) {
            Ok(Some(approval)) => {
                log_use(recorder, approval);
                return reply.send(self.approve(open));
            }
            Ok(None) => self.put(&mut open),
            Err(error) => Err(error),
        };
        let new = || State::New(open.needs.clone());
        let state = put.unwrap_or_else(|error| step(new(), Event::Failed(format!("{error:#}"))));
        wording::log_question(recorder, &open.record.shown, None);
        self.follow((open, state, reply), recorder);
    }

    /// Uses the yes that a harness's prompt got. If that fails, the question is put as any other.
    fn use_prompt(&mut self, question: &Question, task: Option<&str>) -> Option<ApprovalRecord> {
        let prompt = self.prompt.take().filter(|_| question.is_first)?;
        match self.store.consult(&prompt, task).ok()? {
            Standing::Approved(approval) => Some(approval),
            Standing::Denied(_) | Standing::Open => None,
        }
    }

    /// Uses a stored approval, if there is one. Otherwise it notes any earlier no in `open`.
    fn consult(&mut self, open: &mut OpenQuestion) -> Result<Option<ApprovalRecord>> {
        let record = &open.record;
        match self
            .store
            .consult(&record.key, record.shown.task.as_deref())?
        {
            Standing::Approved(approval) => return Ok(Some(approval)),
            Standing::Denied(denial) => open.denial = Some(denial),
            Standing::Open => {}
        }
        Ok(None)
    }

    /// Takes the first step. A question that can still be answered is stored, and if its caller is
    /// held, it is sent to everyone who has a say.
    fn put(&mut self, open: &mut OpenQuestion) -> Result<State> {
        self.turned_down.retain(|at| at.elapsed() < WINDOW);
        let circumstances = Circumstances {
            has_watcher: self.store.has_watcher(),
            has_answerer: self.respondents.has_answerer(),
            earlier_no: open
                .denial
                .as_ref()
                .and_then(|denial| denial.answer.clone()),
            is_late: open.is_late(),
            is_flooded: self.waiting.len() + self.turned_down.len() >= MAX_UNAPPROVED,
        };
        let addressees = addressees(&open.needs, circumstances.has_answerer);
        let state = step(State::New(open.needs.clone()), Event::Put(circumstances));
        if let State::Settled(Outcome::Unattended | Outcome::Given(_)) = state {
            // The log names an earlier no by the id that it already has.
            if let Some(denial) = &open.denial {
                open.record.shown.id.clone_from(&denial.shown.id);
            }
            return Ok(state);
        }
        open.record.held = matches!(state, State::Held(_));
        open.presence = match self.store.file(&mut open.record) {
            // An approver or an answerer needs no record to say yes.
            Err(error) if is_unwritable(&error) && !addressees.is_empty() => None,
            filed => filed?,
        };
        for to in addressees.into_iter().filter(|_| open.record.held) {
            let (ticket, shown) = (getrandom::u64()?, open.record.shown.clone());
            self.dispatch(
                &to,
                Delegated::Put(ticket, to.respondent.clone(), shown.into()),
            );
            open.tickets.push((ticket, to));
        }
        Ok(state)
    }

    fn dispatch(&mut self, to: &Addressee, order: Delegated) {
        let Some(inner) = to.through else {
            return order.carry_out(&mut self.respondents);
        };
        let event = serde_json::to_string(&order).map(decide::Event::Asking);
        let sent = event.map(|event| self.outbox.push((inner.supervisor, event)));
        sent.or_log("passing a question to an inner execgate");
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
            // If a reply does not get there, its question runs out of time.
            return replies
                .into_iter()
                .for_each(|reply| outermost::tell(&Request::Answer(reply)));
        };
        replies.append(&mut self.inner_replies);
        // This comes before the records are read, since a watcher may answer and then leave.
        let has_watcher = self.store.has_watcher();
        for (mut open, state, reply) in mem::take(&mut self.waiting) {
            let events = open.events(&mut self.store, &replies, has_watcher);
            self.follow(
                (open, events.into_iter().fold(state, step), reply),
                recorder,
            );
        }
    }

    /// Withdraws every question, when the tree is gone.
    pub fn close(&mut self, recorder: Option<&mut Recorder>) {
        if let Some(recorder) = recorder {
            self.withdraw(|_| true, recorder);
        }
        self.respondents.withdraw_all();
    }

    fn withdraw(&mut self, is_gone: impl Fn(&OpenQuestion) -> bool, recorder: &mut Recorder) {
        let gone = self.waiting.extract_if(.., |(open, ..)| is_gone(open));
        for (open, state, reply) in gone.collect::<Vec<_>>() {
            self.follow((open, step(state, Event::CallerGone), reply), recorder);
        }
    }

    /// Lets the caller of a settled question go, and keeps any other for the next look.
    fn follow(&mut self, (open, state, reply): Pending, recorder: &mut Recorder) {
        match state {
            State::Settled(outcome) => reply.send(self.settle(open, &outcome, recorder)),
            State::New(_) | State::Held(_) => self.waiting.push((open, state, reply)),
        }
    }

    /// Calls off the requests that are still out, records the outcome, and words it for the gate.
    fn settle(
        &mut self,
        mut open: OpenQuestion,
        outcome: &Outcome,
        recorder: &mut Recorder,
    ) -> Answer {
        for (ticket, to) in mem::take(&mut open.tickets) {
            self.dispatch(&to, Delegated::Withdraw(ticket));
        }
        wording::log_outcome(recorder, &open.record.shown, outcome);
        open.close_record(&mut self.store, outcome);
        let answer = match outcome {
            Outcome::Given(given) if given.choice == Choice::No => {
                open.refusal.message += &wording::said_no(given);
                Answer::Refused(open.refusal)
            }
            Outcome::Given(_) | Outcome::Unattended => {
                open.lift_denial(&self.store);
                return self.approve(open);
            }
            Outcome::Unanswered(cause) => {
                let id = self
                    .store
                    .reload(&open.record)
                    .map(|stored| stored.shown.id);
                open.refusal.message += &wording::how_to_approve(cause.as_deref(), id.as_deref());
                if open.is_midway && id.is_some() {
                    open.refusal.message += wording::NO_REPEATS;
                }
                open.refusal.approval = id;
                open.refusal.is_unanswered = open.denial.is_none();
                Answer::Refused(open.refusal)
            }
            Outcome::Withdrawn => Answer::Withdrawn,
        };
        if open.record.held {
            self.turned_down.push_back(Instant::now());
        }
        answer
    }

    fn approve(&mut self, open: OpenQuestion) -> Answer {
        self.permits.grant(open.needs, &open.claimant);
        Answer::Approved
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

    /// Takes the reply of an inner execgate's approver or answerer.
    pub fn on_inner_reply(&mut self, mut reply: AnswererReply) {
        reply.by = format!("inside the tree: {}", reply.by);
        let mut tickets = self.waiting.iter().flat_map(|(open, ..)| &open.tickets);
        // Nothing in the tree may answer for this execgate's own approver or answerer.
        if tickets.any(|(ticket, to)| *ticket == reply.ticket && to.through.is_some()) {
            self.inner_replies
                .retain(|known| known.ticket != reply.ticket);
            self.inner_replies.push(reply);
        }
    }
}
