//! Says who decides on a process's actions, and tells every execgate around it of the result.

use std::path::Path;
use std::sync::Arc;

use execgate_policy::{
    Decision, Policy, ShellCall, ShellInput, WatchedSignals, execs_in_place, is_harness, quote,
    shell_call,
};
use nix::unistd::Pid;

use super::commands::RunningCommands;
use super::guards;
use super::protocol::{PolicyPlaces, ScopeSettings};
use super::relays::inherited_terminals;
use super::scopes::{InnerScope, Scope, Scopes};
use super::wind_down::WindDown;
use crate::decide::shells::{self, Detour, Substitute};
use crate::decide::{
    AgentCommand, Author, Decider, DescribedAction, Event, Incident, Judgement, Sink, abridged,
    fresh_command_key,
};
use crate::identity::IdentifiedProgram;
use crate::proc::image::LoadedImage;
use crate::proc::privileges::{FileIds, with_file_ids};
use crate::proc::process::{self, Snapshot, Stream};
use crate::proc::roles::{ProcessRole, SharedRoles};
use crate::proc::view;

/// What is to be done with a caller.
pub enum Enforcement {
    Allow,
    /// Refuse it, with this line.
    Refuse(String),
    Substitute(Substitute),
    /// The task is ended: leave the process stopped until it is killed.
    Halt,
}

/// What the role of a process depends on, when it starts a program.
struct ProgramStart<'a> {
    pid: Pid,
    program: &'a IdentifiedProgram,
    words: Vec<String>,
    /// How the program is called, if it is a shell.
    call: Option<ShellCall>,
    argument_count: usize,
    is_agent: bool,
    /// Whether the program is the loaded file itself, and not a script or an applet that this runs.
    /// Only then can it be started again as it was.
    is_image: bool,
}

pub struct Tree {
    pub(super) scopes: Scopes,
    pub(super) roles: SharedRoles,
    pub(super) commands: RunningCommands,
    pub(super) routed_signals: WatchedSignals,
    /// The one command that the whole tree is, unless it holds an agent.
    pub(super) only_command: Option<Arc<AgentCommand>>,
    /// The key for what an agent starts without a shell, which all counts as one command.
    unshelled: String,
    /// The last author's ancestors. The next author is usually its sibling, and then shares them.
    last_lineage: Vec<Snapshot>,
    pub(super) wind_down: WindDown,
    pub(super) persons_terminals: Vec<Stream>,
}

impl Tree {
    pub fn new(
        policy: Policy,
        places: PolicyPlaces,
        settings: ScopeSettings,
        is_command: bool,
    ) -> Self {
        // Our own path is remembered now, because an upgrade can replace the file later.
        view::own_path();
        // Every filter routes `kill(-1, ...)`.
        let routed_signals = policy.watched_signals().max(WatchedSignals::ToEveryone);
        let active = Arc::new(places.activate(policy, &settings, None));
        Self {
            scopes: Scopes {
                top: Scope::new(settings, Some(active), is_command),
                inner: Vec::new(),
            },
            roles: SharedRoles::default(),
            commands: RunningCommands::default(),
            routed_signals,
            only_command: None,
            unshelled: fresh_command_key(),
            last_lineage: Vec::new(),
            wind_down: WindDown::default(),
            persons_terminals: inherited_terminals(),
        }
    }

    /// The static check of the submitted command. Returns whether it may start.
    pub fn check(&mut self, command: &str, sink: &mut dyn Sink) -> bool {
        let decider = self.decider(Pid::this(), None, sink);
        let judgement = decider.decide(DescribedAction::Command(command.to_owned()));
        self.puts_off(Pid::this(), &judgement)
            || self.report(Pid::this(), &judgement, sink).is_none()
    }

    /// Leaves that check for the first exec, which has the command's own folder and variables.
    pub fn check_at_exec(&mut self, command: Option<String>) {
        self.scopes.top.asked_text = command;
    }

