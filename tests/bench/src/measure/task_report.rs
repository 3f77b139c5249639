//! Whether `execgate report` stays in proportion to a task's commands.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::Bench;
use super::race::Contender;
use crate::lab::words;

const COMMANDS: usize = 1000;
/// `sh agent.sh COUNT`: gives a shell that many commands, of which each tenth rewrites a file.
const AGENT: &str = r#"
for number in $(seq "$1"); do
    case $number in
    *0) sh -c "echo $number >notes" ;;
    *) sh -c ": $number" ;;
    esac
done
"#;

impl Bench<'_> {
    pub(super) fn task_report(&self) -> Result<()> {
        self.lab.write("agent.sh", AGENT)?;
        self.lab.write("notes", "")?;
        // Each size has a state folder of its own, which lasts through the rounds.
        let execgate = |count: usize, arguments: &[&str]| {
            let state = format!("EXECGATE_STATE_DIR=../state-{count}");
            Contender::from([words(&["env", &state]), self.execgate(arguments)].concat())
        };
        for count in [COMMANDS, 10 * COMMANDS] {
            let run = ["run", "--", "sh", "agent.sh", &count.to_string()];
            execgate(count, &run).output(&self.lab)?;
            let report = execgate(count, &["report", "--json"]).output(&self.lab)?;
            let report: Value = serde_json::from_str(&report)?;
            let listed = report["commands"].as_array().map_or(0, Vec::len);
            ensure!(listed == count, "{listed} of {count} commands are there");
        }
        for (form, arguments) in [
            ("text", &["report"][..]),
            ("JSON", &["report", "--json"]),
            ("HTML", &["report", "--html"]),
        ] {
            let usual = format!("a report of 1,000 commands as {form}");
            self.tenfold(&usual, COMMANDS, |count| Ok(execgate(count, arguments)))?;
        }
        Ok(())
    }
}
