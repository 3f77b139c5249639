//! Writing for people, for programs, and for execgate's other processes.

pub mod files;
pub mod lines;
pub mod printer;
pub mod screen;
pub mod text;
pub mod time;
