//! Every verb and MCP tool, after a task of 100 commands and after one of 1,000.

use anyhow::Result;

use super::Bench;
use super::race::{Contender, race};
use super::report::{Target, duration, row};
use crate::lab::words;

const COMMANDS: [usize; 2] = [100, 1000];

/// `$job` has ended. `typed` starts one that waits for a line, and `tool` makes one call over MCP.
const PRELUDE: &str = r#"
mkdir -p "night-$1/work"; cd "night-$1/work"
export EXECGATE_STATE_DIR=$PWD/../state EXECGATE_POLICY=$PWD/../policy.toml EXECGATE_TASK=night
export PATH=${0%/*}:$PATH
[ ! -e ../job ] || read -r job <../job
typed() { job=$(execgate exec --json --tty --background-after 0.001 -c 'read -r' | sed 's/.*"job_id": *"\([^"]*\)".*/\1/'); }
tool() {
    coproc execgate mcp
    echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"'"$1"'","arguments":{'"${2-}"'}}}' >&"${COPROC[1]}"
    { exec {replies}<&"${COPROC[0]}"; reply=$(grep -m1 '"id":2' <&"$replies"); }
    [[ $reply == *'"result"'* && $reply != *'"isError":true'* ]] || { echo "$reply" >&2; exit 1; }
}
"#;

/// Each leaves the files as it found them. The first is what the prelude costs by itself.
const USES: &[&str] = &[
    ":",
    "execgate init --schema",
    "execgate doctor",
    "execgate run -- true",
    "execgate exec -c true",
    "execgate check -c 'git status'",
    "execgate lint",
    "execgate rules",
    "execgate import claude ../settings.json",
    "execgate learn",
    "execgate log",
    "execgate log --summary",
    "execgate log --replay",
    "execgate changes",
    "execgate changes --task night --diff",
    "execgate changes notes.txt",
    "execgate show src/4.txt",
    "execgate undo --dry-run --to evening",
    "execgate undo src/4.txt && execgate redo",
    "execgate mark now",
    "execgate report --task night",
    "execgate report --task night --html",
    "execgate tasks list",
    "execgate tasks status night",
    "execgate approvals list",
    "execgate jobs list",
    "execgate jobs status $job",
    "execgate jobs output $job",
    "execgate jobs wait $job",
    "typed; execgate jobs send $job line",
    "typed; execgate jobs kill $job",
    "execgate generate completions bash",
    r#"tool run_command '"command":"true"'"#,
    r#"tool check_command '"command":"git status"'"#,
    r#"tool list_jobs '"all":true'"#,
    r#"tool job_status '"job_id":"'$job'"'"#,
    r#"tool job_output '"job_id":"'$job'"'"#,
    r#"tool wait_for_job '"job_id":"'$job'"'"#,
    r#"typed; tool send_to_job '"text":"line","job_id":"'$job'"'"#,
    r#"typed; tool kill_job '"job_id":"'$job'"'"#,
    r#"tool list_changes '"diff":true'"#,
    r#"tool show '"path":"src/4.txt"'"#,
    r#"tool undo '"to":"1h","dry_run":true'"#,
    r#"execgate undo src/4.txt; tool redo"#,
    r#"tool mark '"name":"now"'"#,
];

impl Bench<'_> {
    pub(super) fn verbs(&self) -> Result<()> {
        self.lab.write("night.sh", include_str!("night.sh"))?;
        let after = |commands: usize, script: &str| {
            let (script, count) = (format!("{PRELUDE}{script}"), commands.to_string());
            Contender::from(words(&[
                "/bin/bash",
                "-ec",
                &script,
                &self.args.execgate,
                &count,
            ]))
        };
        for commands in COMMANDS {
            after(commands, "bash ../../night.sh $1").output(&self.lab)?;
        }
        for script in USES {
            let times = race(
                &self.lab,
                self.rounds(),
                &COMMANDS.map(|it| after(it, script)),
            )?;
            let [small, large] = [0, 1].map(|at| duration(times[at].median()));
            let (result, growth) = (format!("{small} to {large}"), times[1].ratio_to(&times[0]));
            row(
                &format!("`{script}`"),
                "ten times the commands",
                &result,
                growth,
                "x",
                Target::AtMost(11.0),
            );
        }
        Ok(())
    }
}