    /// If `pid` has submitted shell text that needs approval, notes that the question is to be asked
    /// at the exec which starts the text. Returns whether that is so.
    pub(crate) fn puts_off(&mut self, pid: Pid, judgement: &Judgement) -> bool {
        let (Decision::Ask(_), DescribedAction::Command(text)) =
            (&judgement.decision, &judgement.action)
        else {
            return false;
        };
        let own = self.scopes.inner.iter_mut().rfind(|i| i.holder.pid == pid);
        let top = (pid == Pid::this()).then_some(&mut self.scopes.top);
        let scope = own.map(|inner| &mut inner.scope).or(top);
        scope
            .map(|scope| scope.asked_text = Some(text.clone()))
            .is_some()
    }

    /// Sends an event to the inner execgate with this supervisor.
    pub fn tell(&mut self, supervisor: Pid, event: &Event) {
        let inner = self
            .scopes
            .inner
            .iter_mut()
            .rfind(|i| i.holder.pid == supervisor);
        inner.into_iter().for_each(|inner| inner.send(event));
    }

    /// Called before the first call of `main` is served, and once it has chosen a back end: until
    /// then it is not dumpable, which hides its descriptors from an unprivileged supervisor.
    pub fn begin(&mut self, main: Pid, text: &str, sink: &mut dyn Sink) {
        let top = &mut self.scopes.top;
        top.main = Some(main);
        guards::mark_as_supervisor(&top.settings.workspace);
        if let Some(active) = &top.policy {
            // This only sets the index up, which has to happen before the tree runs anything.
            let _index = active.index();
        }
        if let Some(key) = top.command.clone() {
            let command = AgentCommand::new(key, text.to_owned(), main);
            sink.report(&Event::CommandStarted(Arc::clone(&command)));
            self.only_command = Some(command);
        }
    }

    pub(crate) fn decider(&mut self, pid: Pid, ids: Option<FileIds>, sink: &dyn Sink) -> Decider {
        let mut decider = Decider {
            pid,
            ids,
            policies: self.scopes.top.in_force().into_iter().collect(),
            roles: self.roles.clone(),
            reports_allowed: sink.wants_allowed(),
            submitted: self.scopes.top.submitted(pid),
            needs_following: ids.is_some(),
        };
        // Finding a process's ancestors is costly, so it is left out where nothing depends on it.
        let matters =
            |i: &InnerScope| i.scope.policy.is_some() || i.wants_allowed || !i.scope.has_run;
        if self.scopes.inner.iter().any(matters) {
            let lineage = process::lineage(pid);
            for at in self.scopes.enclosing(lineage.as_deref()) {
                let inner = &mut self.scopes.inner[at];
                if lineage.as_deref().and_then(|lineage| inner.depth(lineage)) == Some(1) {
                    inner.scope.main.get_or_insert(pid);
                }
                decider.policies.extend(inner.scope.in_force());
                decider.submitted = decider.submitted.or(inner.scope.submitted(pid));
                decider.reports_allowed |= inner.wants_allowed;
                decider.needs_following |= inner.traces_signals;
            }
        }
        decider
    }

    /// The `lineage` is looked up unless it is given.
    pub(crate) fn author(
        &mut self,
        thread: Pid,
        lineage: Option<Vec<Snapshot>>,
        sink: &mut dyn Sink,
    ) -> Author {
        let lineage = lineage
            .or_else(|| process::lineage_beside(thread, &self.last_lineage))
            .unwrap_or_default();
        self.last_lineage.clone_from(&lineage);
        let mut rights = self.scopes.top.settings.rights.clone();
        for inner in self.scopes.around(&lineage) {
            rights.narrow(&inner.scope.settings.rights);
        }
        let command = self.command_of(&lineage, || quoted(&process::argv(thread)), sink);
        let is_known = |process: &Snapshot| {
            self.scopes.top.main == Some(process.pid) || self.roles.lock().role(process).is_some()
        };
        let nearest = &self.scopes.nearest(&lineage).settings;
        Author {
            thread,
            is_orphan: command.is_none() && !lineage.iter().any(is_known),
            command,
            task: nearest.task.clone(),
            workspace: nearest.workspace.clone(),
            rights,
            lineage,
        }
    }

