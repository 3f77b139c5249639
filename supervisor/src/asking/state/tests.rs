//! Random questions and events, checked against a model that keeps no state: it reads the whole
//! list of events again after each one.

use std::collections::BTreeSet;

use execgate_policy::AskedInvocation;
use fastrand::Rng;
use nix::unistd::Pid;

use super::*;

struct Model {
    needs: Vec<ScopedInvocation>,
    start: Circumstances,
}

impl Model {
    /// Everyone whose yes approves `need`.
    fn deciders(&self, need: &ScopedInvocation) -> Vec<Addressee> {
        let command = &need.invocation.terms.command;
        let has_inner_answerer = need.inner.is_some_and(|inner| inner.has_answerer);
        let all = [
            (self.start.has_answerer, Respondent::Answerer, None),
            (has_inner_answerer, Respondent::Answerer, need.inner),
            (
                !command.is_empty(),
                Respondent::Command(command.clone()),
                need.inner,
            ),
        ];
        let present = all.into_iter().filter(|(is_there, ..)| *is_there);
        present
            .map(|(_, respondent, through)| Addressee {
                respondent,
                through,
            })
            .collect()
    }

    /// The replies that count: the first from each decider, with their places among `events`.
    fn replies<'a>(&self, events: &'a [Event]) -> Vec<Reply<'a>> {
        let mut replies = Vec::<Reply>::new();
        for (at, event) in events.iter().enumerate() {
            if let Event::Replied { from, response, by } = event
                && self
                    .needs
                    .iter()
                    .any(|need| self.deciders(need).contains(from))
                && replies.iter().all(|reply| reply.from != from)
            {
                replies.push(Reply {
                    at,
                    from,
                    response,
                    by,
                });
            }
        }
        replies
    }

    fn may_run_unattended(&self, need: &ScopedInvocation) -> bool {
        let terms = &need.invocation.terms;
        terms.unattended == Unattended::Allow && self.start.earlier_no.is_none()
    }

    fn after_look(&self, events: &[Event], has_watcher: bool, is_late: bool) -> Option<Outcome> {
        let replies = self.replies(events);
        let mut yeses = replies.iter().filter_map(|reply| match reply.response {
            Response::Yes(reason) => Some((reply.from, answer(Choice::Once, reply.by, reason))),
            Response::No(_) | Response::Failed(_) | Response::Absent => None,
        });
        let is_approved = |need| {
            yeses
                .clone()
                .any(|(who, _)| self.deciders(need).contains(who))
        };
        let is_silent = |who: &Addressee| replies.iter().all(|reply| reply.from != who);
        let (awaited, forsaken): (Vec<_>, Vec<_>) = (self.needs.iter())
            .filter(|need| !is_approved(need))
            .partition(|need| has_watcher || self.deciders(need).iter().any(is_silent));
        let saw_watcher = |event: &Event| {
            matches!(
                event,
                Event::Looked {
                    has_watcher: true,
                    ..
                }
            )
        };
        let was_watched = self.start.has_watcher || events.iter().any(saw_watcher);

        if was_watched && !forsaken.is_empty() {
            refused(WATCHER_GONE)
        } else if !forsaken.iter().all(|need| self.may_run_unattended(need)) {
            Some(Outcome::Unanswered(None))
        } else if !awaited.is_empty() {
            refused(TOO_LATE).filter(|_| is_late)
        } else {
            Some(
                yeses
                    .next_back()
                    .map_or(Outcome::Unattended, |(_, yes)| Outcome::Given(yes)),
            )
        }
    }

    /// What the last of `events` settles, if the question was still open before it.
    fn after_last(&self, events: &[Event]) -> Option<Outcome> {
        let start = &self.start;
        match events.last() {
            None => match self.after_look(&[], start.has_watcher, start.is_late) {
                Some(outcome) => Some(start.earlier_no.clone().map_or(outcome, Outcome::Given)),
                None => refused(TOO_MANY).filter(|_| start.is_flooded),
            },
            Some(Event::Put(_)) => None,
            Some(Event::CallerGone) => Some(Outcome::Withdrawn),
            Some(Event::Failed(cause)) => refused(cause),
            Some(Event::Answered(answer)) => Some(Outcome::Given(answer.clone())),
            Some(&Event::Looked {
                has_watcher,
                is_late,
            }) => self.after_look(events, has_watcher, is_late),
            Some(Event::Replied { .. }) => {
                let reply = self
                    .replies(events)
                    .pop_if(|last| last.at + 1 == events.len())?;
                match reply.response {
                    Response::No(why) => Some(Outcome::Given(answer(Choice::No, reply.by, why))),
                    Response::Failed(cause) => refused(cause),
                    Response::Yes(_) | Response::Absent => None,
                }
            }
        }
    }

    fn outcome(&self, events: &[Event]) -> Option<Outcome> {
        (0..=events.len()).find_map(|count| self.after_last(&events[..count]))
    }
}

