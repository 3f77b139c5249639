//! `execgate doctor`: try each mechanism, and say what is in force and how to get the rest.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use caps::Capability;
use execgate_gate::launch::confine::{self, holds};
use execgate_gate::proc::process;
use execgate_gate::sys::trace::Harmless;
use execgate_gate::sys::{self, exit};
use execgate_policy::{base_name, printable};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use serde::Serialize;
use serde_json::json;

use crate::config;
use crate::config::setup::{CommonOptions, Setup};
use crate::integrations::hook::{Harness, install, version};
use crate::output::printer;
use crate::output::text::json_line;
use crate::recording::recorder::Recorder;
use crate::secrets::Secrets;
use crate::store::jobs::{JobRecord, JobWriter};
use crate::store::tasks::Task;

const UNLOGGED: [&str; 2] = ["--audit", "/dev/null"];
/// Nothing can be stored there, so a trial does not show up as a task.
const NO_STATE: (&str, &str) = ("EXECGATE_STATE_DIR", "/dev/null/state");

#[derive(clap::Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    options: CommonOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Ok,
    Limited,
    Missing,
}

impl Health {
    fn because(self, detail: impl fmt::Display) -> Diagnosis {
        (self, format!("{detail:#}"))
    }
}

type Diagnosis = (Health, String);

pub fn main(args: DoctorArgs) -> Result<u8> {
    let setup = Setup::load(&args.options);
    let mut findings = if setup.as_ref().is_ok_and(|setup| setup.enclosing.is_some()) {
        vec![(
            "outer gate",
            gate("auto", "Run the enclosing execgate's doctor."),
        )]
    } else {
        let notify = "It needs Linux 5.5 and no other listener above execgate.";
        let ptrace = "It needs Linux 5.5, seccomp filters and the ptrace call.";
        vec![
            ("notify", gate("notify", notify)),
            ("ptrace", gate("ptrace", ptrace)),
        ]
    };
    let working = findings.iter().find(|(_, (state, _))| *state == Health::Ok);
    let in_force = working.map(|&(name, _)| name);
    findings.extend([
        ("yama", yama()),
        ("reach", reach()),
        ("landlock", landlock()),
        ("container", limits()),
    ]);
    findings.extend(match &setup {
        Ok(setup) => vec![
            ("policy", policy(setup)),
            ("setuid", setuid(setup)),
            ("state", state(&setup.state_dir)),
        ],
        Err(error) => vec![("policy", Health::Missing.because(error))],
    });

    if let Ok(setup) = &setup {
        findings.extend(setup.task.as_ref().map(|id| ("task", task(setup, id))));
        findings.extend(args.options.audit.as_ref().map(|_| ("audit", audit(setup))));
        findings.extend(secrets(setup).into_iter().map(|found| ("secrets", found)));
        findings.extend(
            config::findings::hidden(&setup.policy).map(|it| ("hide", Health::Ok.because(it))),
        );
        let faults = config::findings::of(&setup.policy).into_iter();
        findings.extend(faults.map(|fault| ("lint", Health::Limited.because(fault))));
    }

    findings.extend(hooks().into_iter().map(|found| ("hook", found)));

    let lacks_policy =
        (findings.iter()).any(|(name, (state, _))| *name == "policy" && *state == Health::Missing);
    let usable = in_force.is_some() && !lacks_policy;
    printer::print(&if args.options.json {
        let check =
            |(name, (state, detail))| json!({ "name": name, "state": state, "detail": detail });
        let checks: Vec<_> = findings.into_iter().map(check).collect();
        json_line(&json!({ "usable": usable, "backend": in_force, "checks": checks }))?
    } else {
        describe(&findings, in_force.filter(|_| usable))
    })?;
    Ok(if usable { 0 } else { exit::FAILED })
}

fn describe(findings: &[(&str, Diagnosis)], backend: Option<&str>) -> String {
    let mut text = String::new();
    for (name, (state, detail)) in findings {
        let state = format!("{state:?}").to_lowercase();
        text += &format!("{name:<11} {state:<8} {}\n", printable(detail));
    }
    match backend {
        Some(backend) => format!(
            "{text}\nexecgate can enforce the policy here; by default it uses: {backend}.\n"
        ),
        None => text + "\nexecgate cannot enforce the policy here, and will run nothing.\n",
    }
}

fn gate(backend: &str, advice: &str) -> Diagnosis {
    match try_gate(backend) {
        Ok(()) => Health::Ok.because("an allowed program ran and a blocked one did not"),
        Err(error) => Health::Missing.because(format!("{error:#}. {advice}")),
    }
}