    /// The agent command that `lineage[0]` is part of. A new one is announced, with `text`.
    pub(super) fn command_of(
        &mut self,
        lineage: &[Snapshot],
        text: impl FnOnce() -> String,
        sink: &mut dyn Sink,
    ) -> Option<Arc<AgentCommand>> {
        if self.scopes.top.command.is_some() {
            return self.only_command.clone();
        }
        let (key, first) = self.roles.lock().command(lineage)?;
        self.commands.get(&key).or_else(|| {
            let command = AgentCommand::new(key.clone(), text(), first.pid);
            self.commands.insert(key, Arc::clone(&command), first);
            let event = Event::CommandStarted(Arc::clone(&command));
            sink.report(&event);
            let agents = self
                .scopes
                .around(lineage)
                .filter(|inner| inner.scope.command.is_none());
            agents.for_each(|inner| inner.send(&event));
            Some(command)
        })
    }

    /// Notes what an exec makes of its process, reports the decision, and says how it is enforced.
    pub(crate) fn conclude(
        &mut self,
        pid: Pid,
        judgement: &Judgement,
        sink: &mut dyn Sink,
    ) -> Enforcement {
        let mut substitute = None;
        if let DescribedAction::Exec(image) = &judgement.action {
            if sink.has_ended() && !self.is_shutting_down(pid, judgement) {
                return self.halt(pid);
            }
            if let Some(program) = &judgement.program {
                substitute =
                    with_file_ids(judgement.ids, || self.on_start(pid, program, image, sink));
            }
        }
        match self.report(pid, judgement, sink) {
            None => {
                if let (None, DescribedAction::Exec(image), Some(program)) =
                    (&substitute, &judgement.action, &judgement.program)
                {
                    substitute = self.preparer_for(pid, program, image);
                }
                substitute.map_or(Enforcement::Allow, Enforcement::Substitute)
            }
            Some(line) if !sink.has_ended() => Enforcement::Refuse(line),
            Some(line) => {
                // An inner execgate whose text is refused reads its events only once.
                self.tell(pid, &Event::TaskEnded(line));
                self.halt(pid)
            }
        }
    }

    /// Returns the shim, if this is a shell that an agent has started.
    fn on_start(
        &mut self,
        pid: Pid,
        program: &IdentifiedProgram,
        image: &LoadedImage,
        sink: &dyn Sink,
    ) -> Option<Substitute> {
        let start = self.program_start(pid, program, image);
        let (detour, count) = (self.detour(&start), start.argument_count);
        // Each job of a shell that is typed into is a command, and so that shell must not be one.
        let is_prompt_to_come = detour.is_needed()
            && start
                .call
                .as_ref()
                .is_some_and(|call| call.input == ShellInput::Stdin);
        if image.verified && !is_prompt_to_come {
            self.note_role(start);
        }
        if detour.is_needed() && !detour.may_detach {
            self.roles.lock().set_stand_in(pid);
        }
        detour
            .is_needed()
            .then(|| detour.substitute(program, count, sink))
    }

