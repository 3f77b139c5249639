//! Has libseccomp compile the filters and look up the call numbers for `src/routes/table.rs`. So the
//! programs need no libseccomp, and spend no time on this when they start.
//!
//! The result is Rust source, which `src/routes/mod.rs` includes.

#[path = "src/routes/table.rs"]
mod table;

use std::env;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use libseccomp::{
    ScmpAction, ScmpArch, ScmpArgCompare, ScmpCompareOp, ScmpFilterContext, ScmpSyscall,
};
use table::{ALL_BITS, ArgumentTest, HARMFUL_BY_SECOND, ROUTES, Route, Routed, SignalSyscall};

const X32_BIT: u32 = 0x4000_0000;
const TO_EVERYONE: &[ArgumentTest] = &[ArgumentTest::OneOf(0, ALL_BITS, &[-1])];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=src/routes/table.rs");
    // Otherwise libseccomp offers only what the build machine's kernel has.
    libseccomp::set_api(5)?;
    let mut code = String::new();
    write_filters(&mut code)?;
    write_numbers(&mut code)?;
    Ok(fs::write(output("routes.rs")?, code)?)
}

#[derive(Clone, Copy, PartialEq)]
enum Backend {
    Notify,
    Ptrace,
}

fn write_filters(code: &mut String) -> Result<()> {
    for (name, backend) in [("notify", Backend::Notify), ("ptrace", Backend::Ptrace)] {
        writeln!(
            code,
            "pub fn {name}_filter(extras: Extras) -> &'static [sock_filter] {{"
        )?;
        writeln!(
            code,
            "match [extras.every_kill, extras.id_changes, extras.reads] {{"
        )?;
        for variant in 0..8 {
            let extras = [1, 2, 4].map(|bit| variant & bit != 0);
            let program = tree_filter(backend, extras)?.export()?;
            writeln!(code, "{extras:?} => const {{ {program} }},")?;
        }
        writeln!(code, "}} }}")?;
    }
    let mut reads = Filter::new(Backend::Ptrace)?;
    reads.route_reads()?;
    let reads = reads.export()?;
    writeln!(code, "pub const TRACED_READS: &[sock_filter] = {reads};")?;
    let mut kills = Filter::new(Backend::Ptrace)?;
    kills.add(ScmpAction::Trace(0), "kill", &[])?;
    Ok(writeln!(
        code,
        "pub const TRACED_KILLS: &[sock_filter] = {};",
        kills.export()?
    )?)
}

/// The filter that the outermost supervisor puts on its tree.
fn tree_filter(backend: Backend, [every_kill, id_changes, reads]: [bool; 3]) -> Result<Filter> {
    // Only a notification can fail with EINTR.
    let cures_eintr = backend == Backend::Notify;
    let mut filter = Filter::new(backend)?;
    for route in ROUTES {
        match route.routed {
            Routed::Signal(SignalSyscall::Kill) if !every_kill => {
                filter.route(route, TO_EVERYONE)?;
                filter.route(route, HARMFUL_BY_SECOND)?;
            }
            Routed::ChangeIds if !id_changes => {}
            Routed::SetHandler | Routed::Trace if !cures_eintr => {}
            Routed::Exec { .. }
            | Routed::Signal(_)
            | Routed::File(_)
            | Routed::ChangeRoot
            | Routed::Unmount
            | Routed::Undumpable
            | Routed::ChangeIds
            | Routed::SetHandler
            | Routed::Trace => filter.route(route, route.tests)?,
        }
    }
    if reads {
        filter.route_reads()?;
    }
    // A later listener would outrank ours, and could approve execs once the supervisor is gone.
    let new_listener = ArgumentTest::AnyBit(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER.try_into()?);
    filter.add(ScmpAction::Errno(libc::EBUSY), "seccomp", &[new_listener])?;
    if backend == Backend::Ptrace {
        // An untraced child could get a tracer of its own. A filter cannot read clone3's flags, and
        // callers fall back to clone when it is missing.
        let untraced = ArgumentTest::AnyBit(0, libc::CLONE_UNTRACED);
        filter.add(ScmpAction::Errno(libc::EPERM), "clone", &[untraced])?;
        filter.add(ScmpAction::Errno(libc::ENOSYS), "clone3", &[])?;
    }
    Ok(filter)
}

