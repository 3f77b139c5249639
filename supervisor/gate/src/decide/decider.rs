//! Deciding on one action. This changes nothing, so it can run on any thread.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use execgate_policy::{
    Action, Decision, Executable, HarmfulSignal, Host, MatchedRule, names_harness,
};
use nix::unistd::Pid;

use super::active::ActivePolicy;
use super::event::{DecidedAt, ExecFacts, Origin};
use super::files;
use super::question::ScopedInvocation;
use crate::identity::{IdentifiedProgram, Identifier, plain_name};
use crate::proc::file_call::FileCall;
use crate::proc::image::LoadedImage;
use crate::proc::privileges::{FileIds, with_file_ids};
use crate::proc::process::{self, Snapshot};
use crate::proc::roles::SharedRoles;
use crate::proc::view::{self, ProcessView, TimeLimit, lossy};

pub const UNREADABLE_RULE: &str = "gate.unreadable";
/// Every other caller waits while the gate's own thread decides, so it gives up after this long.
const QUICK: Duration = Duration::from_millis(4);
/// Parsing cannot be given up half way, so longer arguments are not even tried there.
const MAX_QUICK_BYTES: usize = 16 << 10;

/// An action, with all that has been read of it from its caller.
pub enum DescribedAction {
    Exec(LoadedImage),
    Signal {
        target: i32,
        signal: i32,
        /// Whether it is a shell's `kill` builtin, which rules see as the program `kill`.
        is_builtin: bool,
        harm: Option<Box<Harm>>,
    },
    /// Shell text that was submitted to an execgate.
    Command(String),
    File(FileCall),
    /// An exec whose caller could not be read.
    Unreadable(io::Error),
}

impl DescribedAction {
    pub fn harm(&self) -> Option<&Harm> {
        match self {
            Self::Signal { harm, .. } => harm.as_deref(),
            Self::Exec(_) | Self::Command(_) | Self::File(_) | Self::Unreadable(_) => None,
        }
    }
}

/// What a signal would do to processes that are not the agent's.
#[derive(Clone)]
pub struct Harm {
    pub signal: HarmfulSignal,
    /// The victims of this one call.
    pub reached: Vec<Snapshot>,
    /// All those that `signal` names.
    pub named: Vec<Snapshot>,
    /// The key of the sender's agent command.
    pub command: String,
    /// Whether that command has been told already that it may not harm one of `reached`.
    pub is_told: bool,
}

/// A decision, and what was learnt on the way to it.
pub struct Judgement {
    pub decision: Decision,
    /// What the policies ask about.
    pub asked: Vec<ScopedInvocation>,
    pub action: DescribedAction,
    /// The program that an exec is for: the script, rather than its interpreter.
    pub program: Option<IdentifiedProgram>,
    /// Present when there is something to report.
    pub origin: Option<Origin>,
    /// Copied from the [`Decider`], as is `needs_following`.
    pub ids: Option<FileIds>,
    pub needs_following: bool,
}

impl Judgement {
    pub fn layer(&self) -> DecidedAt {
        match self.action {
            DescribedAction::File(_) => DecidedAt::File,
            DescribedAction::Command(_) => DecidedAt::Static,
            _ if self.decision.rule().is_some_and(|rule| rule.in_text) => DecidedAt::Static,
            DescribedAction::Exec(_)
            | DescribedAction::Signal { .. }
            | DescribedAction::Unreadable(_) => DecidedAt::Exec,
        }
    }

    /// Refuses the action for a reason of the gate's own.
    pub fn refuse(&mut self, pid: Pid, rule: &str, message: &str) {
        self.decision = Decision::Deny(MatchedRule::new(rule, message, &process::argv(pid)).into());
        self.origin
            .get_or_insert_with(|| origin(&ProcessView::of(pid)));
    }

    fn refuse_unreadable(&mut self, pid: Pid, why: &str) {
        let message = format!(
            "execgate cannot inspect this process ({why}), so it may not start a program. \
             `execgate doctor` shows what this host allows."
        );
        self.refuse(pid, UNREADABLE_RULE, &message);
    }
}

/// Everything that deciding on one process's actions takes.
#[derive(Clone)]
pub struct Decider {
    pub pid: Pid,
    pub ids: Option<FileIds>,
    /// Outermost first, each with the agent that it was given.
    pub policies: Vec<(Arc<ActivePolicy>, Option<Pid>)>,
    pub roles: SharedRoles,
    pub reports_allowed: bool,
    /// Submitted text whose questions were left for this process's exec.
    pub submitted: Option<String>,
    /// Whether the gate must stay attached to the process and to all that it starts.
    pub needs_following: bool,
}