    /// Marks agents and shells.
    fn note_role(&mut self, start: ProgramStart) {
        let ProgramStart {
            pid,
            program,
            words,
            call,
            is_agent,
            is_image,
            ..
        } = start;
        let role = match call.as_ref().map(|call| (&call.input, call.interactive)) {
            Some((ShellInput::Stdin, typed)) if typed || shells::is_terminal(pid, 0) => {
                Some(ProcessRole::Prompt)
            }
            _ if is_agent && !self.detaches_commands() => Some(ProcessRole::Agent),
            _ if is_harness(&program.path, &words) => Some(ProcessRole::Harness),
            _ if is_agent => Some(ProcessRole::Agent),
            Some((ShellInput::Command(_), _)) => Some(ProcessRole::Command),
            Some((ShellInput::Stdin, _)) => {
                let is_marked = Snapshot::of(pid).and_then(|own| self.roles.lock().role(&own));
                is_marked.is_none().then_some(ProcessRole::Prompt)
            }
            _ => None,
        };
        self.set_oom_score(pid, role);
        if let Some(role) = role {
            self.roles
                .lock()
                .set(pid, role, call.map(|_| program.as_ancestor()));
        }
        let is_unmarked = role.is_none() || role == Some(ProcessRole::Agent) && !program.is_shell();
        if is_unmarked && (!is_image || program.has_name(execs_in_place)) {
            self.roles.lock().set_image(pid, program.as_ancestor());
        }
    }

    /// Whether this is an agent's shell call that will come again behind the shim.
    pub(crate) fn is_bound_for_shim(&self, pid: Pid, judgement: &Judgement) -> bool {
        let (DescribedAction::Exec(image), Some(program)) = (&judgement.action, &judgement.program)
        else {
            return false;
        };
        image.verified
            && self
                .detour(&self.program_start(pid, program, image))
                .may_detach
    }

