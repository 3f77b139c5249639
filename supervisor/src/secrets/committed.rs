//! A value that the project's own files hold is no secret, and masking it would hide those files.
//!
//! A person's last commit decides, so that the agent gives no key away by staging it, committing it or
//! copying it to `.env.example`. Without such a commit, templates decide. Git is asked only once a
//! value has turned up in some text.

use std::collections::BTreeSet;

use super::git::GitQuestion;
use super::known::Secret;
use super::{Secrets, files, lossy};

impl Secrets {
    pub(super) fn is_committed(&self, secret: &Secret) -> bool {
        if secret.is_committed.get().is_none() {
            let open = self.known().unchecked();
            let texts = self.committed_texts(open.iter().map(|it| it.value.clone()).collect());
            for one in open {
                one.is_committed
                    .get_or_init(|| texts.iter().any(|text| text.contains(&one.value)));
            }
        }
        secret.is_committed.get() == Some(&true)
    }

    /// Texts in which each committed one of `values` occurs.
    fn committed_texts(&self, values: Vec<String>) -> BTreeSet<String> {
        let question = (!values.is_empty()).then_some(GitQuestion::Committed(values));
        let committed = question.and_then(|question| self.ask_git(question));
        committed.unwrap_or_else(|| {
            let templates = self.known().templates();
            templates
                .iter()
                .filter_map(|path| Some(lossy(&files::read(path).ok()?)))
                .collect()
        })
    }
}
