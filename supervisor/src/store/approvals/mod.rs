//! Questions for a person, and the answers: one JSON file each in the state folder's `approvals`.
//!
//! An approval is granted, and used, only under a lock on that folder. If another process keeps the
//! lock, the attempt fails and says so. Only a no is written without the lock, so that nothing can
//! keep a person from taking an approval back.

mod presence;
mod record;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use execgate_gate::proc::files::open_regular;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::printable;
use jiff::Timestamp;
use memchr::memmem;

use crate::output::files::{Patience, create_private_folder, replace_json};
use crate::store::tasks::RUN_PREFIX;
use presence::Party;
pub use presence::Presence;
pub use record::{
    ApprovalRecord, Choice, GivenAnswer, LogTarget, QuestionKey, ShownInvocation, ShownQuestion,
};

/// The most unanswered questions. For one more, the oldest that nobody waits on is deleted.
const MAX_RECORDS: usize = 100;
/// Well above what the bounds on a question allow.
const MAX_BYTES: u64 = 4 << 20;

pub struct ApprovalStore {
    folder: PathBuf,
    patience: Patience,
}

/// What people have already said about a question.
pub enum Standing {
    /// If it was for once, it is now used up.
    Approved(ApprovalRecord),
    Denied(ApprovalRecord),
    Open,
}

/// An id that cannot be foreseen, so that no other question can be made to take its place.
pub fn fresh_approval_id() -> Result<String> {
    Ok(format!("a{:08x}", getrandom::u32()?))
}

/// For the fuzzer: what is shown of a stored record, and the record as it would be stored again.
pub fn reread_approval(stored: &[u8]) -> Option<(String, Vec<u8>)> {
    let record = ApprovalRecord::parse(stored).ok()?;
    Some((record.shown.summary(), serde_json::to_vec(&record).ok()?))
}

/// The task, unless `run` made its name up. A script that is run twice then asks the same question.
fn named_task(record: &ApprovalRecord) -> Option<&str> {
    record
        .shown
        .task
        .as_deref()
        .filter(|task| !task.starts_with(RUN_PREFIX))
}

