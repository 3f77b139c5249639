//! A hook sees that the model has asked for a background call or its own time-out. The shim, which
//! then runs the command, does not. So the hook leaves it a note, named after the command's text.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use execgate_gate::proc::files::open_regular;
use execgate_gate::sys::trace::Harmless;

use crate::config::clients::CallerWait;
use crate::output::files;
use crate::recording::command_text;

/// Among the jobs, since an execgate inside a tree may write there. It is there only while it
/// holds a note, so that other calls need not work out a name.
const FOLDER: &str = "jobs/.calls";
/// Nothing takes the note of a call that its user declines, or that no shim runs.
const LIFETIME: Duration = Duration::from_secs(3600);

fn note(folder: &Path, command: &str) -> PathBuf {
    let unwrapped = command_text::for_people(command);
    folder.join(files::name_hash(unwrapped.trim().as_bytes(), 16))
}

/// With no `wait` the call is an ordinary one, for which no earlier note must hold.
pub fn leave(state_dir: &Path, command: &str, wait: Option<CallerWait>) {
    take(state_dir, command);
    if let Some(wait) = wait {
        let folder = state_dir.join(FOLDER);
        files::create_private_folder(&folder)
            .and_then(|()| files::replace_json(&note(&folder, command), &wait.to_string()))
            .or_log("leaving a note for the shim");
    }
}

/// `command` may be in its harness's wrapper.
pub fn take(state_dir: &Path, command: &str) -> Option<CallerWait> {
    let folder = state_dir.join(FOLDER);
    let notes = fs::read_dir(&folder).ok()?.flatten();
    let own = note(&folder, command);
    let text = open_regular(&own).and_then(io::read_to_string).ok();
    for note in notes {
        let written = note.metadata().and_then(|file| file.modified());
        let is_old = written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFETIME));
        if is_old || note.path() == own {
            fs::remove_file(note.path()).or_log("removing a note for the shim");
        }
    }
    fs::remove_dir(&folder).or_log("removing the folder of notes, if it is empty");
    serde_json::from_str::<String>(&text?).ok()?.parse().ok()
}
