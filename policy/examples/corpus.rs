//! Checks every command of a corpus against a policy, and runs none of them.
//!
//! `cargo run --release -p execgate-policy --example corpus -- CORPUS.jsonl [POLICY.toml]`
//!
//! Each line of the corpus is `{"command": ...}`. Commands that are not allowed go to stdout, and
//! the totals to stderr.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use execgate_policy::{Context, Decision, MemoryHost, Policy};

#[derive(serde::Deserialize)]
struct Line {
    command: String,
    /// The verdict that the corpus expects, if it says.
    #[serde(default)]
    names: String,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let corpus = fs::read_to_string(
        args.next()
            .ok_or("usage: corpus CORPUS.jsonl [POLICY.toml]")?,
    )?;
    let lines: Vec<Line> = corpus
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    let loading = Instant::now();
    let policy = match args.next() {
        Some(file) => Policy::parse(&fs::read_to_string(&file)?, &file)?,
        None => Policy::builtin(),
    };
    let loading = loading.elapsed();
    let workspace = Path::new("/home/user/project");
    let host = MemoryHost::new(workspace);
    let context = Context {
        workspace,
        home: workspace.parent(),
        protected: &[],
        host: &host,
    };

    let checking = Instant::now();
    let decisions: Vec<_> = lines
        .iter()
        .map(|line| policy.decide_command(&line.command, &context))
        .collect();
    let checking = checking.elapsed();

    let mut totals = BTreeMap::new();
    let mut report = String::new();
    for (line, decided) in lines.iter().zip(&decisions) {
        let (name, why) = match (&decided.decision, &decided.deferred) {
            (Decision::Deny(found), _) => ("deny", Some(&found.rule)),
            (Decision::Ask(found), _) => ("ask", Some(&found.rule)),
            (Decision::Allow | Decision::Warn(_), Some(what)) => ("defer", Some(what)),
            (Decision::Allow | Decision::Warn(_), None) => ("allow", None),
        };
        *totals.entry((name, line.names.as_str())).or_insert(0) += 1;
        report
            .extend(why.map(|why| format!("{name}\t{}\t{why}\t{:?}\n", line.names, line.command)));
    }
    // A reader that has seen enough may close the pipe.
    if let Err(error) = io::stdout().write_all(report.as_bytes())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        return Err(error.into());
    }
    eprintln!("(verdict, label): {totals:?}");
    eprintln!(
        "loaded in {loading:?}; checked {} commands in {checking:?}",
        lines.len()
    );
    Ok(())
}
