//! Whether one caller, or one large input, can cost everyone.

use std::fmt::Write;
use std::fs::File;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Bench;
use super::race::Contender;
use super::report::{Target, row};
use crate::lab::this_program;

/// 1,024 words from 50 bytes.
const BRACES: &str = ": {a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}\n";
/// `sh crowd.sh COUNT`: that many shells at once, each with 120 KB of text to be judged.
const CROWD: &str = r#"
text=$(yes 'echo hi' | head -n 15000)
for _ in $(seq "$1"); do bash -c "exec >/dev/null; $text" & done
wait; sleep 0.5; cat /proc/$PPID/status >status
"#;

impl Bench<'_> {
    pub(super) fn fairness(&self) -> Result<()> {
        for bytes in [12_000, 120_000] {
            let text = BRACES.repeat(bytes / BRACES.len());
            let tree =
                Contender::from(self.execgate(&["run", "--", &this_program()?, "stall", &text]));
            let mut worst = 0.0_f64;
            for _ in 0..self.rounds().min(5) {
                worst = worst.max(tree.output(&self.lab)?.trim().parse()?);
            }
            let during = format!("while {bytes} bytes of brace expansions are judged");
            row(
                "The longest turn of another caller",
                "execgate",
                &during,
                worst,
                " ms",
                Target::AtMost(50.0),
            );
        }

        self.lab.write("crowd.sh", CROWD)?;
        for count in ["50", "500"] {
            Contender::from(self.execgate(&["run", "--", "sh", "crowd.sh", count]))
                .output(&self.lab)?;
            let result = format!(
                "{count} at once; {:.1} MB afterwards",
                self.megabytes("status", "VmRSS:")?
            );
            let peak = self.megabytes("status", "VmHWM:")?;
            row(
                "Peak memory for shells with 120 KB of text",
                "execgate",
                &result,
                peak,
                " MB",
                Target::AtMost(150.0),
            );
        }

        let logged = [
            "run",
            "--audit-allowed",
            "--audit",
            "one.jsonl",
            "--",
            "./specimen",
        ];
        std::fs::copy("/bin/true", self.lab.path("specimen"))?;
        Contender::from(self.execgate(&logged)).output(&self.lab)?;
        let entry = std::fs::read_to_string(self.lab.path("one.jsonl"))?;
        self.tenfold("2,000 programs to `learn`", 2000, |count| {
            let file = format!("learn-{count}.jsonl");
            let log: String = (0..count)
                .map(|number| entry.replace("specimen", &name(number)))
                .collect();
            self.lab.write(&file, &log)?;
            let learn = Contender::from(self.execgate(&["learn", &file]));
            ensure!(
                learn.output(&self.lab)?.lines().count() > count,
                "not every program was learnt"
            );
            Ok(learn)
        })?;

        self.tenfold("2,000 `text` rules at a start", 2000, |count| {
            let (file, mut policy) = (format!("text-{count}.toml"), "version = 1\n".to_owned());
            for name in (0..count).map(name) {
                writeln!(
                    policy,
                    "[[rule]]\nid = '{name}'\ntext = '\\b{name}\\s+(drop|wipe)\\b'\nmessage = 'No.'"
                )?;
            }
            self.lab.write(&file, &policy)?;
            Ok(self
                .execgate(&["run", "--policy", &file, "--", "/bin/true"])
                .into())
        })
    }
}

/// A name without digits, which `learn` would take for a generated part.
fn name(number: usize) -> String {
    let letters = number
        .to_string()
        .into_bytes()
        .into_iter()
        .map(|digit| char::from(digit - b'0' + b'k'));
    "tool".chars().chain(letters).collect()
}

/// Prints the milliseconds of its slowest turn while a shell runs each of `texts`. A turn is an exec
/// and the opening of a log, which stays open as a server's does.
pub fn print_stall(texts: Vec<String>) -> Result<()> {
    let shells = thread::spawn(move || {
        texts.iter().try_for_each(|text| {
            let status = Command::new("bash").args(["-c", text]).status()?;
            ensure!(status.success(), "a shell failed: {status}");
            Ok(())
        })
    });
    let mut longest = Duration::ZERO;
    while !shells.is_finished() {
        let start = Instant::now();
        let _log = File::options()
            .append(true)
            .create(true)
            .open("stall.log")?;
        ensure!(
            Command::new("/bin/true").status()?.success(),
            "an exec failed"
        );
        longest = longest.max(start.elapsed());
    }
    println!("{}", longest.as_secs_f64() * 1e3);
    shells.join().expect("starting a shell does not panic")
}
