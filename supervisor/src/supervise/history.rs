//! Writes the history of a tree's commands. Only the outermost supervisor does, so each command is
//! there once however many layers see it. An inner one that begins a part of the task sends it that
//! part's history.

use std::os::fd::BorrowedFd;

use execgate_gate::decide::{AgentCommand, Author, Event, Incident, fresh_command_key};
use execgate_gate::nesting::task_inside;
use execgate_gate::sys::exit;
use execgate_policy::Decision;
use jiff::Timestamp;

use super::exits::ExitWatch;
use super::meters::Meters;
use super::plan::Plan;
use crate::config::setup::Setup;
use crate::outermost::{self, PartRecord, Request};
use crate::recording::command_text::for_people;
use crate::recording::history::history_writer;
use crate::store::history::{CommandEnd, CommandStart, Happening, HistoryWriter, RuleMatch};
use crate::store::jobs::{JobRecord, JobStatus};

/// One command's loop must not push all else out of the history. The audit log has every match.
const MAX_MATCHES_IN_A_ROW: usize = 100;

/// Where the records go.
enum Destination {
    File(HistoryWriter),
    Outermost { task: String, workspace: String },
}

impl Destination {
    /// None if the enclosing supervisor records the very same.
    fn of(setup: &Setup) -> Option<Self> {
        let Some(around) = &setup.enclosing else {
            return history_writer(setup).map(Self::File);
        };
        Some(Self::Outermost {
            task: setup.task.clone().filter(|_| setup.task != around.task)?,
            workspace: setup.workspace.to_string_lossy().into_owned(),
        })
    }

    fn add(&self, key: &str, happening: Happening) {
        self.add_at(Timestamp::now(), key, happening);
    }

    fn add_at(&self, time: Timestamp, key: &str, happening: Happening) {
        match self {
            Self::File(writer) => writer.add_at(time, Some(key), happening),
            Self::Outermost { task, workspace } => {
                outermost::tell(&Request::PartHistory(Box::new(PartRecord {
                    task: task.clone(),
                    workspace: workspace.clone(),
                    time,
                    key: key.to_owned(),
                    happening,
                })));
            }
        }
    }
}

pub struct TreeHistory {
    writer: Option<Destination>,
    /// Whether the outermost supervisor has yet to be told how this command ends. The process that
    /// it watches is a stand-in, whose status need not be the command's.
    owes_end: bool,
    is_one_command: bool,
    /// The key of the one command, or of the agent.
    main_key: Option<String>,
    exits: ExitWatch<String>,
    pub meters: Meters,
    /// The command that a rule last matched in, and how often.
    matches: (String, usize),
}

impl TreeHistory {
    pub fn new(setup: &Setup, plan: &Plan) -> Self {
        let around = setup.enclosing.as_ref();
        let mut history = Self {
            writer: Destination::of(setup).filter(|_| !plan.is_verb),
            owes_end: plan.is_command && around.is_some_and(|around| !around.inside_command),
            is_one_command: plan.is_command,
            main_key: None,
            exits: ExitWatch::with_statuses(),
            meters: Meters::new(plan.is_command),
            matches: (String::new(), 0),
        };
        // The gate announces only the outermost supervisor's command.
        let is_announced = plan.is_command && around.is_none();
        if let Some(writer) = history.writer.as_ref().filter(|_| !is_announced) {
            let key = history.main_key.insert(fresh_command_key());
            let start = CommandStart {
                command: for_people(&plan.description),
                pid: Some(std::process::id().cast_signed()),
            };
            match plan.is_command {
                true => writer.add(key, Happening::Start(start)),
                false => writer.add(key, Happening::Agent(start)),
            }
        }
        history
    }

    pub fn on_event(&mut self, event: &Event) {
        match event {
            Event::CommandStarted(command) => self.on_command(command),
            Event::Decided(incident) => self.on_decision(incident),
            Event::WaitsForJob(..) | Event::Asking(_) | Event::TaskEnded(_) => {}
        }
    }

