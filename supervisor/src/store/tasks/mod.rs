//! The retry limit: counts of refusals that outlive a process and are shared by a task's callers.

mod record;
mod store;

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::Result;
use execgate_gate::sys::trace::Harmless;

pub use record::TaskRecord;
pub use store::TaskStore;

use crate::output::files::{Patience, create_private_folder};
use crate::output::text::clip;
use execgate_policy::printable;
use execgate_policy::quote;

/// How the task starts that a `run` makes up when it is given none.
pub const RUN_PREFIX: &str = "run-";
/// How the task starts that the MCP server makes up for a client when it is given none.
pub const MCP_PREFIX: &str = "mcp-";

/// A new id such as `run-k3x9q2mb`. It is short, since people type it, and has no letter that looks
/// like a digit.
pub fn fresh_run_task() -> Result<String> {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let random = getrandom::u64()?.to_le_bytes();
    let digits = random.map(|byte| char::from(DIGITS[usize::from(byte) % DIGITS.len()]));
    Ok(RUN_PREFIX.chars().chain(digits).collect())
}

/// One process's handle on a task: the stored record, joined with what the process remembers.
pub struct Task {
    id: String,
    store: TaskStore,
    remembered: TaskRecord,
    patience: Patience,
}

/// Where a refusal leaves a task.
pub struct Tally {
    /// Retries of this rule and program that remain; the last one ends the task.
    pub tries_left: u32,
    /// Whether the task is ended, by this refusal or an earlier one.
    pub ended: bool,
    /// Whether this refusal ended it.
    pub ended_now: bool,
    /// Whether other callers will see the count.
    pub saved: Result<()>,
}

impl Task {
    /// The task `id`. Reads nothing yet.
    pub fn new(state_dir: &Path, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            store: TaskStore::new(state_dir),
            remembered: TaskRecord::new(id),
            patience: Patience::default(),
        }
    }

    /// Whether this process has seen counts that may still lapse.
    pub fn is_counting(&self) -> bool {
        self.remembered.is_counting()
    }

    /// The message for the task's callers, if it has been ended.
    pub fn ended(&self) -> Result<Option<String>> {
        let record = joined(&self.remembered, self.store.load(&self.id)?);
        Ok(record.ended.map(|count| {
            let id = quote(clip(&self.id, 200));
            printable(&format!(
                "task {id} is ended: it retried {} after rule {} blocked it. \
                 Stop and tell the operator, who can run `execgate tasks reset {id}`.",
                count.program, count.rule
            ))
        }))
    }

    /// Notes the start of a command, which brings the counts nearer to lapsing.
    pub fn start(&mut self, command: &str) {
        // Most tasks are never refused anything, and need no lock and no record.
        self.remembered = joined(&self.remembered, self.store.load(&self.id).ok().flatten());
        if self.is_counting() {
            // Losing this update only delays the lapse.
            self.update(|record| record.start(command))
                .or_log("noting a command's start");
        }
    }

    /// Counts a refusal.
    pub fn refuse(&mut self, rule: &str, program: &str, command: &str, max_retries: u32) -> Tally {
        let (mut retries, mut ended_before) = (0, false);
        let saved = self.update(|record| {
            ended_before = record.ended.is_some();
            retries = record.refuse(rule, program, command, max_retries);
        });
        let ended = self.remembered.ended.is_some();
        Tally {
            tries_left: max_retries.saturating_sub(retries),
            ended,
            ended_now: ended && !ended_before,
            saved,
        }
    }

    /// Applies `change` in memory, and on disk as far as that is possible.
    fn update(&mut self, change: impl FnOnce(&mut TaskRecord)) -> Result<()> {
        self.store.exclusively(&mut self.patience, || {
            let stored = self.store.load(&self.id);
            let readable = stored.as_ref().ok().cloned().flatten();
            self.remembered = joined(&self.remembered, readable);
            change(&mut self.remembered);
            // A damaged record is left for the operator: it may have been an ended task's.
            if stored?.as_ref() != Some(&self.remembered) {
                self.store.save(&self.id, &self.remembered)?;
            }
            Ok(())
        })
    }
}

fn joined(remembered: &TaskRecord, stored: Option<TaskRecord>) -> TaskRecord {
    match stored {
        Some(stored) => stored.merge(remembered.clone()),
        None => remembered.clone(),
    }
}

