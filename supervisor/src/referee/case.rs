//! Judging one exec. This changes nothing, so it can run on any thread.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use execgate_policy::{Context, Exec, Policy, Refusal, Verdict};
use nix::unistd::Pid;

use super::marks::Marks;
use crate::gate::{Load, Owner, as_owner};
use crate::identity::{Identifier, Index, Program};
use crate::process::{self, Snapshot};
use crate::refusal::Origin;
use crate::view::{self, Caller};

pub const UNREADABLE_RULE: &str = "gate.unreadable";

/// A policy and the places that it speaks of.
pub struct Rules {
    pub policy: Policy,
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
    pub protected: Vec<PathBuf>,
    pub search_path: Vec<PathBuf>,
    pub index: OnceLock<Mutex<Index>>,
}

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Rules {
    /// Built on first use, which must come before anything in the tree runs.
    pub fn index(&self) -> &Mutex<Index> {
        self.index
            .get_or_init(|| Mutex::new(Index::new(&self.policy, &self.search_path)))
    }

    fn context<'a>(&'a self, caller: &'a Caller) -> Context<'a> {
        Context {
            workspace: &self.workspace,
            home: self.home.as_deref(),
            protected: &self.protected,
            host: caller,
        }
    }
}

/// Everything that judging one process takes.
pub struct Case {
    pub pid: Pid,
    pub owner: Option<Owner>,
    /// The rules in force, outermost first, each with the agent that it was given.
    pub rules: Vec<(Arc<Rules>, Option<Pid>)>,
    pub marks: Arc<Mutex<Marks>>,
    pub logs_allowed: bool,
    pub needs_following: bool,
}

#[derive(Default)]
pub struct Finding {
    /// The program that the exec is for: the script, rather than its interpreter.
    pub program: Option<Program>,
    pub refusal: Option<Refusal>,
    /// Present when there is something to log.
    pub origin: Option<Origin>,
    pub is_confirmed: bool,
    pub owner: Option<Owner>,
    /// The number of arguments, if the program is the loaded image and can be started again as it was.
    pub repeatable: Option<usize>,
    pub needs_following: bool,
}

impl Finding {
    pub fn unreadable(pid: Pid, error: &io::Error) -> Self {
        let message = format!(
            "execgate cannot inspect this process ({error}), so it may not start a program. \
             `execgate doctor` shows what this host allows."
        );
        Self {
            refusal: Some(Refusal::new(UNREADABLE_RULE, &message, &process::argv(pid))),
            origin: Some(Origin {
                pid: Some(pid.as_raw().unsigned_abs()),
                ..Origin::default()
            }),
            ..Self::default()
        }
    }

    pub fn is_refusal(&self) -> bool {
        self.refusal.is_some()
    }
}

/// Calls `judge` with the last of `programs`, linked to the ones that run it.
fn with_exec<T>(
    programs: &[Program],
    interpreter: Option<&Exec>,
    is_agent: bool,
    judge: impl FnOnce(&Exec) -> T,
) -> Option<T> {
    let (first, rest) = programs.split_first()?;
    let exec = Exec {
        called: &first.called,
        path: &first.path,
        names: &first.names,
        argv: &first.argv,
        interpreter,
        is_agent,
    };
    if rest.is_empty() {
        Some(judge(&exec))
    } else {
        with_exec(rest, Some(&exec), is_agent, judge)
    }
}

fn refusal_of(verdict: Verdict) -> Option<Refusal> {
    match verdict {
        Verdict::Deny(refusal) => Some(*refusal),
        Verdict::Allow | Verdict::Defer(_) => None,
    }
}

impl Case {
    fn caller<'a>(&'a self, environment: &'a [u8], agent: Option<Pid>) -> Caller<'a> {
        Caller {
            pid: self.pid,
            environment,
            agent,
            marks: Some(&self.marks),
        }
    }