impl ApprovalStore {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.join("approvals"),
            patience: Patience::default(),
        }
    }

    /// Looks for an answer to `key` that holds for `task`, and uses it up if it is for once.
    /// It fails if there is an approval and the lock cannot be had.
    pub fn consult(&mut self, key: &QuestionKey, task: Option<&str>) -> Result<Standing> {
        let approves = |record: &ApprovalRecord| match record.choice() {
            Some(Choice::Task) => record.shown.task.as_deref() == task,
            Some(Choice::Once | Choice::Prompt) => record.key == *key,
            Some(Choice::No) | None => false,
        };
        // Most questions have no approval, and those need neither the lock nor the folder.
        if self.unheld(key).any(|record| approves(&record)) {
            let used = self.exclusively(|store| {
                Ok(store
                    .unheld(key)
                    .filter(approves)
                    .find(|record| store.spend(record)))
            })?;
            if let Some(approval) = used {
                return Ok(Standing::Approved(approval));
            }
        }
        Ok(self.denial(key).map_or(Standing::Open, Standing::Denied))
    }

    /// The answer to a held question, if one has been stored. A yes is used as in [`Self::consult`].
    pub fn take_answer(&mut self, record: &ApprovalRecord) -> Result<Option<GivenAnswer>> {
        let Some(answer) = self.reload(record).and_then(|stored| stored.answer) else {
            return Ok(None);
        };
        if answer.choice == Choice::No {
            return Ok(Some(answer));
        }
        self.exclusively(|store| {
            let used = store.reload(record).filter(|stored| store.spend(stored));
            Ok(used.and_then(|stored| stored.answer))
        })
    }

    /// Deletes an approval that is for once. False means that it could not be, and must not be used.
    fn spend(&self, record: &ApprovalRecord) -> bool {
        match record.choice() {
            Some(Choice::Once | Choice::Prompt) => self.remove(record),
            Some(Choice::Task | Choice::No) | None => true,
        }
    }

    /// A person's no to any part of `key`, whatever else was asked with it.
    pub fn denial(&self, key: &QuestionKey) -> Option<ApprovalRecord> {
        let overlaps = |other: &QuestionKey| {
            other.digest == key.digest
                || other.subjects.iter().any(|one| key.subjects.contains(one))
        };
        // A file's name holds only the digest of the whole, so its text is searched for the parts.
        let mentions_key = |bytes: &Vec<u8>| {
            let mut digests = key.subjects.iter().chain([&key.digest]);
            digests.any(|digest| memmem::find(bytes, digest.as_bytes()).is_some())
        };
        let files = self.files(|_| true).into_iter().flatten();
        let texts = files
            .filter_map(|file| contents(&file).ok())
            .filter(mentions_key);
        let records = texts.filter_map(|bytes| ApprovalRecord::parse(&bytes).ok());
        records
            .filter(|record| !record.held && record.choice() == Some(Choice::No))
            .filter(|record| self.is_live(record) && overlaps(&record.key))
            .max_by_key(|record| record.key.digest == key.digest)
    }

    /// Stores a question. If the same question is already open in its task, it takes over that id.
    /// A held question is listed for as long as the returned presence lives.
    pub fn file(&mut self, record: &mut ApprovalRecord) -> Result<Option<Presence>> {
        self.exclusively(|store| {
            let is_same = |other: &ApprovalRecord| {
                other.answer.is_none()
                    && other.key == record.key
                    && named_task(other) == named_task(record)
            };
            let same = store.unheld(&record.key).find(is_same);
            match same {
                Some(same) => record.shown.id = same.shown.id,
                None => store.make_room()?,
            }
            let party = Party::CallerOf(&record.shown.id);
            let presence = (record.held).then(|| presence::enter(&store.presence_file(), party));
            let presence = presence.transpose()?;
            store.save_and_share(record).map(|()| presence)
        })
    }

    /// The stored state of `record`, unless it is gone.
    pub fn reload(&self, record: &ApprovalRecord) -> Option<ApprovalRecord> {
        self.read(&self.path(record)).ok()?
    }

    /// Notes that its caller no longer waits. The question, or its answer, stays for later.
    pub fn let_go(&mut self, record: &ApprovalRecord) -> Result<()> {
        let choice = self.reload(record).and_then(|stored| stored.choice());
        self.exclusively_unless_no(choice, |store| {
            let mut stored = store.reload(record).unwrap_or_else(|| record.clone());
            stored.held = false;
            let is_twin =
                |other: &ApprovalRecord| other.answer.is_none() && other.key == stored.key;
            // An answer settles the same question wherever it was left open.
            for twin in store.unheld(&stored.key).filter(is_twin) {
                if stored.answer.is_some() {
                    store.remove(&twin);
                }
            }
            store.save_and_share(&stored)
        })
    }

    /// Returns whether it was this call that removed it.
    pub fn remove(&self, record: &ApprovalRecord) -> bool {
        fs::remove_file(self.path(record)).is_ok()
    }

    /// Records a person's answer. A caller that waits logs it; otherwise it is logged here.
    pub fn answer(&mut self, id: &str, answer: GivenAnswer) -> Result<ApprovalRecord> {
        self.exclusively_unless_no(Some(answer.choice), |store| {
            let ending = format!("-{id}.json");
            let files = store.files(|name| name.ends_with(&ending))?;
            let found = files.first().map(|file| store.read(file)).transpose()?;
            let mut record = found.flatten().with_context(|| {
                format!(
                    "there is no question {} in {}: it has expired, was used up, or its caller is \
                     gone. `execgate approvals list` shows the open ones",
                    printable(id),
                    store.folder.display()
                )
            })?;
            ensure!(
                !record.held || record.answer.is_none(),
                "{id} has just been answered by someone else"
            );
            ensure!(
                answer.choice != Choice::Task || record.shown.task.is_some(),
                "{id} belongs to no task, so it can only be approved once"
            );
            if !record.held {
                // A no must not depend on room in the log.
                let logged = record.log_answer(&answer);
                logged.or_else(|error| (answer.choice == Choice::No).then_some(()).ok_or(error))?;
                record.add_answer_to_history(&answer, &store.folder.with_file_name(""));
            }
            record.set_answer(answer);
            store.save_and_share(&record).map(|()| record)
        })
    }

    /// The unanswered questions, oldest first, and why any file cannot be read.
    pub fn open_questions(&self) -> Result<(Vec<ApprovalRecord>, Vec<anyhow::Error>)> {
        let (mut open, mut faults) = (Vec::new(), Vec::new());
        for file in self.files(|_| true)? {
            match self.read(&file) {
                Ok(record) => open.extend(record.filter(|record| record.answer.is_none())),
                Err(fault) => faults.push(fault),
            }
        }
        open.sort_by_key(|record| record.shown.time);
        Ok((open, faults))
    }

    /// Tells supervisors that a person is watching.
    pub fn watch(&mut self) -> Result<Presence> {
        self.exclusively(|store| Ok(presence::enter(&store.presence_file(), Party::Watcher)?))
    }

    pub fn has_watcher(&self) -> bool {
        presence::is_there(&self.presence_file(), Party::Watcher)
    }

    fn presence_file(&self) -> PathBuf {
        self.folder.join("presence")
    }

    fn path(&self, record: &ApprovalRecord) -> PathBuf {
        let (digest, id) = (&record.key.digest, &record.shown.id);
        self.folder.join(format!("{digest}-{id}.json"))
    }

    fn records(&self, key: &QuestionKey) -> impl Iterator<Item = ApprovalRecord> {
        let files = self.files(|name| name.starts_with(&key.digest));
        (files.into_iter().flatten()).filter_map(|file| self.read(&file).ok()?)
    }

    fn unheld(&self, key: &QuestionKey) -> impl Iterator<Item = ApprovalRecord> {
        self.records(key).filter(|record| !record.held)
    }

    fn files(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot list {}", self.folder.display()))?,
        };
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let names = names.filter(|name| name.ends_with(".json") && is_wanted(name));
        Ok(names.map(|name| self.folder.join(name)).collect())
    }

    /// None if it is gone, has expired, or was held by a caller that is gone.
    fn read(&self, file: &Path) -> Result<Option<ApprovalRecord>> {
        let record = match contents(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => Err(error.into()),
            Ok(bytes) => ApprovalRecord::parse(&bytes),
        };
        let record = record.with_context(|| format!("cannot read {}", file.display()))?;
        Ok(self.is_live(&record).then_some(record))
    }

    fn is_live(&self, record: &ApprovalRecord) -> bool {
        match record.held {
            true => presence::is_there(&self.presence_file(), Party::CallerOf(&record.shown.id)),
            false => Timestamp::now() < record.expires,
        }
    }

    /// Saves `record`. If its question now has a yes for a whole task, the callers in that task that
    /// wait on the same question are answered too, so that each has only its own file to look at.
    fn save_and_share(&self, record: &ApprovalRecord) -> Result<()> {
        self.save(record)?;
        if record.choice() == Some(Choice::No) {
            return Ok(());
        }
        let (held, unheld): (Vec<_>, Vec<_>) = self.records(&record.key).partition(|it| it.held);
        for mut waiting in held.into_iter().filter(|record| record.answer.is_none()) {
            let is_for_task = |other: &&ApprovalRecord| {
                other.choice() == Some(Choice::Task) && other.shown.task == waiting.shown.task
            };
            if let Some(yes) = unheld
                .iter()
                .find(is_for_task)
                .and_then(|it| it.answer.as_ref())
            {
                // The copy is for once, so that one `deny` still takes the task's approval back.
                waiting.set_answer(GivenAnswer {
                    choice: Choice::Once,
                    by: yes.by.clone(),
                    reason: Some(yes.remark().to_owned()),
                });
                self.save(&waiting)?;
            }
        }
        Ok(())
    }

    fn save(&self, record: &ApprovalRecord) -> Result<()> {
        Ok(replace_json(&self.path(record), record)?)
    }

    /// Deletes what has lapsed. No flood of questions can push out a person's answer.
    fn make_room(&self) -> Result<()> {
        let mut live = Vec::new();
        for file in self.files(|_| true)? {
            match self.read(&file) {
                Ok(Some(record)) => live.push(record),
                Ok(None) => fs::remove_file(file).or_log("deleting a lapsed question"),
                // A file that cannot be read stays, since a later release may have written it.
                Err(_) => {}
            }
        }
        live.retain(|record| matches!(record.choice(), None | Some(Choice::Prompt)));
        if live.len() >= MAX_RECORDS {
            let unheld = live.iter().filter(|record| !record.held);
            let oldest = unheld.min_by_key(|record| record.shown.time);
            self.remove(oldest.context("too many questions are waiting")?);
        }
        Ok(())
    }

    fn exclusively<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.exclusively_unless_no(None, work)
    }

    /// Runs `work` under the folder's lock. If that cannot be had, `work` runs only to store a no.
    fn exclusively_unless_no<T>(
        &mut self,
        choice: Option<Choice>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let folder = create_private_folder(&self.folder).and_then(|()| File::open(&self.folder));
        let folder = folder.with_context(|| format!("cannot use {}", self.folder.display()))?;
        let mut patience = std::mem::take(&mut self.patience);
        let done = match choice == Some(Choice::No) {
            true => Ok(patience.with_lock(&folder, || work(self))),
            false => patience.only_with_lock(&folder, || work(self)),
        };
        self.patience = patience;
        match done {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                bail!("another process keeps {} locked", self.folder.display())
            }
            done => done.with_context(|| format!("cannot lock {}", self.folder.display()))?,
        }
    }
}

fn contents(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_regular(file)?
        .take(MAX_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
