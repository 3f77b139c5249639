//! Tables of commands and their verdicts, over a machine in memory. Nothing here runs a command.

mod allowlist;
mod bytes;
mod decisions;
mod defaults;
mod files;
mod find;
mod gate;
mod hide;
mod host;
mod import;
mod irreversible;
mod launchers;
mod layers;
mod limits;
mod lint;
mod loading;
mod packs;
mod patterns;
mod rules;
mod secrets;
mod shell;
mod statements;
mod targets;
mod tools;
mod uncertainty;
mod world;
