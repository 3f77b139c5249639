//! The programs above a judged process, as rules see them.
//!
//! A tool may start a shell and exit at once, as release-it does to roll back. So the ancestors by
//! which a shell's text was judged are noted, and hold for all that the shell goes on to do.

use execgate_policy::Process;
use nix::unistd::Pid;

use super::process::{self, Snapshot};
use super::roles::StartedHarness;
use super::view::{ProcessView, is_own_verb};

/// A program that an ancestor runs or ran. Each policy has its own agent, which is known by this id.
pub type Ancestor = (Option<Pid>, Process);

/// See [`execgate_policy::Host::parents`].
pub fn of(view: &ProcessView) -> Vec<Process> {
    let lineage = process::lineage(view.pid).unwrap_or_default();
    let Some((own, above)) = lineage.split_first() else {
        return Vec::new();
    };
    let noted = |process: &Snapshot| view.roles?.lock().starters(process).cloned();
    let starters = noted(own).unwrap_or_else(|| {
        let mut found = Vec::new();
        for ancestor in above {
            found.extend(programs(view, ancestor, true));
            if let Some(rest) = noted(ancestor) {
                found.extend(rest);
                break;
            }
        }
        if let Some(roles) = view.roles.filter(|_| process::runs_shell(own.pid)) {
            roles.lock().set_starters(own.pid, found.clone());
        }
        found
    });
    let marked = |(pid, program): Ancestor| Process {
        is_agent: program.is_agent || pid.is_some() && pid == view.agent,
        ..program
    };
    programs(view, own, false)
        .chain(starters)
        .map(marked)
        .collect()
}

/// What one process runs now, if that is wanted, and what it ran before an exec in place.
fn programs(
    view: &ProcessView,
    process: &Snapshot,
    wants_present: bool,
) -> impl Iterator<Item = Ancestor> + use<> {
    let pid = process.pid;
    let is_agent = view.started_harness(process) == Some(StartedHarness::Agent);
    let now = wants_present.then(|| Process {
        path: process::image(pid).unwrap_or_default(),
        argv: process::argv(pid),
        is_agent,
    });
    let (script, shell) = view.roles.map_or((None, None), |roles| {
        let roles = roles.lock();
        (roles.image(process).cloned(), roles.shell(process).cloned())
    });
    let script = script.filter(|script| now.as_ref().is_none_or(|now| now.path != script.path));
    // A shell that has exec'd its last command in place still counts as its parent.
    let shell = shell.filter(|shell| {
        (now.as_ref()).is_none_or(|now| (&now.path, &now.argv) != (&shell.path, &shell.argv))
    });
    let now = now.filter(|now| !is_own_verb("shim", &process::file(pid, "exe"), &now.argv));
    let shell = shell.map(|shell| Process { is_agent, ..shell });
    [(Some(pid), now), (None, script), (Some(pid), shell)]
        .into_iter()
        .filter_map(|(pid, program)| Some((pid, program?)))
}
