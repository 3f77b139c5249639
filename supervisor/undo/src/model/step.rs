//! A step: who did it, and what came of it.

use std::fmt;
use std::str::FromStr;

use execgate_gate::proc::rights::Rights;
use serde::{Deserialize, Serialize};

use super::{Change, Nanos, RefChange, Version};

/// A sequence number. It counts 10 µs of the store's own clock, which never goes back.
pub type Tick = u64;

pub const TICK: Nanos = 10_000;

const ID_LENGTH: usize = 10;
const ID_RADIX: u32 = 36;

/// The tick of a step's first change, written in base 36.
#[derive(Clone, Copy, Debug, Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct StepId(pub Tick);

impl StepId {
    /// Whether both could be in one store. That tells an id from a word of ten letters.
    pub fn is_near(self, other: Self) -> bool {
        const YEAR: Tick = 365 * 24 * 60 * 60 * 100_000;
        self.0.abs_diff(other.0) < 10 * YEAR
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let radix = Tick::from(ID_RADIX);
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest / radix));
        let digit = |rest: Tick| char::from_digit(u32::try_from(rest % radix).ok()?, ID_RADIX);
        let digits: Vec<_> = rests.take(ID_LENGTH).filter_map(digit).collect();
        out.write_str(&String::from_iter(digits.into_iter().rev()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it is no step's id")]
pub struct NotAnId;

impl FromStr for StepId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let is_digit = |byte: u8| byte.is_ascii_digit() || byte.is_ascii_lowercase();
        let tick = Tick::from_str_radix(text, ID_RADIX).ok();
        let is_id = text.len() == ID_LENGTH && text.bytes().all(is_digit);
        tick.filter(|_| is_id).map(Self).ok_or(NotAnId)
    }
}

impl From<StepId> for String {
    fn from(id: StepId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for StepId {
    type Error = NotAnId;

    fn try_from(text: String) -> Result<Self, NotAnId> {
        text.parse()
    }
}

/// Who made a step's changes.
#[derive(Clone, Copy, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Actor {
    /// One of the agent's commands.
    #[default]
    Command,
    /// The agent's own program, between two commands.
    Harness,
    /// What a command left running.
    Background,
    Undo,
    /// An undo of undos, which makes the agent's changes again.
    Redo,
    /// Nobody. The step is empty, and its `command` names the moment.
    Mark,
}

impl Actor {
    pub fn takes_back(self) -> bool {
        matches!(self, Self::Undo | Self::Redo)
    }
}

/// What is known of a step when it begins.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Header {
    /// By the wall clock. It is shown, and orders nothing.
    pub started: Nanos,
    pub actor: Actor,
    pub workspace: String,
    pub task: Option<String>,
    /// Redacted. None for what the harness did by itself.
    pub command: Option<String>,
    /// The gate's key for the command.
    pub command_key: Option<String>,
    /// In a part of a task, the key under which the part's own history has the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_key: Option<String>,
    /// What all steps of one command share, or all steps of what it left running.
    pub owner: Option<String>,
    pub rights: Rights,
    /// The steps that this one sets out to take back.
    pub undoes: Vec<StepId>,
    /// The steps that were open when it began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside: Vec<StepId>,
}

/// A process, named for good.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Process {
    pub pid: i32,
    /// Clock ticks from the boot to its start.
    pub started: u64,
    pub boot: String,
}

/// What a step did. Once the step has ended, this never changes.
///
/// An *item* is an index into `changes`, or past those into `refs`.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub changes: Vec<Change>,
    pub refs: Vec<RefChange>,
    /// Why more may have changed than is listed. A step with none is complete.
    pub gaps: Vec<String>,
    /// For an undo that came to its end, the items of each step that it took back.
    pub took_back: Option<Vec<(StepId, Vec<u32>)>>,
    /// If the step is a job's or a background process's, the process that leads it.
    pub leader: Option<Process>,
    /// That job's id, where it has one.
    pub job: Option<String>,
}

impl Outcome {
    /// The versions that have a file in the step's folder.
    pub fn stored(&self) -> impl Iterator<Item = &Version> {
        let sides = self
            .changes
            .iter()
            .flat_map(|one| [&one.before, &one.after]);
        sides
            .filter_map(Option::as_deref)
            .filter(|one| one.stored_as().is_some())
    }

    pub fn items(&self) -> std::ops::Range<u32> {
        0..u32::try_from(self.changes.len() + self.refs.len()).unwrap_or(u32::MAX)
    }
}
