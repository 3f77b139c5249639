//! Reads from a waiting caller what it is about to do.

use nix::unistd::Pid;

use super::pipeline::CallStage;
use crate::decide::{Decider, DescribedAction};
use crate::proc::image::{ExecCall, LoadedImage};
use crate::proc::memory::Memory;
use crate::proc::privileges::{FileIds, with_file_ids};
use crate::routes::{FileSyscall, SignalSyscall};
use crate::sys::Syscall;
use crate::sys::seccomp::CallResult;

/// What a waiting caller is to be read for.
pub enum CallSubject {
    /// A program that has been loaded, with its stack pointer. It is fresh while it is still at its
    /// exec stop; `unreadable.rs` takes some further.
    Image {
        stack: u64,
        is_fresh: bool,
    },
    /// An exec that will reach no exec stop of ours, because its caller has a debugger.
    Exec(ExecCall),
    /// An exec that the kernel has rejected with ENOEXEC. Shells then run the file as a script,
    /// some without another exec.
    FailedExec(ExecCall),
    Signal(SignalSyscall, Syscall),
    Command(String),
    File(FileSyscall, Syscall),
}

impl CallSubject {
    /// Describes the call and decides on it, as a worker does.
    pub fn decide(&self, decider: &Decider) -> CallStage {
        match self.read(decider.pid, decider.ids) {
            Ok(action) => CallStage::Decided(decider.decide(action).into()),
            Err(result) => CallStage::Answered(result),
        }
    }

    /// The error is the result for a call that turns out to need no decision.
    pub fn read(&self, thread: Pid, ids: Option<FileIds>) -> Result<DescribedAction, CallResult> {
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
            Self::Command(text) => Ok(DescribedAction::Command(text.clone())),
            // `FileCallers` and `signals` read these.
            Self::File(..) | Self::Signal(..) => Err(CallResult::Fail(nix::errno::Errno::ENOSYS)),
        })
    }
}
