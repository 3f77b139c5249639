//! The soak: [`main`] starts execgate under caps, [`tree`] runs inside it and watches the
//! supervisor, and each [`caller()`] makes execs under stress.

mod attempt;
mod caller;
mod killed;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::parent_id;
use std::process::{Command, ExitCode, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::wait::{WaitPidFlag, waitpid};

pub use self::caller::caller;
use crate::lab::{Lab, existing, status_kb, this_program, words};

const WRONG: &str = "wrong verdicts";
const ERRORS: &str = "unexpected errors";
const HANGS: &str = "hangs";
const LEAKS: &str = "leaks";
const LOST: &str = "files lost";
const EINTR: &str = "EINTR";
const EXECS: &str = "execs";

/// Buffers and caches may settle by this much after the warm-up.
const SETTLING_KB: u32 = 1024;
/// The tree's own step may be open or sealed, and holds its folder and its journal.
const STEP_DESCRIPTORS: usize = 2;
const POLICY: &str = r#"
version = 1
shell = { max_retries = 0, blocked_commands = ["decoy"] }
approvals = { command = ["/bin/true"] }
rule = [{ id = "held", program = "held", action = "ask", message = "It waits for the approver." }]
"#;

#[derive(clap::Args)]
pub struct Args {
    /// The execgate program to soak
    #[arg(long, value_parser = existing)]
    execgate: String,
    /// The back ends to soak, one after the other
    #[arg(long, value_delimiter = ',', default_value = "notify,ptrace")]
    backend: Vec<String>,
    #[command(flatten)]
    load: Load,
    /// How many supervisors to kill in the middle of a step, on each back end
    #[arg(long, default_value_t = 500)]
    kills: u64,
    /// The descriptors that the supervisor may have open
    #[arg(long, default_value_t = 128)]
    descriptors: u32,
    /// The seconds after which a back end's run is ended and fails
    #[arg(long, default_value_t = 3600)]
    time_limit: u32,
}

#[derive(clap::Args)]
pub struct Load {
    /// How many execs to make on each back end
    #[arg(long, default_value_t = 1_000_000)]
    execs: u64,
    /// How many processes make them at once
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u64).range(1..=256))]
    callers: u64,
    /// Chooses the order of programs and disturbances
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// Counts by name, passed between the processes as JSON.
type Tally = BTreeMap<String, u64>;

fn count(tally: &mut Tally, name: &str, amount: u64) {
    *tally.entry(name.to_owned()).or_default() += amount;
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let mut clean = true;
    for backend in &args.backend {
        let start = Instant::now();
        let tally = soak(args, backend).with_context(|| format!("the {backend} soak failed"))?;
        println!("{backend}, {:.0?}", start.elapsed());
        for (name, amount) in &tally {
            println!("{amount:>10}  {name}");
        }
        clean &= [WRONG, ERRORS, HANGS, LEAKS, LOST, EINTR]
            .iter()
            .all(|&fault| tally[fault] == 0);
    }
    println!("{}", if clean { "clean" } else { "FAULTS" });
    Ok(ExitCode::from(u8::from(!clean)))
}

fn soak(args: &Args, backend: &str) -> Result<Tally> {
    let lab = Lab::new()?;
    lab.write("../policy.toml", POLICY)?;
    lab.write("decoy", "#!/bin/sh\necho >> marks\n")?;
    fs::set_permissions(lab.path("decoy"), fs::Permissions::from_mode(0o755))?;
    // No script, since a shell cannot read one with few descriptors. The extra byte keeps it from
    // being a copy of a program that the callers run too.
    fs::write(
        lab.path("held"),
        [fs::read("/bin/false")?, vec![0]].concat(),
    )?;
    fs::set_permissions(lab.path("held"), fs::Permissions::from_mode(0o755))?;
    fs::create_dir(lab.path("files"))?;
    symlink("decoy", lab.path("link"))?;
    lab.command(&words(&["/bin/sh", "-c", "./decoy"]))
        .status()?;
    let marks = || fs::metadata(lab.path("marks")).map(|file| file.len());
    ensure!(marks()? == 1, "the decoy leaves no mark without execgate");

    // Each caller has one child at a time, which bounds the processes even for root.
    let Load {
        execs,
        callers,
        seed,
    } = args.load;
    let line = format!(
        r#"exec timeout --kill-after 10 {} prlimit --nofile={} --as=4000000000 --core=0 \
            "$0" run --backend "$1" --policy ../policy.toml -- \
            "$2" soak-tree --execs {execs} --callers {callers} --seed {seed}"#,
        args.time_limit, args.descriptors,
    );
    let argv = words(&[
        "/bin/sh",
        "-c",
        &line,
        &args.execgate,
        backend,
        &this_program()?,
    ]);
    let status = lab
        .command(&argv)
        .stdout(File::create(lab.path("tally"))?)
        .status()?;
    ensure!(status.success(), "{status} (124 is the time limit)");

    let mut tally: Tally = serde_json::from_slice(&fs::read(lab.path("tally"))?)?;
    count(&mut tally, WRONG, marks()? - 1);
    for name in [ERRORS, HANGS, LOST, EINTR] {
        count(&mut tally, name, 0);
    }
    let all_gone = soon(has_no_child);
    note_leak(&mut tally, !all_gone, "a process outlived the run");
    for (name, amount) in killed::kill_supervisors(&args.execgate, backend, args.kills, seed)? {
        count(&mut tally, &name, amount);
    }
    Ok(tally)
}

