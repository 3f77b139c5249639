//! Leaves a trace of errors that need no handling. `EXECGATE_LOG=debug` shows it.
//!
//! Logging takes locks and allocates, so nothing may log between a fork and its exec.

use std::fmt::Debug;

/// For a result whose failure changes nothing, as when the process to be killed is already gone.
pub trait Harmless {
    /// Logs a failure. `doing` says what was tried, such as "killing a refused process".
    fn or_log(self, doing: &str);
}

impl<T, E: Debug> Harmless for Result<T, E> {
    fn or_log(self, doing: &str) {
        if let Err(error) = self {
            tracing::debug!(?error, "failed {doing}");
        }
    }
}
