//! Carries an inner execgate's request out of its memory, and the reply into it.

use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use serde_json::Value;

use super::callers::{Callers, HeldCall};
use crate::nesting::MAX_MESSAGE;
use crate::proc::memory::Memory;
use crate::proc::privileges::with_file_ids;
use crate::sys::seccomp::CallResult;

pub const UNREADABLE: CallResult = CallResult::Fail(Errno::EPROTO);

fn memory(callers: &Callers, call: HeldCall) -> Option<Memory> {
    let memory = with_file_ids(callers.privileges.foreign_ids(call.thread), || {
        Memory::open(call.thread)
    });
    // After a long wait, the id could be another process's.
    memory.ok().filter(|_| callers.is_waiting(call))
}

pub fn read(callers: &Callers, call: HeldCall, address: u64, length: u64) -> Option<Vec<u8>> {
    let mut text = vec![0; usize::try_from(length).ok().filter(|&n| n <= MAX_MESSAGE)?];
    memory(callers, call)?
        .file
        .read_exact_at(&mut text, address)
        .ok()?;
    Some(text)
}

/// The result of the request's call is the length of the reply.
pub fn write_reply(callers: &Callers, call: HeldCall, reply: &Result<Value, String>) -> CallResult {
    let write = |(address, capacity)| {
        let text = serde_json::to_vec(reply)
            .ok()
            .filter(|text| text.len() as u64 <= capacity)?;
        memory(callers, call)?
            .file
            .write_all_at(&text, address)
            .ok()?;
        i64::try_from(text.len()).ok()
    };
    call.reply_buffer
        .and_then(write)
        .map_or(UNREADABLE, CallResult::Return)
}
