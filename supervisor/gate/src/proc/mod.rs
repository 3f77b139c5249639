//! Looking at processes through `/proc`: their ancestry, memory, files and loaded image.
//!
//! A system call gives the gate only numbers and addresses. This module turns them into facts, as the
//! caller would see them. For `unlink(0x7ffc1234)`, `memory` reads the path at that address, `place`
//! finds the file that it means, and `file_syscall` makes a [`file_call::FileCall`] of it. A process
//! can exit at any moment, so most answers are optional.

mod ancestors;
pub mod file_call;
mod file_syscall;
pub mod files;
pub mod image;
pub mod memory;
mod mounts;
mod output;
pub mod place;
pub mod privileges;
pub mod process;
pub mod rights;
pub mod roles;
pub mod status;
pub mod stderr;
mod subvolumes;
pub mod usage;
pub mod view;
