//! Makes sure that a person is asked once for a command, however many of its processes come to the
//! gate. After a yes to `npx prisma migrate reset`, nobody is asked again when npx starts prisma.
//!
//! A yes gives a permit for each invocation that was shown. A permit belongs to one process, and
//! moves to whichever process at or below that one next asks the same. It never moves back up, so
//! it follows a shell, a launcher and a wrapper to the real tool, and a second run is asked again.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use execgate_gate::decide::{Question, ScopedInvocation};
use execgate_gate::proc::process::Snapshot;
use execgate_policy::Variables;

const MAX_PERMITS: usize = 1024;

/// A process that asks.
pub struct Claimant {
    /// Itself, then its ancestors.
    pub lineage: Vec<Snapshot>,
    /// The key of its agent command.
    pub command: Option<String>,
    /// Whether it is a shell that has yet to start what it asks about.
    pub is_announcing: bool,
}

impl Claimant {
    pub fn new(question: &Question, command: Option<&str>) -> Self {
        Self {
            lineage: question.lineage.clone(),
            command: command.map(str::to_owned),
            is_announcing: question.is_announced,
        }
    }
}

struct Permit {
    need: ScopedInvocation,
    holder: Snapshot,
    command: Option<String>,
    /// False while only a shell has announced the invocation.
    is_started: bool,
}

#[derive(Default)]
pub struct Permits(VecDeque<Permit>);

impl Permits {
    pub fn grant(&mut self, needs: Vec<ScopedInvocation>, to: &Claimant) {
        let Some(&holder) = to.lineage.first() else {
            return;
        };
        (self.0).retain(|permit| !permit.is_started || permit.holder.is_running());
        self.0.extend(needs.into_iter().map(|need| Permit {
            is_started: !to.is_announcing || need.invocation.text.is_some(),
            need,
            holder,
            command: to.command.clone(),
        }));
        self.0.drain(..self.0.len().saturating_sub(MAX_PERMITS));
    }

    /// Hands `to` the permits that cover some of `needs`, and returns the other needs.
    pub fn pass_on(
        &mut self,
        needs: Vec<ScopedInvocation>,
        to: &Claimant,
    ) -> Vec<ScopedInvocation> {
        let (mut taken, mut left) = (Vec::new(), Vec::new());
        for need in needs {
            let fitting = self.0.iter().enumerate();
            let fitting = fitting.filter(|(_, permit)| permit.covers(&need) && permit.reaches(to));
            // A started permit is preferred. Otherwise the real tool behind a wrapper could use up
            // the permit that is meant for the command's next invocation.
            let best = fitting.max_by_key(|(_, permit)| {
                let is_same = permit.need.invocation.words == need.invocation.words;
                (permit.is_started, is_same)
            });
            match best.map(|(at, _)| at).and_then(|at| self.0.remove(at)) {
                Some(permit) => taken.push(permit),
                None => left.push(need),
            }
        }
        for mut permit in taken {
            permit.holder = to.lineage[0];
            permit.is_started |= !to.is_announcing;
            self.0.push_back(permit);
        }
        left
    }
}

impl Permit {
    fn reaches(&self, to: &Claimant) -> bool {
        let holder = &self.holder;
        let is_holder = |p: &Snapshot| p.pid == holder.pid && p.started == holder.started;
        // A shell, or its subshell, can exit before what it put in the background has started.
        let is_orphan = |top: &Snapshot| {
            let is_near = top.started >= holder.started && to.command.is_none()
                || to.command.is_some() && to.command == self.command;
            is_near && !self.is_started
        };
        to.lineage.iter().any(is_holder) || to.lineage.last().is_some_and(is_orphan)
    }

    fn covers(&self, need: &ScopedInvocation) -> bool {
        let (approved, asked) = (&self.need.invocation, &need.invocation);
        // An inner execgate's yes must not count for an outer one's rule of the same name.
        self.need.inner == need.inner
            && (&approved.rule, &approved.terms) == (&asked.rule, &asked.terms)
            && (&approved.folder, &approved.text) == (&asked.folder, &asked.text)
            && is_same_call(&approved.words, &asked.words, self.is_started)
            && self.covers_target(&asked.variables)
    }