struct Reply<'a> {
    at: usize,
    from: &'a Addressee,
    response: &'a Response,
    by: &'a str,
}

fn refused(cause: &str) -> Option<Outcome> {
    Some(Outcome::Unanswered(Some(cause.to_owned())))
}

fn answer(choice: Choice, by: &str, reason: &str) -> GivenAnswer {
    GivenAnswer {
        choice,
        by: by.to_owned(),
        reason: (!reason.is_empty()).then(|| reason.to_owned()),
    }
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

fn rarely(rng: &mut Rng) -> bool {
    rng.u8(..6) == 0
}

fn any_execgate(rng: &mut Rng) -> Option<InnerAsker> {
    let inner = |pid, has_answerer| InnerAsker {
        supervisor: Pid::from_raw(pid),
        has_answerer,
    };
    pick(
        rng,
        [None, None, Some(inner(1, true)), Some(inner(2, false))],
    )
}

fn any_command(rng: &mut Rng) -> Vec<String> {
    vec![pick(rng, ["desktop", "chat"]).to_owned()]
}

fn any_need(rng: &mut Rng) -> ScopedInvocation {
    let mut invocation = AskedInvocation::new("rule", "message", Vec::new(), None);
    let terms = &mut invocation.terms;
    terms.unattended = pick(rng, [Unattended::Allow, Unattended::Refuse]);
    if rng.bool() {
        terms.command = any_command(rng);
    }
    ScopedInvocation {
        invocation,
        inner: any_execgate(rng),
    }
}

fn any_circumstances(rng: &mut Rng) -> Circumstances {
    Circumstances {
        has_watcher: rarely(rng),
        has_answerer: rng.bool(),
        earlier_no: rarely(rng).then(|| answer(Choice::No, "earlier", "")),
        is_late: rarely(rng),
        is_flooded: rarely(rng),
    }
}

/// Replies also come twice, and from programs that were never asked.
fn any_event(rng: &mut Rng) -> Event {
    let reason = pick(rng, ["", "because"]).to_owned();
    let response = match rng.u8(..24) {
        0 => return Event::CallerGone,
        1 => return Event::Failed("broken".to_owned()),
        2 => return Event::Put(any_circumstances(rng)),
        3 => {
            let choice = pick(rng, [Choice::Once, Choice::Task, Choice::No]);
            return Event::Answered(answer(choice, "a person", &reason));
        }
        4..10 => {
            return Event::Looked {
                has_watcher: rarely(rng),
                is_late: rarely(rng),
            };
        }
        10 => Response::Failed("crashed".to_owned()),
        11..13 => Response::No(reason),
        13..17 => Response::Absent,
        17.. => Response::Yes(reason),
    };
    let approver = Respondent::Command(any_command(rng));
    let from = Addressee {
        respondent: pick(rng, [Respondent::Answerer, approver]),
        through: any_execgate(rng),
    };
    Event::Replied {
        from,
        response,
        by: rng.u8(..).to_string(),
    }
}

fn outcome_of(state: &State) -> Option<&Outcome> {
    match state {
        State::Settled(outcome) => Some(outcome),
        State::New(_) | State::Held(_) => None,
    }
}

#[test]
fn every_step_agrees_with_the_model() {
    let mut endings = BTreeSet::new();
    for seed in 0..10_000 {
        let rng = &mut Rng::with_seed(seed);
        let model = Model {
            needs: (0..rng.u8(1..4)).map(|_| any_need(rng)).collect(),
            start: any_circumstances(rng),
        };
        let mut state = step(
            State::New(model.needs.clone()),
            Event::Put(model.start.clone()),
        );
        let mut events = Vec::new();
        for count in 0..12 {
            let expected = model.outcome(&events);
            assert_eq!(
                outcome_of(&state),
                expected.as_ref(),
                "seed {seed}, after {count} events"
            );
            events.push(any_event(rng));
            state = step(state, events[count].clone());
        }
        endings.insert(match outcome_of(&state) {
            Some(Outcome::Given(answer)) => format!("{:?}", answer.choice),
            other => format!("{other:?}"),
        });
    }
    // Three answers, five causes, no cause, unattended, withdrawn and still held.
    assert_eq!(endings.len(), 12, "{endings:?}");
}

#[test]
fn a_question_about_nothing_is_refused() {
    let state = step(State::New(Vec::new()), Event::Put(Circumstances::default()));
    assert_eq!(outcome_of(&state), Some(&Outcome::Unanswered(None)));
}