/// Runs this very program under the gate, once allowed and once blocked.
fn try_gate(backend: &str) -> Result<()> {
    let own = env::current_exe()?;
    for (blocked, expected) in [
        (Vec::new(), 0),
        (
            vec![base_name(&own.to_string_lossy()).to_owned()],
            exit::BLOCKED,
        ),
    ] {
        let mut child = Command::new(&own)
            .args(["run", "--backend", backend])
            .args(UNLOGGED)
            .args(["--policy", "/dev/stdin", "--"])
            .arg(&own)
            .arg("--version")
            .env_remove("EXECGATE_TASK")
            .envs([NO_STATE])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let policy = format!(
            "version = 1\n[shell]\npacks = []\nmax_retries = 0\nblocked_commands = {}",
            json!(blocked)
        );
        child
            .stdin
            .take()
            .context("no stdin")?
            .write_all(policy.as_bytes())
            .or_log("sending the trial policy");
        let output = child.wait_with_output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.trim().trim_start_matches("execgate: ");
        ensure!(
            output.status.code() == Some(expected.into()),
            "{said} ({})",
            output.status
        );
    }
    Ok(())
}

fn yama() -> Diagnosis {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match scope.trim() {
        "" => Health::Ok.because("not in this kernel"),
        scope @ ("0" | "1") => Health::Ok.because(format!("ptrace_scope is {scope}")),
        "2" if holds(Capability::CAP_SYS_PTRACE) => Health::Ok.because("ptrace_scope is 2"),
        scope => {
            let detail = format!("ptrace_scope is {scope}; set kernel.yama.ptrace_scope to 1");
            Health::Missing.because(detail)
        }
    }
}

fn reach() -> Diagnosis {
    if holds(Capability::CAP_SYS_PTRACE) {
        return Health::Ok.because("CAP_SYS_PTRACE: every process can be inspected");
    }
    let detail = "no CAP_SYS_PTRACE: a process that changes user or makes itself non-dumpable stays \
                  traced, so a debugger cannot attach to it";
    Health::Limited.because(detail)
}

fn landlock() -> Diagnosis {
    let tried = sys::process::landlock_version()
        .map_err(anyhow::Error::from)
        .and_then(|version| {
            let (child, ()) = sys::process::fork((), || {
                let confined = confine::ruleset(&[]).and_then(|rules| Ok(rules.restrict_self()?));
                u8::from(confined.is_err() || File::create("/dev/null").is_ok())
            })?;
            ensure!(
                waitpid(child, None)? == WaitStatus::Exited(child, 0),
                "a write was not stopped"
            );
            Ok(version)
        });
    match tried.map(|version| (version, confine::landlock_gaps(version))) {
        Ok((version, gaps)) if gaps.is_empty() => {
            Health::Ok.because(format!("ABI {version} stopped a write; [confine] uses it"))
        }
        Ok((version, gaps)) => {
            let detail = format!("ABI {version}: {}. Linux 6.12 covers all.", gaps.join("; "));
            Health::Limited.because(detail)
        }
        Err(error) => {
            let advice = "[confine] needs Linux 5.13 with landlock in its lsm= list.";
            Health::Missing.because(format!("{error:#}. {advice}"))
        }
    }
}

fn limits() -> Diagnosis {
    let is_container = ["/.dockerenv", "/run/.containerenv"]
        .iter()
        .any(|f| Path::new(f).exists());
    let filtered = process::status(Pid::this()).and_then(|status| status.seccomp) == Some(2);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups
        .lines()
        .find_map(|line| line.strip_prefix("0::"))
        .unwrap_or_default();
    let limit = |name: &str| {
        let files = [format!("{group}/{name}.max"), format!("/{name}/{name}.max")];
        let value = files
            .iter()
            .find_map(|file| fs::read_to_string(format!("/sys/fs/cgroup{file}")).ok());
        value
            .map(|value| value.trim().to_owned())
            .filter(|value| value != "max")
    };
    let (pids, memory) = (limit("pids"), limit("memory"));
    let state = if pids.is_some() {
        Health::Ok
    } else {
        Health::Limited
    };
    let detail = format!(
        "{}, {} seccomp profile; process limit: {}; memory limit: {}",
        if is_container {
            "in a container"
        } else {
            "not in a container"
        },
        if filtered { "with a" } else { "no" },
        pids.as_deref()
            .unwrap_or("none (set --pids-limit or TasksMax= against runaway forks)"),
        memory.as_deref().unwrap_or("none"),
    );
    state.because(detail)
}

