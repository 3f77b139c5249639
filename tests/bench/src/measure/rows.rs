//! The rows that compare execgate with the bare command and with its peers.

use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::field::{FLOOR, Field, NOTIFY, target_for};
use super::race::{Contender, race};
use super::report::{Target, chart, duration, not_measured, row};
use super::{BACKENDS, Bench, PREVIOUS};
use crate::lab::words;

/// Against the previous release.
const NO_SLOWER: Target = Target::AtMost(1.1);
const PEER_HOOK: &str = "cc-safety-net";
/// Shorter runs are noisier, so they get so many times the rounds.
const SHORT_ROUNDS: usize = 4;
const QUICK_ROUNDS: usize = 30;

/// `sh loop.sh EXECS CALLERS`: each caller execs `/bin/true` that many times.
const LOOP: &str = r#"
caller() { n=0; while [ $n -lt "$1" ]; do /bin/true || exit; n=$((n + 1)); done; }
started=0
while [ $started -lt "$2" ]; do caller "$1" & pids="$pids $!"; started=$((started + 1)); done
for pid in $pids; do wait "$pid" || exit; done
"#;

/// `sh churn.sh EXECS`: two callers each make a file of a new name and exec `rm`, that many times.
const CHURN: &str = r#"
caller() { n=0; while [ $n -lt "$1" ]; do : >"$2-$n"; /bin/rm "$2-$n"; n=$((n + 1)); done; }
caller "$1" one & caller "$1" other; wait $!
"#;