fn has_no_child() -> bool {
    waitpid(None, Some(WaitPidFlag::WNOHANG)).is_err()
}

/// The supervised program. Its parent is the supervisor.
pub fn tree(load: &Load) -> Result<()> {
    let mut tally = run_callers(load.callers, 100, !load.seed)?;
    let before = Supervisor::observe()?;
    for (name, amount) in run_callers(load.callers, load.execs.div_ceil(load.callers), load.seed)? {
        count(&mut tally, &name, amount);
    }
    let after = Supervisor::observe()?;

    for (when, seen) in [("after the warm-up", &before), ("at the end", &after)] {
        for (kind, kb) in [
            ("resident", seen.resident_kb),
            ("allocated", seen.allocated_kb),
        ] {
            let name = format!("supervisor's {kind} kB {when}");
            count(&mut tally, &name, kb.into());
        }
        if let Some(open) = seen.descriptors {
            count(
                &mut tally,
                &format!("supervisor's descriptors {when}"),
                open as u64,
            );
        }
    }
    note_leak(
        &mut tally,
        after.allocated_kb > before.allocated_kb + SETTLING_KB,
        "memory",
    );
    note_leak(
        &mut tally,
        after.descriptors > before.descriptors.map(|open| open + STEP_DESCRIPTORS),
        "descriptors",
    );
    note_leak(
        &mut tally,
        after.children > before.children,
        "children or zombies",
    );
    println!("{}", serde_json::to_string(&tally)?);
    Ok(())
}

fn run_callers(callers: u64, execs: u64, seed: u64) -> Result<Tally> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut running = Vec::new();
    for index in 0..callers {
        // Files, because the descriptor cap leaves no room for a pipe each.
        let file = format!("tally-{index}");
        let child = Command::new(this_program()?)
            .args([
                "soak-caller",
                &random.u64(..).to_string(),
                &execs.to_string(),
            ])
            .stdin(Stdio::null())
            .stdout(File::create(&file)?)
            .spawn()?;
        running.push((child, file));
    }
    let mut total = Tally::new();
    for (mut child, file) in running {
        let status = child.wait()?;
        ensure!(status.success(), "a caller failed: {status}");
        for (name, amount) in serde_json::from_slice::<Tally>(&fs::read(file)?)? {
            count(&mut total, &name, amount);
        }
    }
    Ok(total)
}

struct Supervisor {
    resident_kb: u32,
    /// Without the program's code, which is paged in as rare paths first run and is no leak.
    allocated_kb: u32,
    /// Only root can list them.
    descriptors: Option<usize>,
    children: usize,
}

impl Supervisor {
    fn observe() -> Result<Self> {
        // Lets it finish with the last exits.
        sleep(Duration::from_millis(500));
        let pid = parent_id();
        let mut children = 0;
        for process in fs::read_dir("/proc")? {
            let status = fs::read_to_string(process?.path().join("status")).unwrap_or_default();
            children += usize::from(status.contains(&format!("\nPPid:\t{pid}\n")));
        }
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        Ok(Self {
            resident_kb: status_kb(&status, "VmRSS:")?,
            allocated_kb: status_kb(&status, "RssAnon:")?,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd"))
                .ok()
                .map(Iterator::count),
            children,
        })
    }
}

fn note_leak(tally: &mut Tally, leaked: bool, what: &str) {
    count(tally, LEAKS, leaked.into());
    if leaked {
        eprintln!("leak: {what}");
    }
}

/// Whether the condition comes to hold within ten seconds.
fn soon(mut condition: impl FnMut() -> bool) -> bool {
    (0..10_000).any(|_| {
        sleep(Duration::from_millis(1));
        condition()
    })
}