fn policy(setup: &Setup) -> Diagnosis {
    let names: Vec<_> = setup
        .policy
        .sources()
        .iter()
        .map(|source| source.name.as_str())
        .collect();
    let confined = if setup.policy.settings().confine.is_empty() {
        "off"
    } else {
        "on"
    };
    match config::confine::prepare(setup, None) {
        Ok(_) => Health::Ok.because(format!("{}; [confine] is {confined}", names.join(" + "))),
        Err(error) => Health::Missing.because(error),
    }
}

fn setuid(setup: &Setup) -> Diagnosis {
    if setup.policy.settings().gate.keep_setuid {
        return Health::Ok.because("sudo and other setuid programs work in the tree");
    }
    let detail = "no_new_privs is set, so sudo and other setuid programs gain nothing; with \
                  CAP_SYS_ADMIN, [gate] keep_setuid = true lets them";
    Health::Ok.because(detail)
}

fn state(folder: &Path) -> Diagnosis {
    let mut record = JobRecord {
        version: crate::store::jobs::VERSION,
        ..JobRecord::default()
    };
    match JobWriter::create(folder, &mut record).and_then(|keeper| Ok(keeper.job.remove()?)) {
        Ok(()) => Health::Ok.because(format!("{} can hold jobs", folder.display())),
        Err(error) => Health::Missing.because(error),
    }
}

fn task(setup: &Setup, id: &str) -> Diagnosis {
    match Task::new(&setup.state_dir, id).ended() {
        Ok(None) => Health::Ok.because(format!("{id} may run commands")),
        Ok(Some(why)) => Health::Missing.because(why),
        Err(error) => Health::Missing.because(error),
    }
}

fn audit(setup: &Setup) -> Diagnosis {
    match Recorder::new(setup).open_log() {
        Ok(()) => Health::Ok.because(format!("{} can be written", setup.audit_file.display())),
        Err(error) => Health::Missing.because(error),
    }
}

/// The names that are covered, by where their values come from.
fn secrets(setup: &Setup) -> Vec<Diagnosis> {
    if setup.policy.settings().secrets.is_off {
        return vec![Health::Limited.because("[secrets] has mask = false, so the agent sees them")];
    }
    let describe = |(source, names): (String, Result<Vec<String>, String>)| match names {
        Ok(names) if names.is_empty() => Health::Ok.because(format!("{source}: none")),
        Ok(names) => Health::Ok.because(format!("{source}: {}", names.join(", "))),
        Err(why) => Health::Limited.because(format!("{source} is not covered: {why}")),
    };
    Secrets::current()
        .coverage()
        .into_iter()
        .map(describe)
        .collect()
}

/// The hooks in the user's settings and the current folder's.
fn hooks() -> Vec<Diagnosis> {
    let mut found = Vec::new();
    for harness in Harness::all() {
        let file = |is_for_project| install::file(harness, is_for_project).ok();
        let project = file(true).filter(|project| Some(project) != file(false).as_ref());
        for (file, option) in [(file(false), ""), (project, " --project")] {
            found.extend(file.and_then(|file| hook(harness, &file, option)));
        }
    }
    found
}

fn hook(harness: &Harness, file: &Path, option: &str) -> Option<Diagnosis> {
    let (gaps, name) = (install::gaps(harness, file)?, file.display());
    if !gaps.is_empty() {
        return Some(Health::Limited.because(format!(
            "{name} lacks {}. Run `execgate hook install {}{option}` again, with the same options.",
            gaps.join(", "),
            harness.name
        )));
    }
    let versions = version::on_path(harness, || {
        let mut gate = version::gate()?;
        gate.args(UNLOGGED)
            .envs([NO_STATE])
            .env_remove("EXECGATE_TASK");
        Ok(gate)
    });
    let doubt = || {
        versions
            .iter()
            .find_map(|found| version::doubt(harness, found.as_ref()))
    };
    let known = Vec::from_iter(versions.iter().flatten().map(ToString::to_string));
    Some(match install::obstacle(harness, file).or_else(doubt) {
        Some(why) => Health::Limited.because(format!("installed in {name}. {why}")),
        None if known.is_empty() => Health::Ok.because(format!("installed in {name}")),
        None => Health::Ok.because(format!(
            "installed in {name}, and suits {} {}",
            harness.title,
            known.join(" and ")
        )),
    })
}