struct Filter {
    backend: Backend,
    context: ScmpFilterContext,
    /// The routed calls that libseccomp may not know by name.
    new_calls: Vec<u32>,
}

impl Filter {
    fn new(backend: Backend) -> Result<Self> {
        let mut context = ScmpFilterContext::new(ScmpAction::Allow)?;
        context.set_act_badarch(ScmpAction::KillProcess)?;
        // This asks for a binary search. The kernel runs a new filter once on every call number, to
        // learn which calls are always allowed, so a linear one would slow each start.
        context.set_ctl_optimize(2)?;
        // The native architecture is the build machine's, which need not be the target's.
        context.remove_arch(ScmpArch::Native)?;
        for &(arch, _) in conventions()? {
            context.add_arch(arch)?;
        }
        Ok(Self {
            backend,
            context,
            new_calls: Vec::new(),
        })
    }

    fn route(&mut self, route: &Route, tests: &[ArgumentTest]) -> Result<()> {
        if let Some(number) = route.number {
            ensure!(
                tests.is_empty(),
                "{} has a number, so it can have no tests",
                route.name
            );
            self.new_calls.push(number);
            return Ok(());
        }
        let action = match self.backend {
            Backend::Notify => ScmpAction::Notify,
            Backend::Ptrace => ScmpAction::Trace(0),
        };
        self.add(action, route.name, tests)
    }

    fn route_reads(&mut self) -> Result<()> {
        for route in ROUTES {
            if let Some(test) = route.reading {
                self.route(route, &[test])?;
            }
        }
        Ok(())
    }

    /// A rule of libseccomp compares each argument once, so "one of" takes a rule for each value.
    fn add(&mut self, action: ScmpAction, name: &str, tests: &[ArgumentTest]) -> Result<()> {
        let mut rules = vec![Vec::new()];
        for &test in tests {
            let extended = |last| rules.iter().map(move |rule| [rule, &[last][..]].concat());
            rules = alternatives(test).into_iter().flat_map(extended).collect();
        }
        let call = ScmpSyscall::from_name(name).with_context(|| unknown(name))?;
        for rule in rules {
            self.context.add_rule_conditional(action, call, &rule)?;
        }
        Ok(())
    }

    /// The program, as the source of a slice.
    fn export(self) -> Result<String> {
        let file = output("filter.bpf")?;
        self.context.export_bpf(File::create(&file)?)?;
        let bytes = fs::read(file)?;
        let compiled = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&[a, b, jt, jf, k @ ..]: &[u8; 8]| {
                (
                    u16::from_ne_bytes([a, b]).into(),
                    jt,
                    jf,
                    u32::from_ne_bytes(k),
                )
            });
        let program = self.for_new_calls()?.into_iter().chain(compiled);
        let source: Vec<_> = program
            .map(|fields| format!("instruction{fields:?}"))
            .collect();
        Ok(format!("&[{}]", source.join(",")))
    }

    /// libseccomp takes a bare number only for the build machine's own convention. So these
    /// instructions go before its program, and route the new calls in every convention.
    fn for_new_calls(&self) -> Result<Vec<(u32, u8, u8, u32)>> {
        use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET};
        let action = match self.backend {
            Backend::Notify => libc::SECCOMP_RET_USER_NOTIF,
            Backend::Ptrace => libc::SECCOMP_RET_TRACE,
        };
        let Some(&lowest) = self.new_calls.iter().min() else {
            return Ok(Vec::new());
        };
        let mut checks = vec![(BPF_ALU | BPF_AND, 0, 0, !X32_BIT)];
        for &number in &self.new_calls {
            checks.extend([(BPF_JMP | BPF_JEQ, 0, 1, number), (BPF_RET, 0, 0, action)]);
        }
        // The call's number is the first word of `seccomp_data`. Older calls skip the checks.
        let load_number = (BPF_LD | BPF_ABS, 0, 0, 0);
        let skip_older = (BPF_JMP | BPF_JGE, 0, checks.len().try_into()?, lowest);
        Ok([vec![load_number, skip_older], checks].concat())
    }
}

