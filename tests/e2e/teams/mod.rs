//! Importing rules, layering files, and the manual's page about both.

mod import;
mod layers;
mod manual;
mod meaning;
mod rewriting;
