//! Has libseccomp compile every seccomp filter that the gate can need, and look up the numbers of
//! the calls that it handles. The program then needs no libseccomp, and spends no time on this.
//!
//! `src/gate/filter.rs` includes the result.

use std::env;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Result, bail};
use libseccomp::{
    ScmpAction, ScmpArch, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall,
};

/// The variants of `WatchedSignals`.
const WATCHED: [&str; 3] = ["None", "ToEveryone", "All"];
const ID_CHANGES: [&str; 8] = [
    "setuid",
    "setgid",
    "setreuid",
    "setregid",
    "setresuid",
    "setresgid",
    "setfsuid",
    "setfsgid",
];
const INT_BITS: u64 = 0xffff_ffff;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // std's unwinder, which as a shared library would be loaded at every start.
    if env::var("CARGO_CFG_TARGET_ENV")? == "gnu" {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    // Otherwise libseccomp offers only what the build machine's kernel has.
    libseccomp::set_api(5)?;
    let (mut filters, mut numbers) = (String::new(), String::new());
    let mut add = |purpose: String, filter: Filter| -> Result<()> {
        Ok(writeln!(
            filters,
            "Purpose::{purpose} => &{:?},",
            filter.export()?
        )?)
    };
    for watched in WATCHED {
        let signals = format!("WatchedSignals::{watched}");
        for (dumpable, ids) in [(false, false), (false, true), (true, false), (true, true)] {
            let routes =
                format!("Routes {{ signals: {signals}, dumpable: {dumpable}, ids: {ids} }}");
            add(
                format!("Notify({routes})"),
                for_notify(watched, dumpable, ids)?,
            )?;
        }
        add(format!("Ptrace({signals})"), for_ptrace(watched)?)?;
        add(
            format!("TracedSignals({signals})"),
            for_traced_signals(watched)?,
        )?;
    }
    for &convention in conventions()? {
        write!(numbers, "Convention::{convention:?} => Numbers {{")?;
        for name in ["execve", "execveat", "kill", "write", "exit_group"] {
            let number = i32::from(ScmpSyscall::from_name_by_arch(name, convention)?);
            write!(numbers, "{name}: {number},")?;
        }
        numbers += "},";
    }
    let code = format!(
        "pub fn program(purpose: Purpose) -> &'static [u8] {{ match purpose {{ {filters} }} }}
         pub fn numbers(convention: Convention) -> Numbers {{ match convention {{ {numbers} }} }}"
    );
    Ok(fs::write(output("filter.rs")?, code)?)
}

fn for_notify(watched: &str, dumpable: bool, ids: bool) -> Result<Filter> {
    let mut filter = Filter::new()?;
    filter.add_gate(ScmpAction::Notify, watched)?;
    if dumpable {
        let option = bits(0, INT_BITS, u64::try_from(libc::PR_SET_DUMPABLE)?);
        filter.add(ScmpAction::Notify, "prctl", &[option, bits(1, INT_BITS, 0)])?;
    }
    for name in ID_CHANGES.into_iter().filter(|_| ids) {
        filter.add(ScmpAction::Notify, name, &[])?;
    }
    Ok(filter)
}

fn for_ptrace(watched: &str) -> Result<Filter> {
    let mut filter = Filter::new()?;
    filter.add_gate(ScmpAction::Trace(0), watched)?;
    // An untraced child could get a tracer of its own. A filter cannot read clone3's flags, and
    // callers fall back to clone when it is missing.
    let untraced = u64::try_from(libc::CLONE_UNTRACED)?;
    let untraced = [bits(0, untraced, untraced)];
    filter.add(ScmpAction::Errno(libc::EPERM), "clone", &untraced)?;
    filter.add(ScmpAction::Errno(libc::ENOSYS), "clone3", &[])?;
    Ok(filter)
}

fn for_traced_signals(watched: &str) -> Result<Filter> {
    let mut filter = Filter::new()?;
    filter.add_signals(ScmpAction::Trace(0), watched)?;
    Ok(filter)
}

struct Filter(ScmpFilterContext);

impl Filter {
    fn new() -> Result<Self> {
        let mut filter = ScmpFilterContext::new(ScmpAction::Allow)?;
        // That is the build machine's, which need not be the target's.
        filter.remove_arch(ScmpArch::Native)?;
        for &convention in conventions()? {
            filter.add_arch(convention)?;
        }
        Ok(Self(filter))
    }

    fn add(&mut self, action: ScmpAction, name: &str, when: &[ScmpArgCompare]) -> Result<()> {
        let call = ScmpSyscall::from_name(name)?;
        self.0.add_rule_conditional(action, call, when)?;
        Ok(())
    }

    fn add_gate(&mut self, action: ScmpAction, watched: &str) -> Result<()> {
        self.add(action, "execve", &[])?;
        self.add(action, "execveat", &[])?;
        // A later listener would outrank this one, and could approve execs once it is gone.
        let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener = [bits(1, listener, listener)];
        self.add(ScmpAction::Errno(libc::EBUSY), "seccomp", &listener)?;
        self.add_signals(action, watched)
    }

    fn add_signals(&mut self, action: ScmpAction, watched: &str) -> Result<()> {
        match watched {
            "None" => Ok(()),
            "ToEveryone" => self.add(action, "kill", &[bits(0, INT_BITS, INT_BITS)]),
            _ => self.add(action, "kill", &[]),
        }
    }

    fn export(self) -> Result<Vec<u8>> {
        let file = output("filter.bpf")?;
        self.0.export_bpf(File::create(&file)?)?;
        Ok(fs::read(file)?)
    }
}

fn bits(argument: u32, mask: u64, value: u64) -> ScmpArgCompare {
    ScmpArgCompare::new(argument, ScmpCompareOp::MaskedEqual(mask), value)
}

/// The calling conventions that a process on the target can use, as in `sys::arch::Convention`.
fn conventions() -> Result<&'static [ScmpArch]> {
    match env::var("CARGO_CFG_TARGET_ARCH")?.as_str() {
        "x86_64" => Ok(&[ScmpArch::X8664, ScmpArch::X86, ScmpArch::X32]),
        "aarch64" => Ok(&[ScmpArch::Aarch64, ScmpArch::Arm]),
        other => bail!("execgate runs on x86_64 and aarch64, not on {other}"),
    }
}

fn output(name: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(env::var("OUT_DIR")?).join(name))
}