/// The test holds if any one of these comparisons does.
fn alternatives(test: ArgumentTest) -> Vec<ScmpArgCompare> {
    let masked = |at: u8, mask: u32, value: u32| {
        ScmpArgCompare::new(
            at.into(),
            ScmpCompareOp::MaskedEqual(mask.into()),
            value.into(),
        )
    };
    match test {
        ArgumentTest::OneOf(at, mask, values) => values
            .iter()
            .map(|value| masked(at, mask, value.cast_unsigned()))
            .collect(),
        ArgumentTest::AnyBit(at, bits) => (0..32)
            .map(|shift| 1 << shift)
            .filter(|bit| bits.cast_unsigned() & bit != 0)
            .map(|bit| masked(at, bit, bit))
            .collect(),
        ArgumentTest::SignalIn(at, set) => blocks(set, 0, 128)
            .into_iter()
            .map(|(first, size)| masked(at, !(size - 1), first))
            .collect(),
        ArgumentTest::OpensContent(at) => {
            let is_arm = target().is_ok_and(|target| target == "aarch64");
            let directory = if is_arm { 0o4_0000 } else { 0o20_0000 };
            vec![masked(at, libc::O_PATH.cast_unsigned() | directory, 0)]
        }
        ArgumentTest::NotNull(at) => {
            vec![ScmpArgCompare::new(at.into(), ScmpCompareOp::NotEqual, 0)]
        }
    }
}

/// The signals of `set` among the `size` numbers from `first` on, as aligned blocks. One comparison
/// tests a whole block, and a short filter is quick to load.
fn blocks(set: u64, first: u32, size: u32) -> Vec<(u32, u32)> {
    let half = size / 2;
    if (first..first + size).all(|signal| table::is_in_set(signal.cast_signed(), set)) {
        vec![(first, size)]
    } else if half == 0 {
        Vec::new()
    } else {
        [blocks(set, first, half), blocks(set, first + half, half)].concat()
    }
}

fn write_numbers(code: &mut String) -> Result<()> {
    writeln!(
        code,
        "fn row_of(convention: Convention, number: i32) -> Option<usize> {{"
    )?;
    writeln!(code, "Some(match (convention, number) {{")?;
    for (row, route) in ROUTES.iter().enumerate() {
        for call in numbers(route.name, route.number)? {
            writeln!(code, "{call} => {row},")?;
        }
    }
    writeln!(code, "_ => return None }}) }}")?;
    for name in ["execve", "write", "exit_group"] {
        let (constant, calls) = (name.to_uppercase(), numbers(name, None)?.join(","));
        writeln!(code, "pub const {constant}: Numbers = Numbers(&[{calls}]);")?;
    }
    Ok(())
}

/// The source of a pair `(convention, number)` for each convention that has the call.
fn numbers(name: &str, given: Option<u32>) -> Result<Vec<String>> {
    let mut pairs = Vec::new();
    for &(arch, convention) in conventions()? {
        let number: i32 = match given {
            Some(number) if arch == ScmpArch::X32 => (number | X32_BIT).try_into()?,
            Some(number) => number.try_into()?,
            None => ScmpSyscall::from_name_by_arch(name, arch)
                .with_context(|| unknown(name))?
                .into(),
        };
        // libseccomp gives a negative number for a call that the convention lacks.
        if number >= 0 {
            pairs.push(format!("(Convention::{convention}, {number})"));
        }
    }
    Ok(pairs)
}

/// The conventions that a process on the target can use, each with its name in `sys::Convention`.
fn conventions() -> Result<&'static [(ScmpArch, &'static str)]> {
    match target()?.as_str() {
        "x86_64" => Ok(&[
            (ScmpArch::X8664, "X86_64"),
            (ScmpArch::X32, "X32"),
            (ScmpArch::X86, "I386"),
        ]),
        "aarch64" => Ok(&[(ScmpArch::Aarch64, "Aarch64"), (ScmpArch::Arm, "Arm")]),
        other => bail!("execgate runs on x86_64 and aarch64, not on {other}"),
    }
}

fn unknown(name: &str) -> String {
    format!("libseccomp does not know the call {name}; execgate needs version 2.5.4 or later")
}

fn target() -> Result<String> {
    Ok(env::var("CARGO_CFG_TARGET_ARCH")?)
}

fn output(name: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(env::var("OUT_DIR")?).join(name))
}