    pub fn examine(&self, load: &Load) -> Finding {
        if view::is_own_verb("shim", &load.image.access, &load.argv) {
            // It only carries text to a shell, whose own exec is judged next.
            return Finding {
                needs_following: self.needs_following,
                ..Finding::default()
            };
        }
        let mut finding = self.judge(&load.environment, load.verified, |rules, caller| {
            let (policy, index) = (&rules.policy, &mut *lock(rules.index()));
            Identifier {
                policy,
                index,
                caller,
                programs: Vec::new(),
            }
            .identify(load)
        });
        (finding.is_confirmed, finding.owner) = (load.verified, self.owner);
        let is_image = |program: &Program| {
            program.path == load.image.path && load.called == Path::new(&program.called)
        };
        finding.repeatable = finding
            .program
            .as_ref()
            .is_some_and(is_image)
            .then_some(load.argv.len());
        finding
    }

    /// Judges a shell's `kill` builtin as the program of that name.
    pub fn examine_builtin(&self, argv: &[String]) -> Finding {
        self.judge(&[], true, |_, _| {
            let (called, names) = (argv[0].clone(), argv[..1].to_vec());
            let path = PathBuf::from("/bin").join(&called);
            Ok(vec![Program {
                called,
                path,
                names,
                argv: argv.to_vec(),
            }])
        })
    }

    fn judge(
        &self,
        environment: &[u8],
        verified: bool,
        identify: impl Fn(&Rules, &Caller) -> io::Result<Vec<Program>>,
    ) -> Finding {
        let mut finding = Finding {
            needs_following: self.needs_following,
            ..Finding::default()
        };
        let judged = contained(self.owner, || {
            let mut programs = Vec::new();
            for (rules, agent) in &self.rules {
                let caller = self.caller(environment, *agent);
                programs = identify(rules, &caller)?;
                finding.refusal = with_exec(&programs, None, *agent == Some(self.pid), |exec| {
                    let refusal =
                        refusal_of(rules.policy.judge_exec(exec, &rules.context(&caller)));
                    let must_verify = rules.policy.settings().gate.refuse_unverified;
                    refusal.or_else(|| (must_verify && !verified).then(|| unverified(exec)))
                })
                .flatten();
                if finding.is_refusal() {
                    break;
                }
            }
            if finding.is_refusal() || self.logs_allowed || !verified {
                finding.origin = self.origin(&programs, environment, verified);
            }
            finding.program = programs.pop();
            Ok(())
        });
        judged.map_or_else(|error| Finding::unreadable(self.pid, &error), |()| finding)
    }

    fn origin(&self, programs: &[Program], environment: &[u8], verified: bool) -> Option<Origin> {
        let agent = self.rules.first()?.1;
        let parent = Snapshot::of(self.pid).map_or(0, |own| own.parent.as_raw().unsigned_abs());
        let (pid, caller) = (
            self.pid.as_raw().unsigned_abs(),
            self.caller(environment, agent),
        );
        with_exec(programs, None, agent == Some(self.pid), |exec| {
            Origin::of_exec(pid, parent, exec, &caller, verified)
        })
    }

    /// The static check of text that was submitted to this process.
    pub fn check(&self, command: &str) -> Finding {
        as_owner(self.owner, || {
            let environment = process::read(self.pid, "environ").unwrap_or_default();
            let caller = self.caller(&environment, None);
            let refusal = self.rules.iter().find_map(|(rules, _)| {
                refusal_of(rules.policy.check(command, &rules.context(&caller)))
            });
            let cwd = execgate_policy::Host::cwd(&caller);
            let mut origin = Origin::of_command(command, cwd.as_deref());
            origin.pid = Some(self.pid.as_raw().unsigned_abs());
            origin.parent = Snapshot::of(self.pid).map(|own| own.parent.as_raw().unsigned_abs());
            Finding {
                refusal,
                origin: Some(origin),
                ..Finding::default()
            }
        })
    }
}

fn unverified(exec: &Exec) -> Refusal {
    let message = "An exec under a debugger cannot be confirmed. Run it without gdb or strace.";
    Refusal::new("gate.refuse_unverified", message, exec.argv)
}

thread_local! {
    static IS_JUDGING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread would only refuse one exec.
pub fn is_judging() -> bool {
    IS_JUDGING.get()
}

/// A fault in judging one exec refuses that exec, and does not take the tree's gate down.
fn contained(owner: Option<Owner>, judge: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    IS_JUDGING.set(true);
    let judged = as_owner(owner, || catch_unwind(AssertUnwindSafe(judge)));
    IS_JUDGING.set(false);
    judged.unwrap_or_else(|_| Err(io::Error::other("an internal error; please report it")))
}
