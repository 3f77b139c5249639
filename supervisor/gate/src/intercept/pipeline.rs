//! The whole way of a routed call: describe, decide, ask or keep, report, enforce.

use execgate_policy::Decision;
use nix::errno::Errno;
use nix::unistd::Pid;
use serde_json::Value;

use super::Gate;
use super::describe::CallSubject;
use crate::decide::{
    Answer, DescribedAction, Judgement, Keeping, Responder, Sink, UNKEPT_RULE, contained,
};
use crate::nesting::Enforcement;
use crate::proc::file_call::{FileCall, SUBVOLUME_DELETED};
use crate::proc::process;
use crate::sys::ptrace;
use crate::sys::seccomp::CallResult;

/// A caller that waits for an answer while the rest of the tree goes on.
#[derive(Clone, Copy)]
pub struct HeldCall {
    pub thread: Pid,
    pub stop: CallStop,
    /// For an inner execgate's request, the address and size of its room for the reply.
    pub reply_buffer: Option<(u64, u64)>,
}

/// Where a caller waits.
#[derive(Clone, Copy)]
pub enum CallStop {
    /// In the filter, with this notification's id.
    Notified(u64),
    /// At a tracer's stop before the call.
    Entering,
    /// Before the first instruction of the program that it has loaded.
    Loaded,
    /// On its way back from an exec that failed, to take this signal unless 0.
    Returning(i32),
    /// The same, in a job-control stop.
    Suspended,
}

/// How far a call has come. Work that is done elsewhere hands back the next stage.
pub enum CallStage {
    Received(CallSubject),
    Decided(Box<Judgement>),
    /// Nobody has anything more to say on it.
    Settled(Box<Judgement>),
    /// It needs no decision.
    Answered(CallResult),
    /// It was an inner execgate's request.
    Replied(Result<Value, String>),
}

impl Gate {
    /// Takes `call` as far as it can go without waiting.
    pub(super) fn advance(&mut self, call: HeldCall, mut stage: CallStage, sink: &mut dyn Sink) {
        loop {
            stage = match stage {
                CallStage::Received(subject) => match self.describe(call, &subject, sink) {
                    None => return,
                    Some(Err(result)) => CallStage::Answered(result),
                    Some(Ok((action, decider))) => match decider.decide_quickly(action) {
                        Some(judgement) => CallStage::Decided(judgement.into()),
                        // The worker reads it afresh, so that a long queue holds no arguments.
                        None => {
                            let resume = self.hold(call, |next| next.unwrap_or(FAILED));
                            return self
                                .deciding
                                .run(move || resume.send(subject.decide(&decider)));
                        }
                    },
                },
                CallStage::Decided(judgement) => match judgement.decision {
                    Decision::Ask(_) => return self.ask(call, judgement, sink),
                    Decision::Deny(_) => CallStage::Settled(judgement),
                    Decision::Allow | Decision::Warn(_) => {
                        match self.keep(call, &judgement, sink) {
                            Keeping::Done => CallStage::Settled(judgement),
                            Keeping::Refuse(why) => kept(call, judgement, Err(why)),
                            Keeping::Slow(work) => {
                                let resume = self.hold(call, move |done| {
                                    let crashed =
                                        || Err("The old file could not be copied.".to_owned());
                                    kept(call, judgement, done.unwrap_or_else(crashed))
                                });
                                return self.keeping.run(move || resume.send(work()));
                            }
                        }
                    }
                },
                // What was read of a caller that has gone may be another process's.
                CallStage::Settled(judgement)
                    if judgement.origin.is_some() && !self.is_waiting(call) =>
                {
                    return;
                }
                CallStage::Settled(judgement) => {
                    let enforcement = self.tree.conclude(call.thread, &judgement, sink);
                    return self.enforce(call, &judgement, enforcement);
                }
                CallStage::Answered(result) => return self.answer(call, result),
                CallStage::Replied(reply) => CallStage::Answered(self.write_reply(call, &reply)),
            }
        }
    }

    fn ask(&mut self, call: HeldCall, mut judgement: Box<Judgement>, sink: &mut dyn Sink) {
        if self.tree.puts_off(call.thread, &judgement) {
            return self.enforce(call, &judgement, Enforcement::Allow);
        }
        let lineage = process::lineage(call.thread).unwrap_or_default();
        let incident = self.tree.incident(&judgement, &lineage);
        let question = incident.map(|incident| judgement.question(incident, lineage, call.thread));
        let can_detach_later = self.tree.is_bound_for_shim(call.thread, &judgement);
        let resume = self.hold(call, move |answer| {
            judgement.decision = match answer {
                Some(Answer::Approved) => Decision::Allow,
                Some(Answer::Refused(refusal)) => Decision::Deny(refusal),
                Some(Answer::Withdrawn) => return FAILED,
                None => return CallStage::Settled(judgement),
            };
            CallStage::Decided(judgement)
        });
        match question {
            Some(question) if can_detach_later && question.comes_again() => {
                resume.send(Answer::Approved)
            }
            Some(question) => {
                let author = self.tree.author(call.thread, sink);
                sink.ask(question, &author, resume);
            }
            None => {}
        }
    }

    fn keep(&mut self, call: HeldCall, judgement: &Judgement, sink: &mut dyn Sink) -> Keeping {
        let change = match &judgement.action {
            DescribedAction::File(change) if change.deletes_subvolume() => &SUBVOLUME_DELETED,
            DescribedAction::File(change) => change,
            DescribedAction::Exec(_)
            | DescribedAction::Signal { .. }
            | DescribedAction::Command(_)
            | DescribedAction::Unreadable(_) => return Keeping::Done,
        };
        // The call of a thread that has been killed meanwhile never takes place.
        if change.is_out_of_reach() && !self.is_waiting(call) {
            return Keeping::Done;
        }
        let author = self
            .file_callers
            .author(call.thread, || self.tree.author(call.thread, sink));
        let keeping = contained(|| Ok(sink.keep(change, &author)));
        keeping.unwrap_or_else(|_| sink.keep(&FileCall::Unseen("an internal error"), &author))
    }

    /// Sets `call` aside until the responder is used or dropped. `next` says what follows then.
    pub(super) fn hold<T>(
        &mut self,
        call: HeldCall,
        next: impl FnOnce(Option<T>) -> CallStage + Send + 'static,
    ) -> Responder<T> {
        self.last_ticket += 1;
        let (ticket, resumed) = (self.last_ticket, self.resumed.sender());
        self.held.insert(ticket, call);
        Responder::new(move |answer| resumed.send((ticket, next(answer))))
    }

    pub fn on_resumed(&mut self, sink: &mut dyn Sink) {
        for (ticket, stage) in self.resumed.take_all() {
            if let Some(call) = self.held.remove(&ticket) {
                self.advance(call, stage, sink);
            }
        }
    }

    pub(super) fn is_waiting(&self, call: HeldCall) -> bool {
        match (call.stop, self.listener()) {
            (CallStop::Notified(id), Some(listener)) => listener.is_waiting(id),
            // A stopped tracee stops answering only when it has been killed.
            _ => ptrace::position(call.thread).is_ok(),
        }
    }
}

/// What becomes of a call whose worker has died, or whose question is withdrawn.
const FAILED: CallStage = CallStage::Answered(CallResult::Fail(Errno::EACCES));

fn kept(call: HeldCall, mut judgement: Box<Judgement>, result: Result<(), String>) -> CallStage {
    if let Err(why) = result {
        judgement.refuse(call.thread, UNKEPT_RULE, &why);
    }
    CallStage::Settled(judgement)
}
