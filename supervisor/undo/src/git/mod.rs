//! What execgate knows of git: which file in a git folder is what, and the values in them.
//!
//! A ref is a name with a value, however git stores it. `git branch -D feat` may delete a loose
//! file, rewrite `packed-refs` or add a reftable. In each case [`read_refs`] gives `refs/heads/feat`
//! before and not after, and [`write_refs`] puts that one name back without touching the others.
//!
//! No file of git's is parsed here. Git itself is asked, and only through `process.rs`.

mod commits;
mod committed;
mod ignored;
mod index;
mod layout;
mod objects;
mod process;
mod program;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use commits::{Standing, describe_commits, has_all_files_of, is_made_since, unreached_commits};
pub use committed::{Walk, last_commits, values_in_commits};
pub use ignored::ignored_paths;
pub use index::staged;
pub use layout::{Part, is_git_folder, is_note, marks_operation, part_of};
pub use objects::{holds, is_whole};
pub use read::read_refs;
pub use write::{RefUpdate, write_refs};

const HEAD: &str = "HEAD";
const STASH: &str = "refs/stash";
