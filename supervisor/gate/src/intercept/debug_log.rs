//! What `EXECGATE_LOG=debug` shows of a decision.
//!
//! Users paste this log into bug reports. So it names programs and files, but never arguments, shell
//! text or the environment, which can hold secrets.

use execgate_policy::Decision;
use nix::unistd::Pid;
use tracing::debug;

use crate::decide::{DescribedAction, Judgement};
use crate::proc::file_call::FileCall;

pub fn decided(pid: Pid, judgement: &Judgement) {
    let decision = match judgement.decision {
        Decision::Allow => "allow",
        Decision::Warn(_) => "warn",
        Decision::Ask(_) => "ask",
        Decision::Deny(_) => "deny",
    };
    let rule = judgement
        .decision
        .rule()
        .map(|matched| tracing::field::debug(&matched.rule));
    match &judgement.action {
        DescribedAction::Exec(image) => {
            let program = judgement
                .program
                .as_ref()
                .map_or(&image.file.path, |program| &program.path);
            debug!(%pid, ?program, verified = image.verified, decision, rule, "exec");
        }
        DescribedAction::Signal { target, signal, .. } => {
            debug!(%pid, target, signal, decision, rule, "signal")
        }
        DescribedAction::Command(_) => debug!(%pid, decision, rule, "shell text"),
        DescribedAction::File(FileCall::Unseen(why)) => {
            debug!(%pid, why, decision, rule, "unseen file change")
        }
        DescribedAction::File(change) => {
            let paths = || Vec::from_iter(change.places().map(|(place, _)| &place.path));
            debug!(%pid, paths = ?paths(), decision, rule, "file change");
        }
        DescribedAction::Unreadable(error) => {
            debug!(%pid, ?error, decision, rule, "unreadable exec")
        }
    }
}
