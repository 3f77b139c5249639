//! Answers an execgate inside the tree: follows its command, and lists or undoes with no more than
//! its rights.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use execgate_gate::decide::{Author, Responder};
use execgate_gate::proc::view::OwnView;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::{Action, Context, Decision, FileChange, Policy, Source};
use execgate_undo::model::Header;
use execgate_undo::verbs::{self, Insider};
use serde::Serialize;

use super::TreeSteps;
use super::actors::{HARNESS, Origin, is_same};
use super::open_files::Writers;
use crate::config::setup::Setup;
use crate::outermost::{StepRequest, changes, send_reply};
use crate::secrets::Secrets;

/// `show` is answered in one message, in which a byte takes up to four.
const MAX_SHOWN_BYTES: usize = 7 << 20;

impl TreeSteps {
    /// The first key that an inner execgate sends for its part's history is its command's.
    pub fn note_part_key(&mut self, key: &str, author: &Author) {
        let origin = self.origins.get(self.origins.of(author));
        let pair = origin.first.as_ref().zip(author.lineage.first());
        if origin.is_inner && pair.is_some_and(|(first, sender)| is_same(first, sender)) {
            origin.part_key.get_or_insert_with(|| key.to_owned());
        }
    }

    /// Does `work` once the store has every step that has ended.
    fn answer<T: Serialize>(
        &mut self,
        asker: Author,
        reply: Responder<String>,
        work: impl FnOnce(&Insider) -> Result<T> + Send + 'static,
    ) {
        self.once_sealed(None, |steps| {
            steps.protection.clone().serve(asker, reply, work)
        });
    }

    pub fn serve(&mut self, request: StepRequest, author: &Author, reply: Responder<String>) {
        // The asker is to see all that has been done so far.
        self.on_exits();
        self.close_harness_steps();
        let id = self.origins.of(author);
        let (store, asker) = (self.store.clone(), author.clone());
        match request {
            StepRequest::Begin(text) => {
                // What the enclosing command does later comes after the inner one.
                let is_enclosing = |step: &super::OpenStep| {
                    step.origin == id && id != HARNESS && step.recorder.id().is_some()
                };
                if let Some(at) = self.steps.iter().position(is_enclosing) {
                    self.cut(at, &Writers::of_tree());
                }
                let first = author
                    .lineage
                    .first()
                    .copied()
                    .filter(|first| self.wakeups.watch(first.pid));
                let origin = Origin::new(Some(text), author.command.clone(), first);
                first.map(|_| {
                    self.origins.add(
                        Origin {
                            is_inner: true,
                            ..origin
                        },
                        &self.seals.origins(),
                    )
                });
                send_reply(reply, Ok(()));
            }
            StepRequest::Detach(job) => {
                self.mark_as_job(id, job);
                send_reply(reply, Ok(()));
            }
            StepRequest::End { job, is_tree_gone } => {
                if self.origins.get(id).is_inner {
                    self.end_origin(id, job, is_tree_gone);
                }
                self.once_sealed(Some(id), move |steps| {
                    send_reply(
                        reply,
                        Ok(std::mem::take(&mut steps.origins.get(id).changed)),
                    );
                });
            }
            StepRequest::List(request) => self.answer(asker, reply, move |asker| {
                changes::list_masked(&store, &request, Some(asker), &Secrets::current())
            }),
            StepRequest::Git(query) => {
                let protection = self.protection.clone();
                protection.serve(asker, reply, move |asker| {
                    Ok(query.answer(Some(&store), &asker.rights))
                });
            }
            StepRequest::Aftermath(request) => self.answer(asker, reply, move |asker| {
                verbs::aftermath(&store, &request, Some(asker))
            }),
            StepRequest::Undo(request) => {
                self.end_command_steps(id, &author.lineage, false);
                self.answer(asker, reply, move |asker| {
                    verbs::undo(&store, &request, Some(asker), &mut |_, _| {})
                });
            }
            StepRequest::Show(request) => self.answer(asker, reply, move |asker| {
                let mut room = vec![0; MAX_SHOWN_BYTES];
                let mut rest = &mut room[..];
                let shown = verbs::show(&store, &request, Some(asker), &mut rest);
                let length = MAX_SHOWN_BYTES - rest.len();
                ensure!(
                    length < MAX_SHOWN_BYTES,
                    "it is too large to show from inside execgate; use `undo --into DIR`"
                );
                shown.map(|()| room[..length].to_vec())
            }),
            StepRequest::Mark(name) => {
                let header = Header {
                    task: author.task.clone(),
                    workspace: author.workspace.to_string_lossy().into_owned(),
                    rights: author.rights.clone(),
                    ..self.default_header.clone()
                };
                self.answer(asker, reply, move |_| verbs::mark(&store, &name, header));
            }
        }
    }
}

/// What it takes to ask the policy about a path, on another thread.
#[derive(Clone)]
pub struct Protection {
    sources: Vec<Source>,
    workspace: PathBuf,
    home: Option<PathBuf>,
    protected: Vec<PathBuf>,
}

impl Protection {
    pub fn of(setup: &Setup) -> Self {
        Self {
            sources: setup.policy.sources().to_vec(),
            workspace: setup.workspace.clone(),
            home: setup.home.clone(),
            protected: setup.protected.clone(),
        }
    }

    fn forbids(&self, policy: &Policy, path: &Path, with_contents: bool) -> Option<String> {
        let context = Context {
            workspace: &self.workspace,
            home: self.home.as_deref(),
            protected: &self.protected,
            host: &OwnView { cwd: None },
        };
        match policy.decide(
            &Action::FileChange(&FileChange::new(path, with_contents)),
            &context,
        ) {
            Decision::Allow | Decision::Warn(_) => None,
            Decision::Ask(refusal) | Decision::Deny(refusal) => {
                // The asker puts the program's name before every error.
                let text = refusal.to_string();
                Some(text.trim_start_matches("execgate: ").to_owned())
            }
        }
    }

    /// Does `work` on a thread of its own, and replies with its result.
    pub fn serve<T: Serialize>(
        self,
        author: Author,
        reply: Responder<String>,
        work: impl FnOnce(&Insider) -> Result<T> + Send + 'static,
    ) {
        std::thread::Builder::new()
            .spawn(move || {
                let result = Policy::from_sources(&self.sources)
                    .map_err(Into::into)
                    .and_then(|policy| {
                        work(&Insider {
                            task: author.task,
                            workspace: author.workspace,
                            rights: author.rights,
                            is_secret: Box::new(|path| Secrets::current().is_secret_file(path)),
                            protection: Box::new(move |path, with_contents| {
                                self.forbids(&policy, path, with_contents)
                            }),
                        })
                    });
                send_reply(reply, result);
            })
            .or_log("starting a thread for a request");
    }
}