    fn program_start<'a>(
        &self,
        pid: Pid,
        program: &'a IdentifiedProgram,
        image: &LoadedImage,
    ) -> ProgramStart<'a> {
        let words = program.words();
        ProgramStart {
            pid,
            program,
            call: program.is_shell().then(|| shell_call(&words)),
            words,
            argument_count: image.argv.len(),
            is_agent: self.scopes.all().any(|scope| scope.agent() == Some(pid)),
            is_image: program.path == image.file.path && image.called == Path::new(&program.called),
        }
    }

    fn detour(&self, start: &ProgramStart) -> Detour {
        let call = start
            .call
            .as_ref()
            .filter(|_| start.is_image && !start.is_agent);
        let Some(call) = call.filter(|call| call.input != ShellInput::Nothing) else {
            return Detour::default();
        };
        Detour {
            may_detach: matches!(call.input, ShellInput::Command(_))
                && !call.interactive
                && self.detaches_commands()
                && self.may_detach(start.pid)
                && shells::can_be_job(start.pid),
            masked: self.streams_to_mask(start.pid, &start.program.as_ancestor()),
        }
    }

    fn detaches_commands(&self) -> bool {
        self.scopes.all().any(Scope::detaches_commands)
    }

    fn may_detach(&self, pid: Pid) -> bool {
        process::lineage(pid).is_some_and(|lineage| {
            self.scopes.nearest(&lineage).detaches_commands()
                && self.roles.lock().is_agents_own(&lineage)
        })
    }

    /// Tells this execgate and every inner one around `pid`. Returns a refusal's line.
    fn report(&mut self, pid: Pid, judgement: &Judgement, sink: &mut dyn Sink) -> Option<String> {
        let program = judgement
            .program
            .as_ref()
            .filter(|_| matches!(judgement.action, DescribedAction::Exec(_)));
        let may_start_command = self.scopes.top.command.is_none()
            && program.is_some_and(|program| program.is_shell() || self.roles.lock().has_prompt);
        let needs_lineage = judgement.origin.is_some() || may_start_command;
        let lineage = needs_lineage
            .then(|| process::lineage(pid))
            .flatten()
            .unwrap_or_default();
        if let Some(program) = program.filter(|_| may_start_command) {
            self.command_of(&lineage, || command_text(program), sink);
        }
        let line = self
            .incident(judgement, &lineage)
            .and_then(|incident| self.publish(incident, &lineage, sink));
        // A refusal holds even if there was nothing to report it with.
        let line = line.or_else(|| match &judgement.decision {
            Decision::Ask(rule) | Decision::Deny(rule) => Some(rule.to_string()),
            Decision::Allow | Decision::Warn(_) => None,
        });
        if line.is_none() && matches!(judgement.action, DescribedAction::Exec(_)) {
            let scopes = self.scopes.inner.iter_mut().map(|inner| &mut inner.scope);
            for scope in scopes.chain([&mut self.scopes.top]) {
                scope.has_run |= scope.main == Some(pid);
            }
        }
        line
    }

    /// None if there is nothing to report.
    pub(crate) fn incident(&self, judgement: &Judgement, lineage: &[Snapshot]) -> Option<Incident> {
        let origin = judgement.origin.clone()?;
        let matched = judgement.decision.rule().map(|rule| rule.argv.clone());
        Some(Incident {
            decision: judgement.decision.clone(),
            layer: judgement.layer(),
            argv: matched.or_else(|| Some(judgement.program.as_ref()?.words()))?,
            origin,
            command: self.command_key(&self.scopes.top, lineage),
            is_first: !self.scopes.top.has_run,
            line: None,
        })
    }

    pub(super) fn command_key(&self, scope: &Scope, lineage: &[Snapshot]) -> String {
        let own = || Some(self.roles.lock().command(lineage)?.0);
        scope
            .command
            .clone()
            .or_else(own)
            .unwrap_or_else(|| self.unshelled.clone())
    }

    fn publish(
        &mut self,
        mut incident: Incident,
        lineage: &[Snapshot],
        sink: &mut dyn Sink,
    ) -> Option<String> {
        let line = sink.report(&Event::Decided(incident.clone().into()));
        // A refusal stands even if the sink gives no line for it.
        incident.line = match &mut incident.decision {
            Decision::Allow | Decision::Warn(_) => None,
            Decision::Ask(rule) | Decision::Deny(rule) => {
                let line = line.unwrap_or_else(|| rule.to_string());
                // The event has to fit into the pipe, because a refused inner execgate reads only once.
                rule.argv = abridged(&rule.argv);
                incident.argv.clone_from(&rule.argv);
                incident.origin.command = abridged(incident.origin.command.as_slice()).pop();
                Some(line)
            }
        };
        for at in 0..self.scopes.inner.len() {
            let inner = &self.scopes.inner[at];
            let is_wanted = inner.wants_allowed || incident.decision != Decision::Allow;
            if let Some(depth) = inner.depth(lineage).filter(|_| is_wanted) {
                incident.command = self.command_key(&inner.scope, &lineage[..depth]);
                // While the command waits for approval, its approver may be refused something. That
                // is not the command's own first action.
                let is_main = (inner.scope.main).is_none_or(|main| main == lineage[0].pid);
                incident.is_first = !inner.scope.has_run && is_main;
                self.scopes.inner[at].send(&Event::Decided(incident.clone().into()));
            }
        }
        incident.line
    }

    /// Closes the guarded programs that each policy's index holds open.
    pub(crate) fn close_programs(&self) {
        let policies = self.scopes.all().filter_map(|scope| scope.policy.as_ref());
        policies.for_each(|active| active.index().close_files());
    }

    /// Writes what inner execgates have not yet been able to take. Returns whether more is left.
    pub(crate) fn flush_events(&mut self) -> bool {
        self.scopes.inner.iter_mut().for_each(InnerScope::flush);
        self.scopes
            .inner
            .iter()
            .any(|inner| !inner.backlog.is_empty())
    }

    /// The supervisors of inner execgates, which need a moment to record how their trees ended.
    pub fn inner_supervisors(&self) -> Vec<Pid> {
        self.scopes
            .inner
            .iter()
            .map(|inner| inner.holder.pid)
            .collect()
    }
}

fn quoted(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| quote(word)).collect();
    words.join(" ")
}

/// A shell's `-c` text, or else the program's own words.
fn command_text(program: &IdentifiedProgram) -> String {
    let mut words = program.words();
    match program.is_shell().then(|| shell_call(&words).input) {
        Some(ShellInput::Command(at)) => words.swap_remove(at),
        _ => quoted(&words),
    }
}
