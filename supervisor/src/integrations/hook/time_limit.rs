//! Harnesses run the command when a hook is slow or crashes, so the hook has to notice first.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use execgate_gate::sys::trace::Harmless;

const STACK_BYTES: usize = 16 << 20;

/// The work's handle on its limit.
#[derive(Clone, Default)]
pub struct HookTimeLimit(Arc<OnceLock<Duration>>);

impl HookTimeLimit {
    /// Adds to the limit, once.
    pub fn extend(&self, by: Duration) {
        self.0.get_or_init(|| by);
    }
}

/// Turns a panic or a hang of `work` into an error.
pub fn guarded<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce(HookTimeLimit) -> Result<T> + Send + 'static,
) -> Result<T> {
    let ((sender, receiver), extension) = (mpsc::channel(), HookTimeLimit::default());
    let handle = extension.clone();
    // A thread that cannot start drops the sender, as one that panics does.
    thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || {
            sender
                .send(work(handle))
                .or_log("handing over a late result")
        })
        .or_log("starting the check's thread");
    let extended = |_| receiver.recv_timeout(extension.0.get().copied().unwrap_or_default());
    let result = receiver.recv_timeout(limit).or_else(extended);
    result.unwrap_or_else(|fault| match fault {
        RecvTimeoutError::Timeout => Err(anyhow!("the check took more than {limit:?}")),
        RecvTimeoutError::Disconnected => Err(anyhow!("the check crashed")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_error() {
        let result = guarded::<()>(Duration::MAX, |_| panic!("on purpose"));
        assert_eq!(result.unwrap_err().to_string(), "the check crashed");
    }

    #[test]
    fn a_hang_is_an_error() {
        let (_never_sends, receiver) = mpsc::channel::<()>();
        let result = guarded(Duration::from_millis(1), move |_| Ok(receiver.recv()?));
        assert!(result.unwrap_err().to_string().ends_with("more than 1ms"));
    }
}
