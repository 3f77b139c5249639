//! The enclosing supervisor's side of `protocol`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use execgate_policy::Policy;
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::parts::task_inside;
use super::protocol::{NestedRequest, Registration};
use super::scopes::{InnerScope, Scope};
use super::tree::Tree;
use crate::decide::{ActivePolicy, Event, InnerAsker, Sink, contained};
use crate::proc::privileges::{FileIds, with_file_ids};
use crate::proc::process::{self, Snapshot};
use crate::proc::roles::{self, ProcessRole};
use crate::proc::view;

const MAX_INNER_SCOPES: usize = 2048;
const MAX_INNER_POLICY_BYTES: usize = 128 << 20;

/// What is left to do about a request.
pub enum Served {
    Reply(Value),
    /// The caller has registered. True: it must be traced, for the signals that its policy watches.
    Registered(bool),
    Check(String),
    Call(String),
}

impl Tree {
    pub(crate) fn serve(
        &mut self,
        thread: Pid,
        ids: Option<FileIds>,
        request: NestedRequest,
        sink: &mut dyn Sink,
    ) -> Result<Served> {
        let lineage = process::lineage(thread).context("this process's ancestors keep changing")?;
        match request {
            NestedRequest::Describe => {
                let file = with_file_ids(ids, || view::execgate_file(thread));
                self.roles.lock().execgates.extend(file);
                let scope = self.scopes.nearest(&lineage);
                let mut settings = scope.settings.clone();
                settings.inside_command =
                    scope.command.is_some() || self.roles.lock().command(&lineage[1..]).is_some();
                return Ok(Served::Reply(serde_json::to_value(settings)?));
            }
            NestedRequest::Register(registration) => {
                return self
                    .register(&lineage, ids, *registration, sink)
                    .map(Served::Registered);
            }
            NestedRequest::Check(command) => return Ok(Served::Check(command)),
            NestedRequest::Call(request) => return Ok(Served::Call(request)),
            NestedRequest::AnnounceJobWait => {
                let event = Event::WaitsForJob(lineage[0].pid.as_raw(), lineage[0].started);
                sink.report(&event);
                self.scopes
                    .around(&lineage)
                    .for_each(|inner| inner.send(&event));
            }
            NestedRequest::Leave => {
                let is_last = |inner: &InnerScope| inner.depth(&lineage) == Some(0);
                self.scopes.inner.retain(|inner| !is_last(inner));
            }
        }
        Ok(Served::Reply(json!(())))
    }

    fn register(
        &mut self,
        lineage: &[Snapshot],
        ids: Option<FileIds>,
        registration: Registration,
        sink: &mut dyn Sink,
    ) -> Result<bool> {
        let Registration {
            mut settings,
            places,
            command,
            ..
        } = registration;
        let holder = lineage[0];
        let policy_bytes = settings
            .policy
            .iter()
            .map(|s| s.name.len() + s.text.len())
            .sum();
        self.make_room(lineage, policy_bytes)?;
        let events = with_file_ids(ids, || {
            process::reopen_stream(holder.pid, registration.events)
        })
        .context("cannot open the pipe for refusals")?;

        let around = &self.scopes.nearest(lineage).settings;
        // Any command can start an execgate, so its word for its task is not enough.
        let own = |name: &str| task_inside(around.task.as_deref(), name);
        settings.task = (settings.task.as_deref().map(own)).or_else(|| around.task.clone());
        let mut policy = None;
        let protects_own_log = !around.is_usual_log(&settings.audit_file)
            && places.protected.contains(&settings.audit_file);
        if around.policy != settings.policy
            || around.workspace != settings.workspace
            || protects_own_log
        {
            let loaded = contained(|| Ok(Policy::from_sources(&settings.policy)))??;
            let inner = InnerAsker {
                supervisor: holder.pid,
                has_answerer: registration.has_answerer,
            };
            policy = Some(Arc::new(places.activate(loaded, &settings, Some(inner))));
        }
        let watched = policy
            .as_ref()
            .map(|active| active.policy.watched_signals());
        // Reads that the outermost filter does not route come by way of tracing too.
        let hides =
            |it: &Option<Arc<ActivePolicy>>| it.as_ref().is_some_and(|it| it.policy.hides_files());
        let traces_signals = watched.is_some_and(|watched| watched > self.routed_signals)
            || hides(&policy) && !hides(&self.scopes.top.policy);
        if let Some(text) = &command {
            self.roles
                .lock()
                .set(holder.pid, ProcessRole::Command, None);
            // When the call becomes a job, its ancestors exit. It must still count as the same command.
            if let Some(running) = self.command_of(lineage, || text.clone(), sink) {
                self.commands.insert(roles::key(&holder), running, holder);
            }
        }
        self.scopes.inner.push(InnerScope {
            scope: Scope {
                asked_text: registration.checked_at_exec,
                ..Scope::new(settings, policy, command.is_some())
            },
            holder,
            policy_bytes,
            wants_allowed: registration.wants_allowed,
            traces_signals,
            events,
            backlog: Vec::new(),
        });
        Ok(traces_signals)
    }

    fn make_room(&mut self, lineage: &[Snapshot], policy_bytes: usize) -> Result<()> {
        let inner = &mut self.scopes.inner;
        inner.retain(|inner| inner.scope.policy.is_some() || !inner.is_abandoned());
        ensure!(
            inner.len() < MAX_INNER_SCOPES,
            "{MAX_INNER_SCOPES} others already run under it"
        );
        ensure!(
            inner.iter().all(|other| other.depth(lineage) != Some(0)),
            "this process has registered already"
        );
        let held: usize = inner.iter().map(|other| other.policy_bytes).sum();
        ensure!(
            held + policy_bytes <= MAX_INNER_POLICY_BYTES,
            "the policies under it are too large together"
        );
        Ok(())
    }
}