    fn on_command(&mut self, command: &AgentCommand) {
        // The previous command's end must be written before this one's start.
        self.on_ready();
        let Some(writer) = &self.writer else { return };
        if self.is_one_command {
            self.main_key = Some(command.key.clone());
        } else if self.exits.watch(command.pid, command.key.clone()) {
            self.meters.on_start(command.key.clone(), command.pid);
        }
        let start = CommandStart {
            command: for_people(&command.text),
            pid: Some(command.pid.as_raw()),
        };
        writer.add(&command.key, Happening::Start(start));
    }

    fn on_decision(&mut self, incident: &Incident) {
        let is_match = incident.decision.rule().is_some();
        let Some(writer) = self.writer.as_ref().filter(|_| is_match) else {
            return;
        };
        let key = match self.is_one_command {
            true => self
                .main_key
                .get_or_insert_with(|| incident.command.clone()),
            false => &incident.command,
        };
        // Warnings stop at half the limit, which leaves room for refusals.
        let is_warning = matches!(incident.decision, Decision::Warn(_));
        if self.matches.0 != *key {
            self.matches = (key.clone(), 0);
        }
        let limit = MAX_MATCHES_IN_A_ROW * if is_warning { 1 } else { 2 };
        if self.matches.1 < limit
            && let Some(matched) = RuleMatch::new(incident, for_people)
        {
            self.matches.1 += 1;
            writer.add(key, Happening::Match(matched));
        }
    }

    /// Readable when [`Self::on_ready`] is due.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.exits.descriptor()
    }

    pub fn on_ready(&mut self) {
        for exit in self.exits.take() {
            let end = CommandEnd {
                status: JobStatus::Completed,
                exit_code: exit.status,
                usage: self.meters.on_end(&exit.key, exit.status),
            };
            self.add_end(exit.time, &exit.key, end);
        }
        self.meters.notice_exits();
    }

    fn add_end(&self, time: Timestamp, key: &str, end: CommandEnd) {
        if let Some(writer) = &self.writer {
            writer.add_at(time, key, Happening::End(end));
        }
    }

    /// The main process has ended, was refused, or has become a job.
    pub fn on_outcome(&mut self, record: &JobRecord) {
        self.on_ready();
        self.end_main(CommandEnd {
            status: record.status,
            exit_code: record.exit_code,
            usage: self.meters.of_tree(),
        });
    }

    fn end_main(&mut self, end: CommandEnd) {
        if self.owes_end {
            outermost::tell(&Request::CommandEnded(end));
        }
        if let Some(key) = &self.main_key {
            self.add_end(Timestamp::now(), key, end);
        }
        if end.status.is_over() {
            (self.owes_end, self.main_key) = (false, None);
        }
    }

    /// An inner execgate says how its command ended, which the exit of its process would not show.
    pub fn on_inner_end(&mut self, end: CommandEnd, author: &Author) {
        if let Some(command) = author.command.as_ref().filter(|_| !self.is_one_command) {
            self.exits.unwatch(&command.key);
            self.meters.forget(&command.key);
            self.add_end(Timestamp::now(), &command.key, end);
        }
    }

    pub fn on_secrets(&self, note: crate::store::history::SecretsNote) {
        if let Some(Destination::File(writer)) = &self.writer {
            writer.add(None, Happening::Secrets(note));
        }
    }

    pub fn on_part_record(&self, record: PartRecord, author: &Author) {
        if let Some(Destination::File(writer)) = &self.writer {
            let task = task_inside(author.task.as_deref(), &record.task);
            let part = writer.of_part(task, record.workspace);
            part.add_at(record.time, Some(&record.key), record.happening);
        }
    }

    pub fn on_hook_refusal(&self, key: &str, matched: RuleMatch) {
        if let Some(writer) = &self.writer {
            writer.add(key, Happening::Match(matched));
        }
    }
}

/// It is dropped with no outcome only when the start has failed.
impl Drop for TreeHistory {
    fn drop(&mut self) {
        self.end_main(CommandEnd {
            status: JobStatus::Completed,
            exit_code: Some(exit::FAILED),
            usage: self.meters.of_tree(),
        });
    }
}
