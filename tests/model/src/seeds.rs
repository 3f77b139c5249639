//! Runs seeds on several threads, and shrinks the script of one that fails.

use std::ops::Range;
use std::sync::Mutex;
use std::{env, thread};

use crate::action::{Action, Label, Request};
use crate::check::{System, check};
use crate::generate::{ACTIONS, Generator};
use crate::model::Model;

/// The run stops once this many seeds have failed.
const MOST_FAILURES: usize = 12;

type Script = Vec<(Label, Action)>;

struct Failure {
    /// It ends with the action that failed.
    script: Script,
    fault: String,
}

/// Checks the seeds of `EXECGATE_TEST_SEEDS`, or else these, each on a system of its own.
pub fn check_seeds<S: System>(quick: Range<u64>, threads: usize, start: impl Fn() -> S + Sync) {
    let seeds = env::var("EXECGATE_TEST_SEEDS").map_or(quick, |text| {
        let range = text
            .split_once("..")
            .and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
        range.expect("EXECGATE_TEST_SEEDS is FROM..TO")
    });
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next_seed = || {
        let goes_on = failed.lock().expect("lock").len() < MOST_FAILURES;
        seeds.lock().expect("lock").next().filter(|_| goes_on)
    };
    let work = || {
        while let Some(seed) = next_seed() {
            let mut generator = Generator::new(seed);
            let mut labels = 0..ACTIONS;
            let next = |model: &Model| {
                labels
                    .next()
                    .map(|label| (label, generator.action(label, model)))
            };
            if let Err(failure) = play(start(), next) {
                failed.lock().expect("lock").push(seed);
                let Failure { script, fault } = shrink(failure, &start);
                let lines = script
                    .iter()
                    .map(|(label, action)| format!("{label:3}  {action}\n"));
                eprintln!("seed {seed}:\n{}{fault}\n", String::from_iter(lines));
            }
        }
    };
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let failed = failed.into_inner().expect("lock");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

fn play(
    mut system: impl System,
    mut next: impl FnMut(&Model) -> Option<(Label, Action)>,
) -> Result<(), Failure> {
    let (mut model, mut script) = (Model::default(), Script::new());
    while let Some((label, action)) = next(&model) {
        let checked = check(&mut model, &mut system, label, &action);
        script.push((label, action));
        if let Err(fault) = checked {
            return Err(Failure { script, fault });
        }
    }
    Ok(())
}

/// Leaves out actions, calls and options for as long as the script still fails.
fn shrink<S: System>(mut failure: Failure, start: &impl Fn() -> S) -> Failure {
    let mut has_shrunk = true;
    while std::mem::take(&mut has_shrunk) {
        let mut index = 0;
        while let Some(script) = smaller_scripts(&failure.script).into_iter().nth(index) {
            let mut actions = script.into_iter();
            match play(start(), |_| actions.next()) {
                Ok(()) => index += 1,
                Err(smaller) => (failure, has_shrunk) = (smaller, true),
            }
        }
    }
    failure
}

fn without_each<T: Clone>(list: &[T]) -> impl Iterator<Item = Vec<T>> {
    (0..list.len()).map(|index| [&list[..index], &list[index + 1..]].concat())
}

fn smaller_scripts(script: &Script) -> Vec<Script> {
    let mut scripts: Vec<_> = without_each(script).collect();
    for (index, (_, action)) in script.iter().enumerate() {
        for smaller in smaller_actions(action) {
            let mut script = script.clone();
            script[index].1 = smaller;
            scripts.push(script);
        }
    }
    scripts
}

fn smaller_actions(action: &Action) -> Vec<Action> {
    match action.clone() {
        Action::Person(calls) => without_each(&calls).map(Action::Person).collect(),
        Action::Command { task, calls } => without_each(&calls)
            .map(|calls| Action::Command { task, calls })
            .collect(),
        Action::KilledCommand { task, calls } => {
            let fewer = without_each(&calls).map(|calls| Action::KilledCommand { task, calls });
            fewer
                .chain([Action::Command {
                    task,
                    calls: calls.clone(),
                }])
                .collect()
        }
        Action::Job(job, calls) => without_each(&calls)
            .map(|calls| Action::Job(job, calls))
            .collect(),
        Action::Undo(request) => {
            let same = || request.clone();
            let fewer_paths = without_each(&request.paths).map(|paths| Request { paths, ..same() });
            let fewer_options = [
                request.force.then(|| Request {
                    force: false,
                    ..same()
                }),
                request.keep_new.then(|| Request {
                    keep_new: false,
                    ..same()
                }),
                request.skip_conflicts.then(|| Request {
                    skip_conflicts: false,
                    ..same()
                }),
            ];
            fewer_paths
                .chain(fewer_options.into_iter().flatten())
                .map(Action::Undo)
                .collect()
        }
        Action::KilledUndo(request, _) => vec![Action::Undo(request)],
        Action::StartJob { .. } | Action::EndJob(_) | Action::UndoInto(_) | Action::Prune(_) => {
            Vec::new()
        }
    }
}