/// False if the agent has been told of `subject` already. The mark lies among the tasks' records,
/// and goes with them.
pub fn mark_as_told(state_dir: &Path, subject: &str) -> bool {
    let folder = state_dir.join("tasks");
    let mark = folder.join(format!("{subject}.told"));
    let made = create_private_folder(&folder)
        .and_then(|()| OpenOptions::new().write(true).create_new(true).open(mark));
    made.err().map(|error| error.kind()) != Some(ErrorKind::AlreadyExists)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    use std::path::PathBuf;

    use super::*;

    fn refuse(task: &mut Task, command: &str) -> Tally {
        task.refuse("rule", "rm", command, 3)
    }

    fn only_record(state: &Path) -> PathBuf {
        let files: Vec<_> = fs::read_dir(state.join("tasks")).unwrap().collect();
        assert_eq!(files.len(), 1);
        files[0].as_ref().unwrap().path()
    }

    #[test]
    fn any_id_gets_one_private_file() {
        for id in ["", "..", "../../x", "a\nb\0", &"é".repeat(100_000)] {
            let state = tempfile::tempdir().unwrap();
            refuse(&mut Task::new(state.path(), id), "a").saved.unwrap();
            assert_eq!(refuse(&mut Task::new(state.path(), id), "b").tries_left, 2);
            let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
            assert_eq!(mode(&only_record(state.path())), 0o600);
            assert_eq!(mode(&state.path().join("tasks")), 0o700);
        }
    }

    #[test]
    fn concurrent_callers_lose_no_count() {
        let state = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for caller in 0..40 {
                let mut task = Task::new(state.path(), "t");
                scope.spawn(move || task.refuse("rule", "rm", &caller.to_string(), 99));
            }
        });
        let record = TaskStore::new(state.path()).load("t").unwrap().unwrap();
        assert_eq!(record.counts[0].retries, 39);
    }

    #[test]
    fn deleting_the_record_forgets_nothing_but_a_reset_does() {
        let state = tempfile::tempdir().unwrap();
        let mut task = Task::new(state.path(), "t");
        for (command, left) in [("a", 3), ("b", 2), ("c", 1), ("d", 0)] {
            assert_eq!(refuse(&mut task, command).tries_left, left);
            fs::remove_dir_all(state.path().join("tasks")).unwrap();
        }
        assert!(task.ended().unwrap().is_some());
        TaskStore::new(state.path()).reset("t").unwrap();
        assert_eq!(task.ended().unwrap(), None);
        assert_eq!(refuse(&mut task, "e").tries_left, 3);
    }

    #[test]
    fn counting_goes_on_where_nothing_can_be_saved() {
        let mut task = Task::new(Path::new("/dev/null/state"), "t");
        assert_eq!(task.ended().unwrap(), None);
        let tallies = ["a", "b", "c", "d", "e"].map(|command| refuse(&mut task, command));
        assert!(tallies.iter().all(|tally| tally.saved.is_err()));
        let ends = tallies.map(|tally| tally.ended_now);
        assert_eq!(ends, [false, false, false, true, false]);
    }

    #[test]
    fn a_lock_that_is_never_released_stops_nothing() {
        let state = tempfile::tempdir().unwrap();
        refuse(&mut Task::new(state.path(), "t"), "a");
        let holder = fs::File::open(state.path().join("tasks")).unwrap();
        holder.lock().unwrap();
        let mut task = Task::new(state.path(), "t");
        for command in ["b", "c", "d"] {
            refuse(&mut task, command).saved.unwrap();
        }
        assert!(Task::new(state.path(), "t").ended().unwrap().is_some());
    }

    #[test]
    fn a_damaged_record_is_an_error_until_it_is_reset() {
        type Damage = fn(&Path);
        let damages: [(Damage, &str); 4] = [
            (|path| fs::write(path, "{").unwrap(), "damaged"),
            (|path| fs::write(path, "{\"version\":2}").unwrap(), "newer"),
            (|path| fs::create_dir(path).unwrap(), "not a regular file"),
            (
                |path| nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap(),
                "not a regular file",
            ),
        ];
        for (damage, cause) in damages {
            let state = tempfile::tempdir().unwrap();
            let mut task = Task::new(state.path(), "t");
            refuse(&mut task, "a");
            let path = only_record(state.path());
            fs::remove_file(&path).unwrap();
            damage(&path);
            assert_eq!(refuse(&mut task, "b").tries_left, 2);
            let error = format!("{:#}", task.ended().unwrap_err());
            assert!(error.contains(cause) && error.contains("execgate tasks reset t"));
            assert!(TaskStore::new(state.path()).reset("t").unwrap());
            assert_eq!(task.ended().unwrap(), None);
        }
    }
}
