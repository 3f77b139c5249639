//! After any tool, takes the secrets out of its result before the model gets that.

use std::sync::Arc;

use anyhow::{Error, Result};
use execgate_policy::printable;
use serde_json::Value;

use super::harness::{Harness, HookEvent};
use super::input::{strings, tool_name};
use super::prepare::is_left_to_added;
use super::reply::AfterAnswer;
use super::request::HookRequest;
use super::session::HookSession;
use super::{HookOptions, file_tools};
use crate::recording::secrets::SecretsRecorder;
use crate::secrets::Secrets;

const WITHHELD: &str = "[withheld]";
/// The tags in a result, such as `"type": "text"`, are shorter.
const MAX_TAG_BYTES: usize = 24;

/// An event that follows a tool's call.
#[derive(Clone)]
pub struct FinishedCall {
    pub harness: &'static Harness,
    pub event: &'static HookEvent,
    pub input: Arc<Value>,
}

impl FinishedCall {
    pub fn command(&self) -> Option<HookRequest> {
        HookRequest::read(self.harness, self.event, &self.input).ok()?
    }

    fn result(&self) -> Option<Value> {
        let mut places = self.event.result.iter();
        places.find_map(|place| self.input.pointer(place)).cloned()
    }

    fn can_replace(&self) -> bool {
        (self.event).can_replace(tool_name(&self.input).unwrap_or_default())
    }

    /// The answer is empty for a result with no secret, so that the harness keeps its own.
    pub fn mask(&self, options: HookOptions) -> Result<AfterAnswer> {
        let Some(mut result) = self.result() else {
            return Ok(AfterAnswer::default());
        };
        let session = HookSession::read(self.harness, &self.input);
        let file = || Some(file_tools::read(self.harness, self.event, &self.input)?.0);
        let request = self.command().or_else(file);
        let cwd = request.as_ref().map_or(&session.folder, |it| &it.cwd);
        let (_, mut setup) = session.load(options.common, cwd.as_deref(), options.is_added)?;
        if !options.is_added && is_left_to_added(self.harness, &setup) {
            return Ok(AfterAnswer::default());
        }

        let secrets = Secrets::current();
        let named = request.as_ref().map_or("", |it| &it.command);
        secrets.notice(named, cwd.as_ref().unwrap_or(&setup.workspace));
        let texts = Vec::from_iter(strings("", &mut result).into_iter().map(|(_, text)| text));
        let whole = Vec::from_iter(texts.iter().map(|text| text.as_str())).join("\n");
        let (_, names) = secrets.mask(whole.as_bytes());
        if names.is_empty() {
            return Ok(AfterAnswer::default());
        }
        if !self.can_replace() {
            return Ok(AfterAnswer::warning(format!(
                "execgate: this result shows the secret {}, since {} does not let a hook mask it. \
                 Do not repeat the value. The user should change it. Commands are masked under \
                 `execgate run`, and with `execgate hook install {} --rewrite`.",
                Vec::from_iter(names).join(", "),
                self.harness.title,
                self.harness.name
            )));
        }
        secrets.mask_texts(texts);
        // The run's commands explain masks too, and once is enough for both.
        if let Some(run) = &setup.enclosing {
            setup.task = run.task.clone();
        }
        Ok(AfterAnswer {
            result: Some(result),
            notes: Vec::from_iter(SecretsRecorder::new(&setup).on_masks(&names)),
            warning: None,
        })
    }

    /// The answer if masking has failed. Claude Code takes only a result of the same shape.
    pub fn withhold(&self, fault: &Error) -> AfterAnswer {
        let Some(mut result) = self.result().filter(|_| self.can_replace()) else {
            return AfterAnswer::warning(printable(&format!(
                "execgate: this result could not be searched for secrets: {fault:#}"
            )));
        };
        let is_tag = |key: &str, text: &str| {
            let is_word = text
                .chars()
                .all(|c| c.is_ascii_lowercase() || "_/".contains(c));
            text.is_empty() || !key.is_empty() && is_word && text.len() <= MAX_TAG_BYTES
        };
        for (key, text) in strings("", &mut result) {
            if !is_tag(key, text) {
                WITHHELD.clone_into(text);
            }
        }
        AfterAnswer {
            result: Some(result),
            ..AfterAnswer::warning(printable(&format!(
                "execgate: the tool ran, but its result is withheld, since it could not be \
                 searched for secrets: {fault:#}"
            )))
        }
    }
}
