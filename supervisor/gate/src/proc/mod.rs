//! Looking at processes through `/proc`: their ancestry, memory, files and loaded image.

pub mod file_call;
mod file_syscall;
pub mod files;
pub mod image;
pub mod memory;
mod mounts;
pub mod place;
pub mod privileges;
pub mod process;
pub mod rights;
pub mod roles;
mod subvolumes;
pub mod view;