impl Bench<'_> {
    pub(super) fn execs(&self) -> Result<()> {
        let field = self
            .field(
                self.rounds() * SHORT_ROUNDS,
                &[self.exec_loop(1000, 1)?.into()],
            )?
            .remove(0);
        compare("1,000 execs of `/bin/true`", &field);
        if let Some(file) = &self.args.chart {
            let Field(field) = field;
            let bars = field
                .iter()
                .map(|(name, times)| (name.as_str(), times.ratio_to(&field[0].1)));
            let title = "Time for 1,000 execs of /bin/true, relative to bare";
            fs::write(file, chart(title, &bars.collect::<Vec<_>>()))
                .context("cannot write the chart")?;
        }
        Ok(())
    }

    pub(super) fn startup(&self) -> Result<()> {
        let rounds = self.rounds() * QUICK_ROUNDS;
        let field = self
            .field(rounds, &[words(&["/bin/true"]).into()])?
            .remove(0);
        compare("Start-up", &field);
        Ok(())
    }

    pub(super) fn parallel(&self) -> Result<()> {
        let loads = [
            self.exec_loop(2048, 1)?.into(),
            self.exec_loop(32, 64)?.into(),
        ];
        let fields = self.field(self.rounds() * SHORT_ROUNDS, &loads)?;
        let (one, many) = (&fields[0].0, &fields[1].0);
        for ((name, alone), (_, together)) in one.iter().zip(many).skip(1) {
            let (alone, together) = (alone.ratio_to(&one[0].1), together.ratio_to(&many[0].1));
            let result = format!("{together:.2}x bare; {alone:.2}x with one caller");
            let target = target_for(name, Target::AtMost(1.0));
            row(
                "64 callers at once",
                name,
                &result,
                together / alone,
                "x one caller's ratio",
                target,
            );
        }
        Ok(())
    }

    pub(super) fn hook(&self) -> Result<()> {
        let measure = "One hook call";
        let peer = self.args.cc_safety_net.as_ref();
        let (names, hooks): (Vec<_>, Vec<_>) = [
            ("execgate", Some(self.execgate(&["hook", "claude"]))),
            (PREVIOUS, self.previous(&["hook", "claude"])),
            (
                PEER_HOOK,
                peer.map(|it| words(&[it, "hook", "--coding-cli"])),
            ),
        ]
        .into_iter()
        .filter_map(|(name, argv)| Some((name, Contender::from(argv?).reading("event.json"))))
        .unzip();
        // The ordinary command comes last, and is the one timed.
        for (command, refused) in [
            ("git reset --hard", true),
            ("git status && cargo test 2>&1 | tail -n 20", false),
        ] {
            let event = json!({
                "session_id": "bench",
                "hook_event_name": "PreToolUse",
                "cwd": self.lab.path(""),
                "tool_name": "Bash",
                "tool_input": { "command": command },
            });
            self.lab.write("event.json", &event.to_string())?;
            for hook in &hooks {
                let reply = hook.output(&self.lab)?;
                ensure!(
                    reply.contains("\"deny\"") == refused,
                    "{} misjudged `{command}`: {reply}",
                    hook.argv[0]
                );
            }
        }
        let times = race(&self.lab, self.rounds() * QUICK_ROUNDS, &hooks)?;
        for (peer, option, target) in [
            (PREVIOUS, "--previous", NO_SLOWER),
            (PEER_HOOK, "--cc-safety-net", Target::None),
        ] {
            let Some(at) = names.iter().position(|&name| name == peer) else {
                not_measured(measure, option);
                continue;
            };
            let (ours, theirs) = (&times[0], &times[at]);
            let [own, other] = [ours, theirs].map(|times| duration(times.median()));
            let result = format!("{own}; {peer} {other}");
            let (ratio, unit) = match peer {
                PREVIOUS => (ours.ratio_to(theirs), "x as long"),
                _ => (theirs.ratio_to(ours), "x as fast"),
            };
            row(measure, "execgate", &result, ratio, unit, target);
        }
        Ok(())
    }

    pub(super) fn batch(&self) -> Result<()> {
        let measure = "`check --batch` on one core";
        let Some(corpus) = &self.args.corpus else {
            not_measured(measure, "--corpus");
            return Ok(());
        };
        let argv = [
            words(&["taskset", "-c", "0"]),
            self.execgate(&["check", "--batch"]),
        ]
        .concat();
        let check = Contender::from(argv).reading(corpus);
        let verdicts = u32::try_from(check.output(&self.lab)?.lines().count())?;
        let seconds = race(&self.lab, self.rounds(), &[check])?[0].median();
        let result = format!("{verdicts} commands in {}", duration(seconds));
        row(
            measure,
            "execgate",
            &result,
            f64::from(verdicts) / seconds,
            " a second",
            Target::AtLeast(20_000.0),
        );
        Ok(())
    }

    /// The cost of an exec is what 1,000 add to a run of none, which leaves out loading the policy.
    pub(super) fn rules(&self) -> Result<()> {
        let mut contenders = Vec::new();
        for count in [10, 10_000] {
            let file = format!("rules-{count}.toml");
            self.lab.write(&file, &policy_of(count))?;
            for execs in [0, 1000] {
                let run = self.execgate(&["run", "--policy", &file, "--"]);
                contenders.push([run, self.exec_loop(execs, 1)?].concat().into());
            }
        }
        let times = race(&self.lab, self.rounds() * SHORT_ROUNDS, &contenders)?;
        let (few, many) = (times[1].minus(&times[0]), times[3].minus(&times[2]));
        let result = format!(
            "{}; {} with 10; start-up {}",
            duration(many.median() / 1000.0),
            duration(few.median() / 1000.0),
            duration(times[2].median()),
        );
        row(
            "An exec with 10,000 rules",
            NOTIFY,
            &result,
            many.ratio_to(&few),
            "x that with 10",
            Target::AtMost(1.1),
        );
        Ok(())
    }

    /// The workload's parent is the supervisor.
    pub(super) fn memory(&self) -> Result<()> {
        let execs = self.args.memory_execs;
        self.lab.write("churn.sh", CHURN)?;
        let [warm_up, load] = [500, execs / 2].map(|each| format!("/bin/sh -e churn.sh {each}"));
        let script = format!(
            "{warm_up}; cat /proc/$PPID/status >before; {load}; cat /proc/$PPID/status >after"
        );
        let read = |file| self.megabytes(file, "VmRSS:");
        for backend in BACKENDS {
            let argv =
                self.execgate(&["run", "--backend", backend, "--", "/bin/sh", "-ec", &script]);
            Contender::from(argv).output(&self.lab)?;
            let (before, after) = (read("before")?, read("after")?);
            let name = format!("execgate, {backend}");
            row(
                "Supervisor's resident memory",
                &name,
                &format!("after {execs} execs and twice as many file calls"),
                after,
                " MB",
                Target::AtMost(12.0),
            );
            row(
                "Its growth",
                &name,
                &format!("from {before:.2} MB"),
                after / before,
                "x",
                Target::AtMost(1.05),
            );
        }
        Ok(())
    }

    fn exec_loop(&self, execs: u32, callers: u32) -> Result<Vec<String>> {
        self.lab.write("loop.sh", LOOP)?;
        Ok(words(&[
            "/bin/sh",
            "loop.sh",
            &execs.to_string(),
            &callers.to_string(),
        ]))
    }

    /// The wall times of every workload under every supervisor, and under strace.
    fn field(&self, rounds: usize, workloads: &[Contender]) -> Result<Vec<Field>> {
        let mut supervisors = self.supervisors(&BACKENDS);
        let strace = "strace -f --seccomp-bpf -e trace=execve -o /dev/null".split(' ');
        supervisors.push(("strace".to_owned(), strace.map(str::to_owned).collect()));
        let fields = self.fields(rounds, &supervisors, workloads)?;
        Ok(fields.into_iter().map(|[wall, _]| wall).collect())
    }
}

fn compare(measure: &str, field: &Field) {
    field.against_bare(measure, Target::None);
    field.against(measure, FLOOR, Target::None);
    field.against(measure, PREVIOUS, NO_SLOWER);
}

/// A policy with that many rules, in equal shares of names, globs, patterns and structured rules.
fn policy_of(rules: usize) -> String {
    let share =
        |kind, entry: fn(usize) -> String| (kind..rules).step_by(4).map(entry).collect::<Vec<_>>();
    let mut policy = format!(
        "version = 1\n[shell]\nblocked_commands = {:?}\nblocklist_globs = {:?}\nblocklist_patterns = {:?}\n",
        share(0, |n| format!("tool{n}")),
        share(1, |n| format!("tool{n} purge *")),
        share(2, |n| format!(r"\btool{n}\s+(drop|wipe)\b")),
    );
    for name in share(3, |n| format!("tool{n}")) {
        let _ = writeln!(
            policy,
            "[[rule]]\nid = {name:?}\nprogram = {name:?}\nflags = [\"--force\"]\nmessage = \"Leave out --force.\""
        );
    }
    policy
}
