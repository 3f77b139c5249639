//! The exit statuses that are execgate's own.

/// The command went on as a background job.
pub const BACKGROUND: u8 = 75;
/// The task was ended for retrying a blocked command.
pub const TERMINATED: u8 = 123;
/// The time limit was reached.
pub const TIMEOUT: u8 = 124;
/// execgate could not check or enforce.
pub const FAILED: u8 = 125;
/// The policy refused it.
pub const BLOCKED: u8 = 126;
/// The program does not exist, as a shell would report it.
pub const NOT_FOUND: u8 = 127;

/// The status of a process that a signal ended.
pub fn signalled(signal: i32) -> u8 {
    u8::try_from(128 + signal).unwrap_or(u8::MAX)
}

/// The status that a shell reports for what `wait` has given.
pub fn of_wait_status(status: i32) -> u8 {
    match libc::WIFSIGNALED(status) {
        true => signalled(libc::WTERMSIG(status)),
        false => libc::WEXITSTATUS(status).to_le_bytes()[0],
    }
}
