//! Before a file tool runs: no mask is written back, and no secret is read where it cannot be masked.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use execgate_gate::proc::files::open_regular;
use execgate_policy::{FileAccess, printable, quote};

use super::file_tools::FileCall;
use super::request::HookRequest;
use crate::config::setup::Setup;
use crate::config::this_program;
use crate::recording::secrets::SecretsRecorder;
use crate::secrets::Secrets;
use crate::store::history::SecretsNote;

/// No harness shows its model this much of a file.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The denial for the agent, if the call would do harm.
pub fn harm(request: &HookRequest, call: &FileCall, setup: &Setup) -> Option<String> {
    let secrets = Secrets::current();
    let cwd = request.cwd.as_ref().unwrap_or(&setup.workspace);
    secrets.notice(&request.command, cwd);
    let mut events = request.harness.after.iter();
    let why = match call.access {
        FileAccess::Edit => written_mask(call, &secrets),
        FileAccess::Read if events.any(|event| event.can_replace(&call.tool)) => None,
        FileAccess::Read => unmaskable_read(call, &secrets, setup),
    };
    Some(printable(&format!(
        "execgate: blocked `{}`: {} This does not count as a retry.",
        request.command, why?
    )))
}

fn written_mask(call: &FileCall, secrets: &Secrets) -> Option<String> {
    let mut before = None;
    let mut lines = call.written.iter().flat_map(|text| text.lines());
    let name = lines.find_map(|line| {
        let name = secrets.mask_in(line)?;
        let (text, held) = before.get_or_insert_with(|| {
            let files = call.paths.first();
            files
                .map(|path| look_into(path, secrets))
                .unwrap_or_default()
        });
        // A file that really has these words, such as a manual, may keep them.
        (held.contains(&name) || !text.contains(line)).then_some(name)
    })?;
    Some(format!(
        "it would write [hidden:{name}] into a file. That is only a mask: the real value is still \
         in its place, and would be lost or missing. Edit only the lines that you mean to change, \
         and leave out those with masks. To copy a secret, use a command such as `cp`. In code, \
         read the variable {name}."
    ))
}

fn unmaskable_read(call: &FileCall, secrets: &Secrets, setup: &Setup) -> Option<String> {
    let (path, hidden) = call.paths.iter().find_map(|path| {
        let (_, held) = look_into(path, secrets);
        (!held.is_empty()).then_some((path, held))
    })?;
    let why = format!(
        "the file holds the secret {}, which this tool would show you. To read it with its secrets \
         masked, run `{} exec -c {}`.",
        hidden.first()?,
        this_program::command(),
        quote(&format!("cat {}", quote(&path.to_string_lossy())))
    );
    SecretsRecorder::new(setup).record(SecretsNote {
        hidden,
        ..SecretsNote::default()
    });
    Some(why)
}

/// A file's text, and the secrets that it holds. What cannot be read counts as empty.
fn look_into(path: &Path, secrets: &Secrets) -> (String, BTreeSet<String>) {
    let mut content = Vec::new();
    match open_regular(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut content)) {
        Ok(_) => {
            let text = String::from_utf8_lossy(&content).into_owned();
            (text, secrets.mask(&content).1)
        }
        Err(_) => Default::default(),
    }
}
