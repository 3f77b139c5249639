//! The whole way of a routed call: describe, decide, ask or keep, report, enforce.

use std::io;
use std::sync::Arc;

use execgate_policy::Decision;
use nix::errno::Errno;
use serde_json::Value;

use super::Gate;
use super::callers::HeldCall;
use super::claim::Claim;
use super::describe::CallSubject;
use super::enforce::enforce;
use super::file_callers::FileCaller;
use super::tracees::{Attachment, TraceeState};
use super::turns::Course;
use super::{debug_log, requests};
use crate::decide::{
    Answer, Decider, DescribedAction, Judgement, Keeping, Sink, UNKEPT_RULE, contained,
};
use crate::nesting::Enforcement;
use crate::proc::file_call::{FileCall, SUBVOLUME_DELETED};
use crate::proc::process;
use crate::routes::{FileSyscall, SignalSyscall};
use crate::signals::{self, SignalCourse};
use crate::sys::seccomp::CallResult;
use crate::sys::{Syscall, ptrace};

/// How far a call has come. Work that is done elsewhere hands back the next stage.
pub enum CallStage {
    Received(CallSubject),
    /// The gate's own thread is to read it.
    Unshared(CallSubject),
    /// A helper has read this file call, and has a judgement if it changes a file.
    Helped(CallSubject, Box<FileCaller>, Option<Box<Judgement>>),
    Decided(Box<Judgement>),
    /// Its decision is final, and what it destroys has been kept.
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
                CallStage::Received(subject) => match self.offer(call, subject, sink) {
                    None => return,
                    Some(subject) => CallStage::Unshared(subject),
                },
                // Other calls have gone on meanwhile, and may have changed what the helper found.
                CallStage::Helped(subject, mut caller, judgement) => {
                    let written = caller.take_written();
                    let is_fresh = self.file_callers.take_back(caller);
                    let judgement = judgement
                        .filter(|it| is_fresh && self.has_turn(call, &subject, it, written));
                    judgement.map_or(CallStage::Unshared(subject), CallStage::Decided)
                }
                CallStage::Unshared(subject) => match self.describe(call, &subject, sink) {
                    None => return,
                    Some(Err(result)) => CallStage::Answered(result),
                    Some(Ok((action, decider))) => match decider.decide_quickly(action) {
                        Some(judgement) if self.held.signal_answers.is_repeat(&judgement) => {
                            CallStage::Answered(CallResult::Fail(Errno::EPERM))
                        }
                        Some(judgement) => CallStage::Decided(judgement.into()),
                        // The worker reads it afresh, so that a long queue holds no arguments.
                        None => {
                            let resume = self.held.hold(call, |next| next.unwrap_or(FAILED));
                            return self
                                .deciding
                                .run(move || resume.send(subject.decide(&decider)));
                        }
                    },
                },
                CallStage::Decided(mut judgement) => match judgement.decision {
                    Decision::Ask(_) if self.turns.is_approved(call.thread) => {
                        judgement.decision = Decision::Allow;
                        CallStage::Decided(judgement)
                    }
                    Decision::Ask(_) => return self.ask(call, judgement, sink),
                    Decision::Deny(_) => CallStage::Settled(judgement),
                    Decision::Allow | Decision::Warn(_) => {
                        match self.keep(call, &judgement, sink) {
                            Keeping::Done => CallStage::Settled(judgement),
                            Keeping::Refuse(why) => kept(call, judgement, Err(why)),
                            Keeping::Slow(work) => {
                                let resume = self.held.hold(call, move |done| {
                                    let crashed =
                                        || Err("The old file could not be copied.".to_owned());
                                    kept(call, judgement, done.unwrap_or_else(crashed))
                                });
                                return self.keeping.run(move || resume.send(work()));
                            }
                        }
                    }
                },
                // If the caller has gone, another process may have its id, and we may have read that one.
                CallStage::Settled(judgement)
                    if judgement.origin.is_some() && !self.callers.is_waiting(call) =>
                {
                    return;
                }
                CallStage::Settled(judgement) => {
                    debug_log::decided(call.thread, &judgement);
                    let enforcement = self.tree.conclude(call.thread, &judgement, sink);
                    self.turns.on_answer(call.thread);
                    return enforce(&mut self.callers, call, &judgement, enforcement);
                }
                CallStage::Answered(result) => {
                    tracing::debug!(pid = %call.thread, ?result, "answered without a decision");
                    return self.callers.answer(call, result);
                }
                CallStage::Replied(reply) => {
                    CallStage::Answered(requests::write_reply(&self.callers, call, &reply))
                }
            }
        }
    }

    /// The action and who decides on it, or else the result of a call that is no action. None
    /// means that the call will come again, and is to be described then.
    fn describe(
        &mut self,
        call: HeldCall,
        subject: &CallSubject,
        sink: &dyn Sink,
    ) -> Option<Result<(DescribedAction, Arc<Decider>), CallResult>> {
        let (thread, privileges) = (call.thread, self.callers.privileges);
        if let &CallSubject::Signal(how, syscall) = subject {
            return self.describe_signal(call, how, syscall, sink);
        }
        if let &CallSubject::File(syscall, arguments) = subject {
            return self.describe_file(call, syscall, arguments, sink);
        }
        let ids = privileges.foreign_ids(thread);
        let action = subject.read(thread, ids);
        if let &CallSubject::Image {
            stack,
            is_fresh: true,
        } = subject
            && let Ok(DescribedAction::Unreadable(error)) = &action
            && error.kind() == io::ErrorKind::PermissionDenied
            && ptrace::position(thread).is_ok()
        {
            self.callers.tracees.stopped(thread).state = TraceeState::Unreadable { stack };
            self.callers.tracees.release(thread, 0);
            return None;
        }
        Some(action.map(|action| (action, self.tree.decider(thread, ids, sink).into())))
    }

    fn describe_file(
        &mut self,
        call: HeldCall,
        syscall: FileSyscall,
        arguments: Syscall,
        sink: &dyn Sink,
    ) -> Option<Result<(DescribedAction, Arc<Decider>), CallResult>> {
        let (thread, privileges) = (call.thread, self.callers.privileges);
        loop {
            let decider = || {
                self.tree
                    .decider(thread, privileges.foreign_ids(thread), sink)
            };
            let (change, written, decider) = self
                .file_callers
                .describe(thread, syscall, &arguments, decider);
            // A ring can open files unseen. Programs do without one where the kernel has none.
            if syscall == FileSyscall::SetUpRing && change.is_some() && decider.hides_files() {
                return Some(Err(CallResult::Fail(Errno::ENOSYS)));
            }
            let claim = Claim::new(change.as_ref(), written);
            let action = change
                .map(|change| (DescribedAction::File(change), decider))
                .ok_or(CallResult::Proceed);
            match self
                .turns
                .take(thread, (syscall, arguments), claim, &|other| {
                    self.held.has(other)
                }) {
                Course::Go => return Some(action),
                Course::ReadAgain => {}
                Course::Wait => {
                    self.turns
                        .waiting
                        .push((call, CallSubject::File(syscall, arguments)));
                    return None;
                }
            }
        }
    }

    fn describe_signal(
        &mut self,
        call: HeldCall,
        how: SignalSyscall,
        syscall: Syscall,
        sink: &dyn Sink,
    ) -> Option<Result<(DescribedAction, Arc<Decider>), CallResult>> {
        let caller = (
            call.thread,
            self.callers.privileges.foreign_ids(call.thread),
        );
        let answers = &self.held.signal_answers;
        match signals::describe(caller, (how, &syscall), &mut self.tree, answers, sink) {
            SignalCourse::Handled(process) => {
                let tracees = &mut self.callers.tracees;
                if tracees.attachment(process).is_none() && !tracees.is_execing(process) {
                    tracees.follow(process, Attachment::Signals);
                }
                Some(Err(CallResult::Proceed))
            }
            SignalCourse::Answer(result) => Some(Err(result)),
            SignalCourse::Early => {
                self.turns
                    .waiting
                    .push((call, CallSubject::Signal(how, syscall)));
                None
            }
            SignalCourse::Decide(described) => Some(Ok((described.0, described.1.into()))),
            SignalCourse::Wait(command) => {
                let again = move |_| CallStage::Received(CallSubject::Signal(how, syscall));
                let resume = self.held.hold(call, again);
                self.held.signal_answers.wait(&command, resume);
                None
            }
        }
    }

    fn ask(&mut self, call: HeldCall, mut judgement: Box<Judgement>, sink: &mut dyn Sink) {
        if self.tree.puts_off(call.thread, &judgement) {
            return enforce(&mut self.callers, call, &judgement, Enforcement::Allow);
        }
        debug_log::decided(call.thread, &judgement);
        let lineage = process::lineage(call.thread).unwrap_or_default();
        let incident = self.tree.incident(&judgement, &lineage);
        let question = incident.map(|incident| judgement.question(incident, lineage, call.thread));
        let can_detach_later = self.tree.is_bound_for_shim(call.thread, &judgement);
        let remember = (judgement.action.harm()).map(|harm| self.held.signal_answers.open(harm));
        let file_call = self.turns.on_question(call.thread);
        let resume = self.held.hold(call, move |answer| {
            if let Some(remember) = remember {
                remember(answer.as_ref());
            }
            if let (Some(Answer::Approved), Some(again)) = (&answer, file_call) {
                return CallStage::Unshared(again);
            }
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
                let author = self.tree.author(call.thread, None, sink);
                sink.ask(question, &author, resume);
            }
            None => {}
        }
    }

    fn keep(&mut self, call: HeldCall, judgement: &Judgement, sink: &mut dyn Sink) -> Keeping {
        let change = match &judgement.action {
            DescribedAction::File(FileCall::Read(_) | FileCall::Open(_)) => return Keeping::Done,
            DescribedAction::File(change) if change.deletes_subvolume() => &SUBVOLUME_DELETED,
            DescribedAction::File(change) => change,
            DescribedAction::Exec(_)
            | DescribedAction::Signal { .. }
            | DescribedAction::Command(_)
            | DescribedAction::Unreadable(_) => return Keeping::Done,
        };
        // The call of a thread that has been killed meanwhile never takes place.
        if change.is_out_of_reach() && !self.callers.is_waiting(call) {
            return Keeping::Done;
        }
        let author = self.file_callers.author(call.thread, |lineage| {
            self.tree.author(call.thread, lineage, sink)
        });
        let keeping = contained(|| Ok(sink.keep(change, &author)));
        keeping.unwrap_or_else(|_| sink.keep(&FileCall::Unseen("an internal error"), &author))
    }

    pub fn on_resumed(&mut self, sink: &mut dyn Sink) {
        for (call, stage) in self.held.take_resumed() {
            self.advance(call, stage, sink);
        }
    }
}

/// What becomes of a call whose worker has died, or whose question is withdrawn.
pub(super) const FAILED: CallStage = CallStage::Answered(CallResult::Fail(Errno::EACCES));

fn kept(call: HeldCall, mut judgement: Box<Judgement>, result: Result<(), String>) -> CallStage {
    if let Err(why) = result {
        judgement.refuse(call.thread, UNKEPT_RULE, &why);
    }
    CallStage::Settled(judgement)
}
