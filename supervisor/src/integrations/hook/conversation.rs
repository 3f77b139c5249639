//! A hook's real state: the policy, task and log of the conversation that it is called in.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use execgate_gate::decide::{DecidedAt, Incident, Origin, fresh_command_key};
use execgate_gate::proc::view::OwnView;
use execgate_policy::{CommandDecision, Decision, MatchedRule};

use super::asking::{HookQuestion, Referral};
use super::before::HookState;
use super::file_tools::FileCall;
use super::prepare::is_left_to_added;
use super::reply::HookAnswer;
use super::request::HookRequest;
use super::rewrite::GateCall;
use super::session::variable;
use super::time_limit::HookTimeLimit;
use super::{check, last_check, secret_files};
use crate::config::setup::{CommonOptions, Setup};
use crate::config::this_program;
use crate::output::printer::warn;
use crate::recording::history::{record_hook_pass, record_hook_refusal};
use crate::recording::recorder::Recorder;
use crate::store::jobs;

/// How a hook was called.
pub struct HookOptions {
    pub common: CommonOptions,
    pub is_rewriting: bool,
    /// Whether `run` has added it.
    pub is_added: bool,
    /// How long a person may take to answer.
    pub wait: Duration,
}

pub struct Conversation {
    options: CommonOptions,
    setup: Setup,
    recorder: Recorder,
    is_rewriting: bool,
    is_added: bool,
    wait: Duration,
    time_limit: HookTimeLimit,
    command_key: String,
}

impl Conversation {
    pub fn open(
        request: &HookRequest,
        given: HookOptions,
        time_limit: HookTimeLimit,
    ) -> Result<Self> {
        let (options, mut setup) =
            (request.session).load(given.common, request.cwd.as_deref(), given.is_added)?;
        if !given.is_rewriting && setup.enclosing.is_none() {
            setup.policy.expect_nothing_kept();
            setup.policy.expect_no_gate();
        }
        Ok(Self {
            recorder: Recorder::new(&setup),
            options,
            setup,
            is_added: given.is_added,
            is_rewriting: given.is_rewriting && request.is_tool_known,
            wait: given.wait,
            time_limit,
            command_key: fresh_command_key(),
        })
    }
}

impl HookState for Conversation {
    fn ended(&self) -> Result<Option<String>> {
        self.recorder.ended()
    }

    fn decide(&self, request: &HookRequest) -> CommandDecision {
        let host = OwnView {
            cwd: env::current_dir().ok(),
        };
        check::decide(request, &self.setup.policy, self.setup.context(&host))
    }

    fn gate(&self) -> Result<Option<GateCall>> {
        if !self.is_rewriting {
            return Ok(None);
        }
        // The command may not get the hook's environment.
        let from_variable = || variable("EXECGATE_POLICY").map(PathBuf::from);
        // In a part, commands would reach neither the harness's own edits nor the tree's jobs.
        let around = self.setup.enclosing.as_ref().and_then(|it| it.task.clone());
        let options = CommonOptions {
            task: around.or_else(|| self.options.task.clone()),
            policy: self.options.policy.clone().or_else(from_variable),
            workspace: Some(self.setup.workspace.clone()),
            ..self.options.clone()
        };
        Ok(Some(GateCall {
            program: this_program::path()?,
            flags: this_program::flags(&options)?,
        }))
    }

    fn refer(&mut self, request: &HookRequest, rule: &MatchedRule) -> Result<Referral> {
        let question = HookQuestion {
            request,
            rule,
            setup: &self.setup,
            is_rewriting: self.is_rewriting,
        };
        question.refer(&mut self.recorder, || {
            self.time_limit.extend(self.wait);
            self.wait
        })
    }

    fn last_check(&mut self, request: &HookRequest, file: Option<&FileCall>) -> Result<Referral> {
        if file.is_some() && !self.is_added && is_left_to_added(request.harness, &self.setup) {
            return Ok(Referral::GoAhead);
        }
        last_check::settle((request, file), &self.setup, &mut self.recorder, || {
            self.time_limit.extend(self.wait);
            self.wait
        })
    }

    fn harm_to_secrets(&self, request: &HookRequest, file: &FileCall) -> Option<String> {
        let is_ours = self.is_added || !is_left_to_added(request.harness, &self.setup);
        is_ours.then(|| secret_files::harm(request, file, &self.setup))?
    }

    fn refuse(&mut self, request: &HookRequest, refusal: &MatchedRule) -> HookAnswer {
        let origin = Origin::of_command(&request.command, request.cwd.as_deref());
        let key = &self.command_key;
        record_hook_refusal(&self.setup, key, &request.command, refusal);
        let outcome = (self.recorder).refused(refusal, DecidedAt::Static, &origin, key);
        if !outcome.ended {
            return HookAnswer::Deny(outcome.line);
        }
        if let Some(task) = &self.setup.task {
            jobs::end_task(&self.setup.state_dir, task);
        }
        HookAnswer::Stop(outcome.line)
    }

    fn pass(&mut self, request: &HookRequest, decision: Decision) {
        self.recorder.command_started(&self.command_key);
        record_hook_pass(&self.setup, &self.command_key, &request.command, &decision);
        if decision == Decision::Allow && !self.recorder.logs_allowed() {
            return;
        }
        let as_shell = || ["bash", "-c", &request.command].map(String::from).to_vec();
        let incident = Incident {
            layer: DecidedAt::Static,
            argv: (decision.rule()).map_or_else(as_shell, |rule| rule.argv.clone()),
            decision,
            origin: Origin::of_command(&request.command, request.cwd.as_deref()),
            command: self.command_key.clone(),
            is_first: true,
            line: None,
        };
        if let Err(error) = self.recorder.passed(&incident) {
            warn(&format!("{error:#}"));
        }
    }
}
