//! From policy files to a [`policy::Policy`].

mod asking;
mod defaults;
pub(crate) mod error;
mod exceptions;
mod file;
mod include;
mod layer;
pub(crate) mod lint;
mod merge;
mod packs;
pub(crate) mod policy;
mod secrets;
pub(crate) mod source;
pub(crate) mod summary;
mod tightening;