impl Decider {
    pub fn in_force(&self) -> impl Iterator<Item = &Arc<ActivePolicy>> {
        self.policies.iter().map(|(active, _)| active)
    }

    pub fn hides_files(&self) -> bool {
        self.in_force().any(|active| active.policy.hides_files())
    }

    /// None if it is too much work for the gate's own thread.
    pub fn decide_quickly(&self, action: DescribedAction) -> Option<Judgement> {
        let bytes = match &action {
            DescribedAction::Exec(image) => image.argument_bytes(),
            DescribedAction::Command(text) => text.len(),
            DescribedAction::Signal { .. }
            | DescribedAction::File(_)
            | DescribedAction::Unreadable(_) => return Some(self.decide(action)),
        };
        let limit = TimeLimit::new(QUICK);
        let judgement =
            (bytes <= MAX_QUICK_BYTES).then(|| self.decide_within(action, Some(&limit)));
        judgement.filter(|_| !limit.was_reached())
    }

    pub fn decide(&self, action: DescribedAction) -> Judgement {
        self.decide_within(action, None)
    }

    fn decide_within(&self, action: DescribedAction, limit: Option<&TimeLimit>) -> Judgement {
        let mut judgement = Judgement {
            decision: Decision::Allow,
            asked: Vec::new(),
            action,
            program: None,
            origin: None,
            ids: self.ids,
            needs_following: self.needs_following,
        };
        let consult = || contained(|| self.consult(&mut judgement, limit));
        if let Err(error) = with_file_ids(self.ids, consult) {
            judgement.refuse_unreadable(self.pid, &error.to_string());
        }
        judgement
    }

    /// Takes the strictest decision of all the policies.
    fn consult(&self, judgement: &mut Judgement, limit: Option<&TimeLimit>) -> io::Result<()> {
        let own_environment;
        let environment = match &judgement.action {
            // The shim only carries text to a shell, whose own exec is judged next.
            DescribedAction::Exec(image)
                if view::is_own_verb("shim", &image.file.access, &image.argv) =>
            {
                return Ok(());
            }
            DescribedAction::Exec(image) => &image.environment[..],
            DescribedAction::Command(_) => {
                own_environment = process::read(self.pid, "environ").unwrap_or_default();
                &own_environment
            }
            DescribedAction::Signal { .. } | DescribedAction::File(_) => &[],
            DescribedAction::Unreadable(error) => return Err(io::Error::other(error.to_string())),
        };
        let folders = RefCell::default();
        let view = |agent| ProcessView {
            pid: self.pid,
            environment,
            agent,
            roles: Some(&self.roles),
            limit,
            folders: Some(&folders),
        };
        let mut programs = Vec::new();
        let mut decisions = Vec::new();
        for (active, agent) in &self.policies {
            let view = &view(*agent);
            if let (Some(text), DescribedAction::Exec(_)) = (&self.submitted, &judgement.action) {
                let decided = active.policy.decide_command(text, &active.context(view));
                decisions.push((decided.decision, active.inner));
            }
            let decision = self.put_to(active, &judgement.action, view, &mut programs)?;
            let is_final = matches!(decision, Decision::Deny(_));
            if decision != Decision::Allow {
                decisions.push((decision, active.inner));
            }
            if is_final {
                break;
            }
            if let Some(harm) = judgement.action.harm() {
                let action = Action::HarmfulSignal(&harm.signal);
                let decision = active.policy.decide(&action, &active.context(view));
                decisions.push((decision, active.inner));
            }
        }
        let agent = self.policies.first().and_then(|(_, agent)| *agent);
        let is_reported = decisions
            .iter()
            .any(|(decision, _)| *decision != Decision::Allow)
            || matches!(&judgement.action, DescribedAction::Exec(image) if self.reports_allowed || !image.verified);
        judgement.origin =
            is_reported.then(|| origin_of(&judgement.action, &programs, &view(agent)));
        if let (Some(origin), Some(text)) = (&mut judgement.origin, &self.submitted) {
            origin.command = Some(text.clone());
        }
        for (decision, inner) in decisions {
            judgement.add(decision, inner);
        }
        // Retries are counted by rule and program. For a file change the policy knows only the file, so
        // the program is filled in here.
        if let (
            DescribedAction::File(_),
            Decision::Warn(rule) | Decision::Ask(rule) | Decision::Deny(rule),
        ) = (&judgement.action, &mut judgement.decision)
        {
            rule.program = plain_name(process::image(self.pid).unwrap_or_default().as_os_str());
        }
        judgement.program = programs.pop();
        Ok(())
    }

