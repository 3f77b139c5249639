//! The outer supervisor's side of `crate::outer`.

use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use execgate_policy::Policy;
use nix::errno::Errno;
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::Referee;
use super::case::{Rules, lock};
use super::marks::Role;
use super::scopes::{Inner, Scope};
use crate::gate::{Memory, Owner, as_owner};
use crate::outer::{Admission, MAX_MESSAGE, Registration, Request};
use crate::process::{self, Snapshot};
use crate::refusal::fresh_command_key;
use crate::sys::Syscall;
use crate::sys::seccomp::Answer;

const MAX_INNER_SCOPES: usize = 2048;
const MAX_INNER_POLICY_BYTES: usize = 128 << 20;

impl Referee {
    pub fn serve_request(&mut self, thread: Pid, owner: Option<Owner>, call: &Syscall) -> Answer {
        let [_, _, address, length, capacity, _] = call.args;
        let mut exchange = || {
            let memory = as_owner(owner, || Memory::open(thread)).ok()?;
            let mut text = vec![0; usize::try_from(length).ok().filter(|&n| n <= MAX_MESSAGE)?];
            memory.file.read_exact_at(&mut text, address).ok()?;
            let reply = self
                .reply(thread, owner, &text)
                .map_err(|error| format!("{error:#}"));
            let reply = serde_json::to_vec(&reply)
                .ok()
                .filter(|r| r.len() as u64 <= capacity)?;
            memory.file.write_all_at(&reply, address).ok()?;
            i64::try_from(reply.len()).ok()
        };
        exchange().map_or(Answer::Fail(Errno::EPROTO), Answer::Return)
    }

    fn reply(&mut self, thread: Pid, owner: Option<Owner>, text: &[u8]) -> anyhow::Result<Value> {
        let request = serde_json::from_slice(text).context("it is of another version")?;
        let lineage = process::lineage(thread).context("this process's ancestors keep changing")?;
        match request {
            Request::Describe => {
                let scope = self.scopes.nearest(&lineage);
                let mut surroundings = scope.surroundings.clone();
                surroundings.inside_command =
                    scope.command.is_some() || lock(&self.marks).command(&lineage[1..]).is_some();
                return Ok(json!(surroundings));
            }
            Request::Register(registration) => {
                return Ok(json!(self.register(&lineage, owner, *registration)?));
            }
            Request::Leave => {
                let is_last = |inner: &Inner| inner.depth(&lineage) == Some(0);
                self.scopes.inner.retain(|inner| !is_last(inner));
            }
        }
        Ok(Value::Null)
    }

    fn register(
        &mut self,
        lineage: &[Snapshot],
        owner: Option<Owner>,
        registration: Registration,
    ) -> anyhow::Result<Admission> {
        let holder = lineage[0];
        let inner = &mut self.scopes.inner;
        inner.retain(|inner| inner.scope.rules.is_some() || !inner.is_abandoned());
        ensure!(
            inner.len() < MAX_INNER_SCOPES,
            "{MAX_INNER_SCOPES} others already run under it"
        );
        ensure!(
            inner.iter().all(|other| other.depth(lineage) != Some(0)),
            "this process has registered already"
        );
        let policy_bytes = registration
            .surroundings
            .policy
            .iter()
            .map(|s| s.name.len() + s.text.len())
            .sum();
        let held: usize = inner.iter().map(|other| other.policy_bytes).sum();
        ensure!(
            held + policy_bytes <= MAX_INNER_POLICY_BYTES,
            "the policies under it are too large together"
        );
        let events = as_owner(owner, || {
            process::reopen_stream(holder.pid, registration.events)
        })
        .context("cannot open the pipe for refusals")?;

        let (around, own) = (
            &self.scopes.nearest(lineage).surroundings,
            &registration.surroundings,
        );
        let rules = match around.policy == own.policy && around.workspace == own.workspace {
            true => None,
            false => Some(Arc::new(Rules {
                policy: Policy::from_sources(&own.policy)?,
                workspace: own.workspace.clone(),
                home: registration.home,
                protected: registration.protected,
                search_path: registration.search_path,
                index: OnceLock::new(),
            })),
        };
        let watched = rules.as_ref().map(|rules| rules.policy.watched_signals());
        let traces_signals = watched.is_some_and(|watched| watched > self.routed_signals);
        if registration.is_command {
            lock(&self.marks).set(holder.pid, Role::Command, None);
        }
        self.scopes.inner.push(Inner {
            scope: Scope {
                surroundings: registration.surroundings,
                rules,
                command: registration.is_command.then(fresh_command_key),
                main: None,
                has_run: false,
            },
            holder,
            policy_bytes,
            wants_allowed: registration.wants_allowed,
            traces_signals,
            events,
            backlog: Vec::new(),
        });
        let admitted = registration.submitted.is_none_or(|command| {
            let finding = self.case(holder.pid, owner).check(&command);
            self.record(holder.pid, &finding).is_none()
        });
        Ok(Admission {
            admitted,
            traces_signals,
        })
    }

    /// Whether `pid` has registered a policy that needs signals which the filter does not route.
    pub fn traces_signals_of(&self, pid: Pid) -> bool {
        let holds = |inner: &Inner| inner.traces_signals && inner.holder.pid == pid;
        self.scopes.inner.iter().any(holds)
    }
}
