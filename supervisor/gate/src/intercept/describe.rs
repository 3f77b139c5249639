//! Reads from a waiting caller what it is about to do.

use std::io;

use nix::unistd::Pid;

use super::Gate;
use super::pipeline::{CallStage, HeldCall};
use super::tracees::TraceeState;
use crate::decide::{Decider, DescribedAction, Sink, shells};
use crate::proc::image::{ExecCall, LoadedImage};
use crate::proc::memory::Memory;
use crate::proc::privileges::{FileIds, with_file_ids};
use crate::routes::FileSyscall;
use crate::sys::seccomp::CallResult;
use crate::sys::{Syscall, ptrace};

/// What there is to read.
pub enum CallSubject {
    /// A program that has been loaded, with its stack pointer. `is_fresh`: it is at the exec stop.
    Image {
        stack: u64,
        is_fresh: bool,
    },
    /// An exec that will reach no exec stop of ours, because its caller has a debugger.
    Exec(ExecCall),
    /// An exec that the kernel has rejected with ENOEXEC. Shells then run the file as a script,
    /// some without another exec.
    FailedExec(ExecCall),
    Signal {
        target: i32,
        signal: i32,
    },
    Command(String),
    File(FileSyscall, Syscall),
}

impl Gate {
    /// The action and who decides on it, or else the result of a call that is no action. None
    /// means that there is nothing to do for now.
    pub(super) fn describe(
        &mut self,
        call: HeldCall,
        subject: &CallSubject,
        sink: &dyn Sink,
    ) -> Option<Result<(DescribedAction, Decider), CallResult>> {
        let (thread, privileges) = (call.thread, self.privileges);
        let mut decider = |ids| self.tree.decider(thread, ids, sink);
        if let CallSubject::File(syscall, arguments) = subject {
            let described = self.file_callers.describe(thread, *syscall, arguments, || {
                decider(privileges.foreign_ids(thread))
            });
            let action =
                described.map(|(change, decider)| (DescribedAction::File(change), decider));
            return Some(action.ok_or(CallResult::Proceed));
        }
        let ids = privileges.foreign_ids(thread);
        match (subject.read(thread, ids), subject) {
            (
                Ok(DescribedAction::Unreadable(error)),
                &CallSubject::Image {
                    stack,
                    is_fresh: true,
                },
            ) if error.kind() == io::ErrorKind::PermissionDenied
                && ptrace::position(thread).is_ok() =>
            {
                self.tracees.stopped(thread).state = TraceeState::Unreadable { stack };
                self.tracees.release(thread, 0);
                None
            }
            (action, _) => Some(action.map(|action| (action, decider(ids)))),
        }
    }
}

impl CallSubject {
    /// Describing and deciding in one, for a worker.
    pub fn decide(&self, decider: &Decider) -> CallStage {
        match self.read(decider.pid, decider.ids) {
            Ok(action) => CallStage::Decided(decider.decide(action).into()),
            Err(result) => CallStage::Answered(result),
        }
    }

    fn read(&self, thread: Pid, ids: Option<FileIds>) -> Result<DescribedAction, CallResult> {
        let predict = |exec, is_rejected| match Memory::open(thread) {
            Ok(mut memory) => LoadedImage::predicted(thread, &mut memory, exec).map(|image| {
                DescribedAction::Exec(LoadedImage {
                    is_rejected,
                    ..image
                })
            }),
            Err(error) => Ok(DescribedAction::Unreadable(error)),
        };
        with_file_ids(ids, || match self {
            Self::Image { stack, .. } => Ok(LoadedImage::confirmed(thread, *stack)
                .map_or_else(DescribedAction::Unreadable, DescribedAction::Exec)),
            Self::Exec(exec) => predict(exec, false).map_err(CallResult::Fail),
            Self::FailedExec(exec) => predict(exec, true).map_err(|_| CallResult::Proceed),
            // Where the program `kill` is refused, so is a shell's builtin.
            &Self::Signal { target, signal } => shells::is_builtin_kill(thread, target, signal)
                .then_some(DescribedAction::Signal { target, signal })
                .ok_or(CallResult::Proceed),
            Self::Command(text) => Ok(DescribedAction::Command(text.clone())),
            // These are read through `FileCallers`, and are never too much for the gate's thread.
            Self::File(..) => Err(CallResult::Fail(nix::errno::Errno::ENOSYS)),
        })
    }
}
