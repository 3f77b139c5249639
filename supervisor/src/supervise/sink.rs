//! What one execgate makes of its tree's events: the log, retry counts and its reply's refusals.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use execgate_gate::decide::{Answer, Author, Event, Incident, Keeping, Question, Responder, Sink};
use execgate_gate::proc::file_call::FileCall;
use execgate_gate::proc::process::Snapshot;
use execgate_gate::proc::rights::Rights;
use execgate_policy::{Decision, MatchedRule};
use nix::unistd::Pid;

use super::history::TreeHistory;
use super::keeping::TreeSteps;
use super::plan::Plan;
use crate::asking::Asker;
use crate::config::setup::Setup;
use crate::outermost::hook_folders::HookFolders;
use crate::outermost::{Request, job_owner, send_reply};
use crate::recording::recorder::Recorder;
use crate::recording::secrets::is_first_mask;
use crate::recording::undo_entry;
use crate::secrets::Secrets;
use crate::store::jobs::{self, Denial};

/// A reply lists at most this many refusals. The audit log has them all.
const MAX_DENIALS: usize = 100;

pub struct SupervisorSink {
    /// None where an enclosing supervisor records the very same things.
    recorder: Option<Recorder>,
    counts_retries: bool,
    pub steps: TreeSteps,
    pub asker: Asker,
    pub history: TreeHistory,
    pub denials: Vec<Denial>,
    pub denials_omitted: u64,
    /// The line of the refusal that kept anything from running.
    pub blocked: Option<String>,
    /// The line of the refusal that ended the task.
    pub ended: Option<String>,
    /// Why the audit log has begun to lose entries, until somebody has been told.
    pub log_fault: Option<String>,
    /// A yes for the task holds for all its parts, so questions are asked in its name.
    task: Option<String>,
    /// Its name as an owner of jobs.
    owner: String,
    state_dir: PathBuf,
    /// Configured commands that are still running. They are children, but not part of the tree.
    pub callbacks: Vec<Pid>,
    pub has_waited_for_job: bool,
    pub hook_folders: HookFolders,
}

impl SupervisorSink {
    /// An inner execgate must not record what the enclosing one records already. So if they share a
    /// task or an audit log, that is taken out of `setup`.
    pub fn open(setup: &mut Setup, rights: Rights, plan: &Plan) -> Result<Self> {
        let is_command = plan.is_command;
        let asker = Asker::new(setup, &plan.asking, plan.submitted.as_deref())?;
        let steps = TreeSteps::new(setup, rights, is_command.then_some(&plan.description));
        let owner = job_owner::name(setup.task.as_deref(), setup.policy.hash());
        let history = TreeHistory::new(setup, plan);
        let mut is_covered = false;
        if let Some(around) = &setup.enclosing {
            if setup.task == around.task {
                setup.task = None;
            }
            let same_log = around.is_usual_log(&setup.audit_file);
            is_covered =
                same_log && setup.task.is_none() && setup.policy.sources() == around.policy;
            if same_log {
                (setup.audit_file, setup.audit_allowed) = ("/dev/null".into(), false);
            }
        }
        let mut recorder = (!is_covered).then(|| Recorder::new(setup));
        let mut ended = None;
        if let Some(recorder) = &mut recorder {
            if setup.audit_chosen || setup.audit_allowed {
                recorder.open_log()?;
            }
            ended = recorder.ended()?;
            if is_command && ended.is_none() {
                recorder.start_only_command();
            }
        }
        Ok(Self {
            recorder,
            counts_retries: setup.task.is_some(),
            steps,
            asker,
            history,
            denials: Vec::new(),
            denials_omitted: 0,
            blocked: None,
            ended: ended.map(|why| format!("execgate: {why}")),
            log_fault: None,
            task: setup.task.clone(),
            owner,
            state_dir: setup.state_dir.clone(),
            callbacks: Vec::new(),
            has_waited_for_job: false,
            hook_folders: HookFolders::default(),
        })
    }

    /// Moves the open questions on, or withdraws them if the tree is gone.
    pub fn follow_questions(&mut self, is_tree_gone: bool) {
        match is_tree_gone {
            true => self.asker.close(self.recorder.as_mut()),
            false => self.asker.look(self.recorder.as_mut()),
        }
        let is_new = |pid: &Pid| !self.callbacks.contains(pid);
        let approvers: Vec<_> = self.asker.children().filter(is_new).collect();
        self.callbacks.extend(approvers);
    }

    /// Records a refusal and returns the line for the agent.
    fn refuse(&mut self, refusal: &MatchedRule, incident: &Incident) -> String {
        let Incident {
            layer,
            origin,
            command,
            ..
        } = incident;
        let refusal = &Secrets::current().mask_match(refusal);
        let recorded = self
            .recorder
            .as_mut()
            .map(|recorder| recorder.refused(refusal, *layer, origin, command));
        let own = recorded.as_ref().map(|recorded| recorded.line.clone());
        let line = match self.counts_retries {
            true => own.or_else(|| incident.line.clone()),
            false => incident.line.clone().or(own),
        };
        let line = line.unwrap_or_else(|| refusal.to_string());
        if let Some(recorded) = recorded {
            let started = recorded
                .callbacks
                .iter()
                .map(|&id| Pid::from_raw(id.cast_signed()));
            self.callbacks.extend(started);
            if recorded.ended {
                // What is refused while the tree winds down is not the cause.
                self.ended.get_or_insert_with(|| line.clone());
            }
        }
        if incident.is_first {
            self.blocked = Some(line.clone());
        }
        if self.denials.len() < MAX_DENIALS {
            self.denials.push(Denial::new(*layer, refusal));
        } else {
            self.denials_omitted += 1;
        }
        line
    }
}

