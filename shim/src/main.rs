//! `execgate-bash`: takes bash's place for a harness that can only be told which shell to use,
//! and hands over to `execgate shim`.
#![forbid(unsafe_code)]

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

const NAME: &str = "execgate-bash";
const CANNOT_ENFORCE: u8 = 125;

fn main() -> ExitCode {
    let mut argv = env::args_os();
    let beside = env::current_exe().map(|own| own.with_file_name("execgate"));
    let execgate = beside
        .ok()
        .filter(|file| file.is_file())
        .unwrap_or_else(|| "execgate".into());
    let called = argv.next().unwrap_or_default();
    let is_link = !called.to_string_lossy().ends_with(NAME);
    let error = Command::new(execgate)
        .arg("shim")
        .args(is_link.then_some("--as-bash"))
        .arg("--")
        .arg(shell_name(called))
        .args(argv)
        .exec();
    eprintln!("{NAME}: cannot start execgate, which must be beside it or on PATH: {error}");
    ExitCode::from(CANNOT_ENFORCE)
}

/// Bash acts on its name: a leading dash makes a login shell, and `sh` a POSIX one.
fn shell_name(called: OsString) -> OsString {
    match called.to_str() {
        Some(name) if name.ends_with(NAME) && name.starts_with('-') => "-bash".into(),
        Some(name) if name.ends_with(NAME) => "bash".into(),
        _ => called,
    }
}
