//! The agent's command in the model test: `model-agent LABEL SOCKET`.
//!
//! It makes the calls on each line that the test sends, and answers with its parent's process id.
//! It ends when the test hangs up. The label only shows in the step's command.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::path::Path;

use execgate_model::call::Call;

fn main() -> io::Result<()> {
    let socket = std::env::args_os()
        .nth(2)
        .ok_or(io::ErrorKind::InvalidInput)?;
    let test = UnixStream::connect(socket)?;
    for line in BufReader::new(&test).lines() {
        for call in serde_json::from_str::<Vec<Call>>(&line?)? {
            // Some calls are meant to fail. The test compares the whole tree afterwards.
            let _ = call.perform(Path::new(""));
        }
        (&test).write_all(&parent_id().to_ne_bytes())?;
    }
    Ok(())
}
