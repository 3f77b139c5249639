//! Measures execgate from outside. `scripts/bench` and `scripts/soak` build and start it.

mod lab;
mod measure;
mod soak;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Mode {
    /// Time execgate against the bare command and its peers
    Measure(measure::Args),
    /// Make a great many execs under stress, and count what goes wrong
    Soak(soak::Args),
    #[command(hide = true)]
    Peak { argv: Vec<String> },
    #[command(hide = true)]
    Stall { texts: Vec<String> },
    #[command(hide = true)]
    SoakTree(soak::Load),
    #[command(hide = true)]
    SoakCaller { seed: u64, execs: u64 },
}

fn main() -> anyhow::Result<ExitCode> {
    match Mode::parse() {
        Mode::Measure(args) => measure::main(&args)?,
        Mode::Soak(args) => return soak::main(&args),
        Mode::Peak { argv } => measure::print_peak(&argv)?,
        Mode::Stall { texts } => measure::print_stall(texts)?,
        Mode::SoakTree(load) => soak::tree(&load)?,
        Mode::SoakCaller { seed, execs } => soak::caller(seed, execs)?,
    }
    Ok(ExitCode::SUCCESS)
}