    /// Asks one policy. `programs` become those that it took the action to be.
    fn put_to(
        &self,
        active: &ActivePolicy,
        action: &DescribedAction,
        view: &ProcessView,
        programs: &mut Vec<IdentifiedProgram>,
    ) -> io::Result<Decision> {
        let (policy, context) = (&active.policy, &active.context(view));
        Ok(match action {
            DescribedAction::Exec(image) => {
                *programs = Identifier::new(policy, &mut active.index(), view).identify(image)?;
                // What execgate adds to a harness's arguments must not get it refused.
                let is_agent = view.agent == Some(self.pid)
                    || names_harness(&image.called, &image.argv)
                        && view.is_being_prepared(&image.called);
                let decide = |exec: &Executable| policy.decide(&Action::Exec(exec), context);
                let decision = with_executable(programs, None, is_agent, decide);
                match programs.last() {
                    Some(program)
                        if !image.verified
                            && !image.is_rejected
                            && policy.settings().gate.refuse_unverified =>
                    {
                        decision.strictest(unverified(program))
                    }
                    _ => decision,
                }
            }
            DescribedAction::Signal {
                is_builtin: false, ..
            } => Decision::Allow,
            &DescribedAction::Signal { target, signal, .. } => {
                *programs = vec![kill_program(target, signal)];
                policy.decide(&Action::Signal { signal, target }, context)
            }
            DescribedAction::Command(text) => policy.decide_command(text, context).decision,
            DescribedAction::File(call) => files::decide(active, call, view),
            DescribedAction::Unreadable(error) => return Err(error.kind().into()),
        })
    }
}

/// Calls `decide` with the last of `programs`, linked to the ones that run it.
fn with_executable(
    programs: &[IdentifiedProgram],
    interpreter: Option<&Executable>,
    is_agent: bool,
    decide: impl FnOnce(&Executable) -> Decision,
) -> Decision {
    match programs.split_first() {
        Some((first, rest)) => {
            let exec = first.executable(interpreter, is_agent);
            with_executable(rest, Some(&exec), is_agent, decide)
        }
        None => decide(interpreter.expect("an exec has a program")),
    }
}

/// How a shell's `kill` builtin is logged.
fn kill_program(target: i32, signal: i32) -> IdentifiedProgram {
    let argv = ["kill".to_owned(), format!("-{signal}"), target.to_string()];
    IdentifiedProgram {
        called: "kill".into(),
        path: "/bin/kill".into(),
        names: vec!["kill".into()],
        argv: argv.map(OsString::from).into(),
    }
}

fn unverified(program: &IdentifiedProgram) -> Decision {
    let message = "An exec under a debugger cannot be confirmed. Run it without gdb or strace.";
    Decision::Deny(MatchedRule::new("gate.refuse_unverified", message, &program.words()).into())
}

fn origin(view: &ProcessView) -> Origin {
    Origin {
        pid: Some(view.pid.as_raw().unsigned_abs()),
        parent: Snapshot::of(view.pid).map(|own| own.parent.as_raw().unsigned_abs()),
        cwd: view.cwd().map(lossy),
        ..Origin::default()
    }
}

fn origin_of(
    action: &DescribedAction,
    programs: &[IdentifiedProgram],
    view: &ProcessView,
) -> Origin {
    let mut origin = origin(view);
    match action {
        DescribedAction::Command(text) => origin.command = Some(text.clone()),
        DescribedAction::Signal {
            is_builtin: false, ..
        }
        | DescribedAction::File(_)
        | DescribedAction::Unreadable(_) => {
            origin.program = process::image(view.pid).map(lossy);
        }
        DescribedAction::Exec(_) | DescribedAction::Signal { .. } => {
            origin.verified = !matches!(action, DescribedAction::Exec(image) if !image.verified);
            origin.program = programs.last().map(|program| lossy(&program.path));
            origin.exec = ExecFacts::new(programs, view.agent == Some(view.pid), &view.parents());
        }
    }
    origin
}

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread would only fail one call.
pub fn is_contained() -> bool {
    IS_CONTAINED.get()
}

/// Turns a panic in `work` into an error, so that it fails one call and not the whole tree's gate.
pub fn contained<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let before = IS_CONTAINED.replace(true);
    let done = catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(before);
    done.unwrap_or_else(|_| Err(io::Error::other("an internal error; please report it")))
}