    /// The approved program may fill in variables from its own settings, as Debian's `psql` does
    /// with `PGPORT` before it starts the real one. It may not change any that were shown.
    fn covers_target(&self, variables: &Variables) -> bool {
        let approved = &self.need.invocation;
        let may_add = self.is_started && approved.text.is_none();
        (may_add || approved.variables.len() == variables.len())
            && (approved.variables.iter()).all(|(name, value)| variables.get(name) == Some(value))
    }
}

/// Whether `asked` gives the same program the same arguments, perhaps with a launcher gone from
/// in front or an interpreter put there. A program that has started may be a wrapper for any other.
fn is_same_call(approved: &[OsString], asked: &[OsString], is_started: bool) -> bool {
    if approved == asked || is_started && approved.get(1..) == asked.get(1..) {
        return true;
    }
    let is_option = |word: &&OsString| word.as_bytes().starts_with(b"-");
    let script = 1 + asked.iter().skip(1).take_while(is_option).count();
    [0, script].into_iter().any(|at| {
        let Some((program, arguments)) = asked.get(at..).and_then(<[_]>::split_first) else {
            return false;
        };
        let leading = approved.strip_suffix(arguments).unwrap_or_default();
        let Some((named, launcher)) = leading.split_last() else {
            return false;
        };
        let is_path = |word: &OsString| word.as_bytes().contains(&b'/');
        // Without these tests, `db` in `zap -f db now` could pass for a program that zap launches.
        let is_launched = |first: &OsString| {
            !arguments.is_empty()
                && (named == program || !is_path(named))
                && !names(first, &asked[0])
        };
        let is_other_file = at == 0 && is_path(named) && named != program && !is_started;
        names(named, program)
            && (at == 0 || is_path(program))
            && launcher.first().is_none_or(is_launched)
            && !is_other_file
    })
}

/// Whether `path` is the program `name`, or a file of the package of that name.
fn names(name: &OsStr, path: &OsStr) -> bool {
    let stem = |word: &OsStr| {
        let mut parts = word.as_bytes().split(|byte| b".@".contains(byte));
        parts.next().unwrap_or_default().to_vec()
    };
    let wanted = Path::new(name).file_name().map(stem).unwrap_or_default();
    let is_package = path
        .as_bytes()
        .windows(13)
        .any(|part| part == b"node_modules/");
    let parts = Path::new(path).iter().rev();
    !wanted.is_empty()
        && (parts.take(if is_package { 4 } else { 1 })).any(|part| stem(part) == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_yes_follows_launchers_interpreters_and_wrappers_only() {
        for (approved, asked, is_started, covers) in [
            ("zap drop a", "/opt/zap drop a", false, true),
            ("npx zap@5 drop", "node --x /p/.bin/zap drop", true, true),
            (
                "zap drop",
                "node /p/node_modules/zap/build/index.js drop",
                false,
                true,
            ),
            ("bundle exec zap drop", "ruby bin/zap drop", true, true),
            ("zap drop", "zap.real drop", true, true),
            ("zap drop", "other drop", true, true),
            ("zap drop", "other drop", false, false),
            ("./dev/zap drop", "./prod/zap drop", false, false),
            ("zap drop a", "zap drop b", true, false),
            ("zap drop a", "zap drop a b", true, false),
            ("zap drop a", "zap a", true, false),
            ("zap -f dev/db", "zap -f prod/db", true, false),
            ("zap -f db now", "zap -f prod/db now", true, false),
            ("zap --dev drop", "zap drop", true, false),
            ("zap drop", "ssh prod zap drop", true, false),
        ] {
            let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
            let found = is_same_call(&words(approved), &words(asked), is_started);
            assert_eq!(found, covers, "{approved} | {asked}");
        }
    }
}
