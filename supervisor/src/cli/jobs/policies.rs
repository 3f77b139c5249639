//! Whether a job started under another policy than the one that it would get now.

use std::collections::HashMap;
use std::path::Path;

use crate::config::policy_stamp::PolicyStamp;
use crate::config::setup::CommonOptions;
use crate::store::jobs::JobRecord;

/// Reads each policy once, however many jobs have it.
pub struct PolicyComparison<'a> {
    /// What `--policy` names in place of each job's own file.
    chosen: Option<&'a Path>,
    known: HashMap<(PolicyStamp, String), bool>,
}

impl<'a> PolicyComparison<'a> {
    pub fn new(options: &'a CommonOptions) -> Self {
        Self {
            chosen: options.policy.as_deref(),
            known: HashMap::new(),
        }
    }

    pub fn differs(&mut self, record: &JobRecord) -> bool {
        let started_with = record.policy.clone().zip(record.workspace.clone());
        started_with.is_some_and(|key| {
            *self
                .known
                .entry(key)
                .or_insert_with_key(|(policy, folder)| {
                    policy.is_outdated(self.chosen, folder.as_ref())
                })
        })
    }
}
