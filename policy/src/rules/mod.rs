//! What a policy can say about an invocation, and whether each rule or list entry matches one.

pub(crate) mod allowlist;
pub(crate) mod ancestry;
pub(crate) mod callee;
pub(crate) mod conditions;
pub(crate) mod exception;
pub(crate) mod files;
mod findable;
pub(crate) mod index;
pub(crate) mod layer;
pub(crate) mod origin;
pub(crate) mod packs;
pub(crate) mod path_globs;
pub(crate) mod patterns;
pub(crate) mod places;
pub(crate) mod printing;
pub(crate) mod program_file;
pub(crate) mod project_file;
pub(crate) mod protected;
pub(crate) mod reason;
pub(crate) mod repository;
pub(crate) mod rule;
pub(crate) mod severities;
mod statements;
pub(crate) mod targets;
pub(crate) mod trial;
pub(crate) mod truth;
