//! The story of a task: gathering it from the stores, and telling it.

mod assemble;
mod gather;
mod json;
mod knowledge;
mod losses;
mod naming;
mod page;
mod screen;
mod secrets;
mod story;
mod wording;

pub use gather::{gather, gather_diffs};
pub use json::as_json;
pub use naming::{known_task, task_named};
pub use page::as_page;
pub use screen::as_text;