/// An agent can set variables of its own, whose values must not get into the records.
fn learn_secrets_in(event: &Event) {
    match event {
        Event::CommandStarted(command) => {
            Secrets::current().learn_environment(command.pid, |value| command.text.contains(value))
        }
        Event::Decided(incident) => {
            let is_word = |value: &str| incident.argv.iter().any(|word| word.contains(value));
            if let Some(pid) = incident.origin.pid {
                Secrets::current().learn_environment(Pid::from_raw(pid.cast_signed()), is_word);
            }
        }
        Event::WaitsForJob(..) | Event::Asking(_) | Event::TaskEnded(_) => {}
    }
}

impl Sink for SupervisorSink {
    fn report(&mut self, event: &Event) -> Option<String> {
        learn_secrets_in(event);
        self.history.on_event(event);
        match event {
            Event::Decided(incident) => match &incident.decision {
                Decision::Ask(refusal) | Decision::Deny(refusal) => {
                    return Some(self.refuse(refusal, incident));
                }
                // A full disk must not stop allowed work.
                Decision::Allow | Decision::Warn(_) => {
                    let recorder = self.recorder.as_mut()?;
                    // A sandbox makes every exec unverified, and nobody asked for those entries.
                    let is_wanted = recorder.logs_allowed() || incident.decision.rule().is_some();
                    if let (Err(fault), true) = (recorder.passed(incident), is_wanted) {
                        self.log_fault = Some(format!("{fault:#}"));
                    }
                }
            },
            Event::CommandStarted(command) => {
                self.steps.on_command(command);
                let counting = self
                    .recorder
                    .as_mut()
                    .filter(|recorder| recorder.is_counting());
                counting?.command_started(&command.key);
            }
            Event::WaitsForJob(..) => self.has_waited_for_job = true,
            Event::Asking(order) => self.asker.on_event(order),
            Event::TaskEnded(line) => self.ended = Some(line.clone()),
        }
        None
    }

    fn wants_allowed(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::logs_allowed)
    }

    fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    fn knows_secrets(&self) -> bool {
        Secrets::current().knows_any()
    }

    fn ask(&mut self, question: Question, author: &Author, reply: Responder<Answer>) {
        Secrets::current().learn_environment(author.thread, |_| true);
        if let Some(recorder) = &mut self.recorder {
            (self.asker).ask(
                question,
                (self.task.as_deref(), Some(author)),
                reply,
                recorder,
            );
        }
    }

    fn keep(&mut self, call: &FileCall, author: &Arc<Author>) -> Keeping {
        self.steps.keep(call, author)
    }

    fn job_processes(&self, workspace: &Path) -> Vec<Snapshot> {
        jobs::processes_in_workspace(&self.state_dir, workspace)
    }

    fn serve(&mut self, request: String, author: &Author, reply: Responder<String>) {
        let request = match Request::parse(&request) {
            Ok(request) => request,
            Err(fault) => return send_reply::<()>(reply, Err(fault)),
        };
        match request {
            Request::JobOwner => send_reply(reply, Ok(&self.owner)),
            Request::HookFolder(place) => {
                let user = author.rights.user.as_ref();
                send_reply(reply, self.hook_folders.make(place, user));
            }
            Request::LogUndo(entry) => {
                let write = |recorder| undo_entry::write(&entry, recorder);
                send_reply(reply, self.recorder.as_mut().map_or(Ok(()), write));
            }
            Request::Answer(answer) => {
                self.asker.on_inner_reply(answer);
                send_reply(reply, Ok(()));
            }
            Request::CommandEnded(end) => {
                self.history.on_inner_end(end, author);
                send_reply(reply, Ok(()));
            }
            Request::MemoryNews => send_reply(reply, Ok(self.history.meters.untold.take())),
            Request::HookRefused(key, matched) => {
                self.history.on_hook_refusal(&key, *matched);
                send_reply(reply, Ok(()));
            }
            Request::WrittenFiles => {
                self.steps.once_sealed(None, |steps| {
                    send_reply(reply, Ok(std::mem::take(&mut steps.changed.written)));
                });
            }
            Request::Secrets(note) => {
                self.history.on_secrets(note);
                send_reply(reply, Ok(()));
            }
            Request::FirstMask(listener) => {
                send_reply(reply, Ok(is_first_mask(&self.state_dir, &listener)));
            }
            Request::PartHistory(record) => {
                self.steps.note_part_key(&record.key, author);
                self.history.on_part_record(*record, author);
                send_reply(reply, Ok(()));
            }
            Request::Steps(request) => self.steps.serve(request, author, reply),
        }
    }
}
