//! Makes one answer do for a whole command. It holds for the processes that the question named,
//! whatever signals them next, so `pkill vite; sleep 1; pkill -9 vite` is asked about once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::decide::{Answer, Harm, Responder};
use crate::nesting::SenderCommand;
use crate::proc::process::Snapshot;

/// What has been said about a call's victims.
pub enum Earlier {
    Approved,
    Refused,
    /// Nothing yet, but the command has a question open.
    Open,
    Unasked,
}

#[derive(Default)]
struct CommandAnswers {
    settled: Vec<Settled>,
    /// While a question is open, the calls that wait for it. Dropping one lets it go on.
    waiting: Option<Vec<Responder<()>>>,
}

struct Settled {
    victim: Snapshot,
    is_approved: bool,
    /// The signals that it has been spared.
    refused: Vec<i32>,
}

/// By the commands' keys. An answer can come on any thread.
#[derive(Clone, Default)]
pub struct SignalAnswers(Arc<Mutex<HashMap<String, CommandAnswers>>>);

fn is_same(one: &Snapshot, other: &Snapshot) -> bool {
    (one.pid, one.started) == (other.pid, other.started)
}

impl SignalAnswers {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, CommandAnswers>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn earlier(&self, command: &SenderCommand, victims: &[Snapshot], signal: i32) -> Earlier {
        let mut all = self.lock();
        let Some(answers) = all.get_mut(&command.key) else {
            return Earlier::Unasked;
        };
        let is_victim = |it: &&mut Settled| victims.iter().any(|one| is_same(one, &it.victim));
        let mut known: Vec<_> = answers.settled.iter_mut().filter(is_victim).collect();
        // A shell that reads its commands one by one is asked again when the agent tries again, since
        // the person may have approved it meanwhile.
        let is_retry = command.is_open_ended && known.iter().any(|it| it.refused.contains(&signal));
        if known.len() < victims.len() || is_retry {
            return match answers.waiting {
                Some(_) => Earlier::Open,
                None => Earlier::Unasked,
            };
        }
        known.retain(|it| !it.is_approved);
        for it in known.iter_mut().filter(|it| !it.refused.contains(&signal)) {
            it.refused.push(signal);
        }
        match known.is_empty() {
            true => Earlier::Approved,
            false => Earlier::Refused,
        }
    }

    /// Uses `resume` once the command has no question open.
    pub fn wait(&self, command: &str, resume: Responder<()>) {
        let mut all = self.lock();
        if let Some(waiting) = all.get_mut(command).and_then(|it| it.waiting.as_mut()) {
            waiting.push(resume);
        }
    }

    /// Notes that `harm` is being asked about. The result has to be called with the answer, if any.
    pub fn open(&self, harm: &Harm) -> impl FnOnce(Option<&Answer>) + Send + use<> {
        let mut all = self.lock();
        all.retain(|_, it| {
            it.settled.retain(|it| it.victim.is_running());
            it.waiting.is_some() || !it.settled.is_empty()
        });
        let answers = all.entry(harm.command.clone()).or_default();
        answers.waiting.get_or_insert_default();
        let (shared, harm) = (self.clone(), harm.clone());
        move |answer| shared.close(&harm, answer)
    }

    fn close(&self, harm: &Harm, answer: Option<&Answer>) {
        let mut all = self.lock();
        let answers = all.entry(harm.command.clone()).or_default();
        answers.waiting = None;
        let is_approved = match answer {
            Some(Answer::Approved) => true,
            Some(Answer::Refused(_)) => false,
            Some(Answer::Withdrawn) | None => return,
        };
        for victim in &harm.named {
            let is_spared = !is_approved && harm.reached.iter().any(|it| is_same(it, victim));
            answers.settled.retain(|it| !is_same(&it.victim, victim));
            answers.settled.push(Settled {
                victim: *victim,
                is_approved,
                refused: Vec::from_iter(is_spared.then_some(harm.signal.number)),
            });
        }
    }
}
