//! Makes a decision hold, wherever its caller waits.

use nix::errno::Errno;

use super::callers::{CallStop, Callers, HeldCall};
use super::{inject, requests};
use crate::decide::shells::Otherwise;
use crate::decide::{DescribedAction, Judgement};
use crate::nesting::Enforcement;
use crate::proc::privileges::with_file_ids;
use crate::proc::stderr::ForeignStderr;
use crate::sys::seccomp::CallResult;
use crate::sys::trace::Harmless;

pub fn enforce(
    callers: &mut Callers,
    call: HeldCall,
    judgement: &Judgement,
    enforcement: Enforcement,
) {
    let errno = match judgement.action {
        DescribedAction::Signal { .. } => Errno::EPERM,
        DescribedAction::Exec(_) | DescribedAction::Unreadable(_) | DescribedAction::File(_) => {
            Errno::EACCES
        }
        // The inner execgate has been sent the refusal as an event, and prints it itself.
        DescribedAction::Command(_) => {
            let passes = matches!(enforcement, Enforcement::Allow);
            let result = requests::write_reply(callers, call, &Ok(passes.into()));
            return callers.answer(call, result);
        }
    };
    // An exec that has succeeded can no longer fail, so a refused program is made to say why and exit.
    if matches!(call.stop, CallStop::Loaded) {
        match enforcement {
            Enforcement::Allow => {}
            Enforcement::Refuse(line) => inject::refuse(call.thread, &line),
            Enforcement::Substitute(other) => {
                match (inject::substitute(call.thread, &other), other.otherwise) {
                    (Err(_), Otherwise::Refuse(line)) => inject::refuse(call.thread, line),
                    (done, _) => done.or_log("sending a program through the shim"),
                }
            }
            Enforcement::Halt => return,
        }
        return callers.start_loaded(call.thread, judgement.needs_following);
    }
    match enforcement {
        Enforcement::Allow => callers.answer(call, CallResult::Proceed),
        Enforcement::Substitute(other) => match other.otherwise {
            Otherwise::Run(_) => callers.answer(call, CallResult::Proceed),
            Otherwise::RunWarned(_, line) => {
                let tell = || ForeignStderr::of(call.thread)?.tell(line);
                with_file_ids(judgement.ids, tell).or_log("warning of an unprepared harness");
                callers.answer(call, CallResult::Proceed);
            }
            Otherwise::Refuse(line) => callers.refuse(call, errno, line, judgement.ids),
        },
        Enforcement::Refuse(line) => callers.refuse(call, errno, &line, judgement.ids),
        Enforcement::Halt => {}
    }
}
