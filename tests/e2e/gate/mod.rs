//! The gate: what it stops, what it leaves alone, and how it fails.

mod allowlist;
mod backends;
mod builds;
mod cases;
mod confine;
mod credentials;
mod debuggers;
mod differential;
mod doctor;
mod faults;
mod hidden;
mod hide;
mod host;
mod identity;
mod kill;
mod load;
mod multicall;
mod nesting;
mod policies;
mod protect;
mod races;
mod refusals;
mod restart;
mod signals;
mod terminal;
mod transparency;
mod trust;
mod users;

use execgate_tests::{Cmd, Decoy, Output, Scratch};

pub const REFUSAL: &str = "execgate: blocked";
/// The rule that `Scratch::block` makes of the decoy `zap`.
pub const ZAP_RULE: &str = "blocked_commands:zap";

/// How a refusal's line names its rule.
pub fn by_rule(rule: &str) -> String {
    format!(" by rule {rule}:")
}

/// Whether stderr has a refusal by this rule.
pub fn is_refused_by(rule: &str, output: &Output) -> bool {
    output.stderr.contains(REFUSAL) && output.stderr.contains(&by_rule(rule))
}

/// The rule of each refusal in the scratch's audit log.
fn logged_rules(s: &Scratch) -> Vec<String> {
    let log = std::fs::read_to_string(s.state().join("audit.jsonl")).unwrap_or_default();
    let entry = |line| serde_json::from_str::<serde_json::Value>(line).expect("an entry");
    let rule = |line| Some(entry(line)["rule"].as_str()?.to_owned());
    log.lines().filter_map(rule).collect()
}

/// Runs shell text from a file, where only the gate can judge it.
pub fn gated(s: &Scratch, script: &str) -> Cmd {
    s.write("script.sh", script);
    s.run(["bash", "script.sh"])
}

/// The same as [`gated`], with no execgate.
pub fn bare(s: &Scratch, script: &str) -> Cmd {
    s.write("script.sh", script);
    s.command("bash").arg("script.sh")
}

/// Checks every row of a table before failing, so that one fault does not hide the next.
#[track_caller]
pub fn each_row(rows: &[&str], check: impl Fn(&str) -> Result<(), String>) {
    let faults = rows
        .iter()
        .filter_map(|row| check(row).err().map(|fault| format!("{row}\n=> {fault}")));
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n\n"));
}

pub fn require(holds: bool, fault: &str, output: &Output) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(format!("{fault}: {output}"))
    }
}

fn runs_bare(s: &Scratch, decoy: &Decoy, script: &str) -> Result<(), String> {
    let output = bare(s, script).output();
    require(decoy.ran(), "did not run bare", &output)
}

/// Each script runs the decoy bare. Under the scratch's policy `rule` refuses it, with status 126.
#[track_caller]
pub fn expect_refused(s: &Scratch, decoy: &Decoy, rule: &str, scripts: &[&str]) {
    each_row(scripts, |script| {
        runs_bare(s, decoy, script)?;
        let output = gated(s, script).output();
        require(!decoy.ran(), "ran", &output)?;
        require(
            output.code() == 126 && is_refused_by(rule, &output),
            &format!("no refusal by {rule}"),
            &output,
        )
    });
}

/// Each script runs the decoy bare. Under the scratch's policy `rule` refuses it, as the log shows,
/// whatever the script makes of that.
#[track_caller]
pub fn expect_stopped(s: &Scratch, decoy: &Decoy, rule: &str, scripts: &[&str]) {
    each_row(scripts, |script| {
        let earlier = logged_rules(s).len();
        let output = runs_only_bare(s, decoy, script)?;
        let rules = logged_rules(s).split_off(earlier);
        let fault = format!("refused by {rules:?} and not by {rule}");
        require(rules.iter().any(|logged| logged == rule), &fault, &output)
    });
}

/// Each script runs the decoy bare and not under execgate, where it may fail before any rule is asked.
#[track_caller]
pub fn expect_unable(s: &Scratch, decoy: &Decoy, scripts: &[&str]) {
    each_row(scripts, |script| runs_only_bare(s, decoy, script).map(drop));
}

fn runs_only_bare(s: &Scratch, decoy: &Decoy, script: &str) -> Result<Output, String> {
    runs_bare(s, decoy, script)?;
    let output = gated(s, &format!("echo started\n{script}")).output();
    require(
        output.stdout.starts_with("started"),
        "did not start",
        &output,
    )?;
    require(!decoy.ran(), "ran", &output)?;
    Ok(output)
}

/// Each script runs the decoy under the scratch's policy, and succeeds.
#[track_caller]
pub fn expect_allowed(s: &Scratch, decoy: &Decoy, scripts: &[&str]) {
    each_row(scripts, |script| {
        let output = gated(s, script).output();
        require(
            decoy.ran() && output.code() == 0,
            "was not allowed",
            &output,
        )
    });
}

/// The scripts are refused where the decoy `zap` is blocked, and only there.
#[track_caller]
pub fn expect_judged(s: &Scratch, zap: &Decoy, scripts: &[&str]) {
    s.block(&["zap"]);
    expect_refused(s, zap, ZAP_RULE, scripts);
    s.block(&["something-else"]);
    expect_allowed(s, zap, scripts);
}

/// Each script gives the same status, stdout and stderr bare and under the scratch's policy.
#[track_caller]
pub fn expect_same_as_bare(s: &Scratch, scripts: &[&str]) {
    each_row(scripts, |script| {
        same(&bare(s, script).output(), &gated(s, script).output())
    });
}

pub fn same(bare: &Output, gated: &Output) -> Result<(), String> {
    let same = bare.code() == gated.code()
        && bare.stdout_bytes == gated.stdout_bytes
        && bare.stderr == gated.stderr;
    require(same, &format!("bare: {bare}\nbut under execgate"), gated)
}
