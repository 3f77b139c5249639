//! Who is named in a question about a signal, and how.

use std::collections::BTreeMap;

use execgate_policy::{Aim, Listed, Victim, base_name, printable, quote};
use nix::errno::Errno;
use nix::unistd::Pid;

use super::standing::{Standing, Standings};
use crate::proc::process::{self, Snapshot};
use crate::sys::seccomp::CallResult;

/// A script is looked for among so many of a process's first arguments.
const SCRIPT_WITHIN: usize = 4;

pub struct Naming {
    aim: Aim,
    /// Whether the sender looks for its victims itself, as `pkill` does.
    is_searching: bool,
}

impl Naming {
    /// `lineage` is the sender's, and `command` the text of its agent command.
    pub fn new(lineage: &[Snapshot], command: Option<&str>) -> Self {
        let as_text = |it: &Snapshot| {
            let argv = process::argv(it.pid);
            let words: Vec<_> = argv.iter().map(|word| quote(word)).collect();
            words.join(" ")
        };
        let mut texts: Vec<_> = lineage.iter().map(as_text).collect();
        texts.extend(command.map(str::to_owned));
        Self {
            aim: Aim::read(&texts),
            is_searching: (lineage.first()).is_some_and(|it| Aim::searches(&process::name(it.pid))),
        }
    }

    /// `reached`, and the foreign processes that the command is likely to signal next, by their ids.
    /// Also says whether those are only a guess, which the command's words do not bear out.
    pub fn with_next(&self, reached: &[Snapshot], standings: &Standings) -> (Vec<Snapshot>, bool) {
        let all: BTreeMap<_, _> = process::all().map(|it| (it.pid.as_raw(), it)).collect();
        let list: Vec<_> = all.values().map(listed).collect();
        let (first, first_listed) = (&reached[0], listed(&reached[0]));
        // A server's workers have its name, and are its children or each other's siblings.
        let is_akin = |other: &&Listed| {
            let it = &all[&other.pid];
            other.name == first_listed.name
                && ([first.parent, first.pid].contains(&it.parent) || it.pid == first.parent)
        };
        let chosen = self.aim.choose(&first_listed, &list);
        let is_guess = chosen.is_none();
        let chosen = chosen.unwrap_or_else(|| list.iter().filter(is_akin).collect());
        let next = standings.harmed(&Vec::from_iter(chosen.iter().map(|it| all[&it.pid])));
        let next = next.into_iter().filter(|(_, it)| *it == Standing::Foreign);
        let mut named: Vec<_> = next.map(|(victim, _)| victim).collect();
        named.extend(reached);
        named.sort_by_key(|it| it.pid);
        named.dedup_by_key(|it| it.pid);
        (named, is_guess)
    }

    /// The result of a call that hits a guard without meaning to. `pkill -f app.py` finds each
    /// execgate whose arguments hold `python app.py`. Bare there would be none, so the signal is
    /// dropped without a word.
    pub fn spares(&self, guard: &Snapshot, standing: Standing) -> Option<CallResult> {
        let guard = listed(guard);
        let is_by_chance = self.aim.finds_by_chance(&guard)
            // The search may stand in a script file, which is not read.
            || standing == Standing::OtherGuard && !self.aim.kills(&guard);
        // `pkill` passes over a process that has gone, and does not count it. `kill` would complain.
        is_by_chance.then_some(match self.is_searching {
            true => CallResult::Fail(Errno::ESRCH),
            false => CallResult::Return(0),
        })
    }
}

fn listed(it: &Snapshot) -> Listed {
    Listed {
        pid: it.pid.as_raw(),
        name: process::name(it.pid),
        argv: process::argv(it.pid),
    }
}

/// Arguments can hold secrets, so of those only the name of a file is shown, as in `node server.js`.
pub fn victim(it: &Snapshot, is_guess: bool) -> Victim {
    let Listed { pid, name, argv } = listed(it);
    let mut arguments = argv.iter().skip(1).take(SCRIPT_WITHIN);
    let script = arguments.find(|word| is_file_for(it.pid, word));
    let name = match script.map(|word| base_name(word)) {
        Some(script) if script != name => format!("{name} {script}"),
        Some(_) | None => name,
    };
    Victim {
        pid,
        name: printable(&name),
        is_guess,
    }
}

fn is_file_for(pid: Pid, word: &str) -> bool {
    process::file(pid, "cwd").join(word).is_file()
}
