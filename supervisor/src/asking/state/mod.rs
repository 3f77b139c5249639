//! The states of a question, and the one function that moves between them. [`super`] draws them.

#[cfg(test)]
mod tests;

use execgate_gate::decide::{InnerAsker, ScopedInvocation};
use execgate_policy::Unattended;
use serde::{Deserialize, Serialize};

use crate::outermost::Response;
use crate::store::approvals::{Choice, GivenAnswer};

const TOO_LATE: &str = "no answer came in time";
const TOO_MANY: &str = "too many questions have been asked";
const WATCHER_GONE: &str = "the watcher has gone";

pub enum State {
    /// These needs have been put to nobody yet.
    New(Vec<ScopedInvocation>),
    /// The caller waits, because someone may still answer.
    Held(Wait),
    /// No event changes this.
    Settled(Outcome),
}

pub struct Wait {
    /// The needs that nobody has approved yet.
    unmet: Vec<ScopedInvocation>,
    /// Those who were asked and have not replied.
    awaited: Vec<Addressee>,
    last_yes: Option<GivenAnswer>,
    /// Once a watcher has been there, its leaving is a refusal, whatever `unattended` says.
    was_watched: bool,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// A person's yes or no.
    Given(GivenAnswer),
    /// Nobody could answer, and the policy lets it run.
    Unattended,
    /// It is refused for now. There is a cause, unless there was simply nobody to ask.
    Unanswered(Option<String>),
    Withdrawn,
}

#[derive(Clone)]
pub enum Event {
    Put(Circumstances),
    /// `execgate approve`, `execgate deny` or a watcher has answered the whole question.
    Answered(GivenAnswer),
    Replied {
        from: Addressee,
        response: Response,
        by: String,
    },
    /// Ends each look, after the replies. A yes takes effect only here, so a no beside it wins.
    Looked {
        has_watcher: bool,
        is_late: bool,
    },
    /// execgate itself cannot go on with the question, for this cause.
    Failed(String),
    CallerGone,
}

/// What holds when a question is put. By default, nobody is there and nothing has been said.
#[derive(Clone, Default)]
pub struct Circumstances {
    pub has_watcher: bool,
    pub has_answerer: bool,
    /// A person's no to any of the needs, if it has not lapsed.
    pub earlier_no: Option<GivenAnswer>,
    /// Whether the caller has no time to wait.
    pub is_late: bool,
    /// Whether people have been asked too much already.
    pub is_flooded: bool,
}

/// A program that a question is sent to.
#[derive(Clone, PartialEq)]
pub struct Addressee {
    pub respondent: Respondent,
    /// The execgate inside the tree whose respondent it is. None for the outermost one's.
    pub through: Option<InnerAsker>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub enum Respondent {
    /// An `[approvals] command`.
    Command(Vec<String>),
    Answerer,
}

/// The state that follows `state` when `event` happens.
pub fn step(state: State, event: Event) -> State {
    use State::{Held, New, Settled};
    match (state, event) {
        (Settled(outcome), _) => Settled(outcome),
        (New(_) | Held(_), Event::CallerGone) => Settled(Outcome::Withdrawn),
        (New(_) | Held(_), Event::Failed(cause)) => unanswered(&cause),
        (New(needs), Event::Put(circumstances)) => put(needs, circumstances),
        (Held(_), Event::Answered(answer)) => Settled(Outcome::Given(answer)),
        (Held(wait), Event::Replied { from, response, by }) => wait.hear(&from, response, by),
        (
            Held(wait),
            Event::Looked {
                has_watcher,
                is_late,
            },
        ) => wait.review(has_watcher, is_late),
        (same @ New(_), Event::Answered(_) | Event::Replied { .. } | Event::Looked { .. })
        | (same @ Held(_), Event::Put(_)) => same,
    }
}

/// Every program that has a say on some of `needs`, once each.
pub fn addressees(needs: &[ScopedInvocation], has_answerer: bool) -> Vec<Addressee> {
    let mut all = Vec::new();
    let mut add = |respondent, through| {
        let addressee = Addressee {
            respondent,
            through,
        };
        if !all.contains(&addressee) {
            all.push(addressee);
        }
    };
    if has_answerer {
        add(Respondent::Answerer, None);
    }
    for need in needs {
        let command = &need.invocation.terms.command;
        if !command.is_empty() {
            add(Respondent::Command(command.clone()), need.inner);
        }
        if need.inner.is_some_and(|inner| inner.has_answerer) {
            add(Respondent::Answerer, need.inner);
        }
    }
    all
}

fn put(mut needs: Vec<ScopedInvocation>, now: Circumstances) -> State {
    // A rule that asks must never pass merely because it named nothing to approve.
    if needs.is_empty() {
        return State::Settled(Outcome::Unanswered(None));
    }
    for need in needs.iter_mut().filter(|_| now.earlier_no.is_some()) {
        need.invocation.terms.unattended = Unattended::Refuse;
    }
    let wait = Wait {
        awaited: addressees(&needs, now.has_answerer),
        unmet: needs,
        last_yes: None,
        was_watched: false,
    };
    match (wait.review(now.has_watcher, now.is_late), now.earlier_no) {
        (State::Settled(_), Some(no)) => State::Settled(Outcome::Given(no)),
        (State::Held(_), _) if now.is_flooded => unanswered(TOO_MANY),
        (state @ (State::New(_) | State::Held(_) | State::Settled(_)), _) => state,
    }
}

fn unanswered(cause: &str) -> State {
    State::Settled(Outcome::Unanswered(Some(cause.to_owned())))
}

impl Wait {
    /// Takes in a reply. A no or a failure settles the whole question at once.
    fn hear(mut self, from: &Addressee, response: Response, by: String) -> State {
        if !self.awaited.contains(from) {
            return State::Held(self);
        }
        self.awaited.retain(|other| other != from);
        let given = |choice, reason: String| GivenAnswer {
            choice,
            by,
            reason: Some(reason).filter(|reason| !reason.is_empty()),
        };
        match response {
            Response::Yes(reason) => {
                self.unmet.retain(|need| !from.speaks_for(need));
                self.last_yes = Some(given(Choice::Once, reason));
                State::Held(self)
            }
            Response::No(reason) => State::Settled(Outcome::Given(given(Choice::No, reason))),
            Response::Failed(cause) => unanswered(&cause),
            Response::Absent => State::Held(self),
        }
    }

    /// Settles the question if there is no point in waiting any longer.
    fn review(mut self, has_watcher: bool, is_late: bool) -> State {
        self.was_watched |= has_watcher;
        let mut is_awaited = false;
        for need in &self.unmet {
            if has_watcher || self.awaited.iter().any(|who| who.speaks_for(need)) {
                is_awaited = true;
            } else if self.was_watched {
                return unanswered(WATCHER_GONE);
            } else if need.invocation.terms.unattended == Unattended::Refuse {
                return State::Settled(Outcome::Unanswered(None));
            }
        }
        match (is_awaited, is_late) {
            (true, false) => State::Held(self),
            (true, true) => unanswered(TOO_LATE),
            (false, _) => State::Settled(self.last_yes.map_or(Outcome::Unattended, Outcome::Given)),
        }
    }
}

impl Addressee {
    /// An approver speaks for the rules of the file that names it, and an inner execgate's answerer
    /// for that execgate's rules. The outermost answerer speaks for all.
    fn speaks_for(&self, need: &ScopedInvocation) -> bool {
        match &self.respondent {
            Respondent::Command(argv) => {
                need.inner == self.through && need.invocation.terms.command == *argv
            }
            Respondent::Answerer => self.through.is_none() || need.inner == self.through,
        }
    }
}
