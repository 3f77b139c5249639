//! The kernel ends a command before the agent, the agent is told why, and the report has the figures.

use execgate_tests::{Scratch, everywhere, quote};
use serde_json::Value;

use super::{agent, printed, report};
use crate::mcp::Client;

const TOLD: &str = "execgate: out of memory";
/// Prints the `oom_score_adj` of a shell and of each process above it, up to the test.
const SCORES: &str = r#"p=$$; while [ "$p" != "$TEST" ]; do
    echo "$(cat /proc/$p/comm) $(cat /proc/$p/oom_score_adj)"; p=$(ps -o ppid= -p $p | xargs); done"#;

fn own_score() -> String {
    let text = std::fs::read_to_string("/proc/self/oom_score_adj").unwrap();
    text.trim().to_owned()
}

#[track_caller]
fn expect_only_the_command_raised(scores: &str) {
    let mut lines = scores.lines();
    assert_eq!(lines.next(), Some("bash 1000"), "{scores}");
    assert!(scores.contains("gate-supervisor"), "{scores}");
    let own = format!(" {}", own_score());
    assert!(lines.all(|line| line.ends_with(&own)), "{scores}");
}

#[test]
fn a_command_has_a_higher_score_than_the_agent_and_than_execgate() {
    everywhere(|s| {
        let command = format!("TEST={}; {SCORES}", std::process::id());
        let [shell, script] = agent(s, &[&command]);
        for call in [
            s.execgate(["exec", "-c", &command]),
            s.command("execgate-bash").args(["-c", &command]),
            s.run([&shell, &script]),
            s.execgate(["run", "--background-after", "600", "--", &shell, &script]),
        ] {
            expect_only_the_command_raised(&call.output().expect_code(0).stdout);
        }
        let reply = Client::connect(s).run(&command);
        expect_only_the_command_raised(reply["stdout"].as_str().unwrap());
    });
}

#[test]
fn a_harness_behind_a_launcher_keeps_its_score_and_its_programs_do_not() {
    let s = Scratch::new();
    let harness = "#!/bin/bash\nread -r own </proc/$$/oom_score_adj; echo $own; cat /proc/self/oom_score_adj; :";
    s.write_program(s.bin().join("claude"), harness);
    let output = s.run(agent(&s, &["claude; :"])).output().expect_code(0);
    let scores: Vec<i32> = output
        .stdout
        .lines()
        .map(|it| it.parse().unwrap())
        .collect();
    assert_eq!(scores[0].to_string(), own_score());
    assert!(scores[0] < scores[1], "{output}");
}

#[test]
fn a_program_or_the_policy_can_take_the_score_back() {
    everywhere(|s| {
        let own = own_score();
        let lower = format!("echo {own} >/proc/$$/oom_score_adj && cat /proc/$$/oom_score_adj");
        assert_eq!(s.exec(&lower).output().json()["stdout"], format!("{own}\n"));
        s.policy("version = 1\n[gate]\nkeep_oom_score = true");
        let reply = s.exec("cat /proc/self/oom_score_adj").output().json();
        assert_eq!(reply["stdout"], format!("{own}\n"));
    });
}

#[test]
fn the_report_has_a_commands_peak_memory_and_processor_time() {
    let busy = "import time\nheld = b'x' * 60_000_000\nwhile time.process_time() < 0.6: pass";
    let command = format!("python3 -c {}; true", quote(busy));
    for verb in ["exec", "run", "run --background-after 600"] {
        let s = Scratch::new();
        let call = match verb {
            "exec" => s.exec(&command),
            run => s
                .execgate(run.split(' '))
                .arg("--")
                .args(agent(&s, &[&command])),
        };
        call.output().expect_code(0);
        let told = report(&s, &[])["commands"][0].take();
        let figure = |name: &str| told[name].as_f64().unwrap_or_default();
        assert!((60e6..120e6).contains(&figure("peak_bytes")), "{told}");
        assert!((0.3..1.2).contains(&figure("cpu_seconds")), "{told}");
        assert_eq!(told["out_of_memory"], Value::Null);
        for form in [&[][..], &["--html"]] {
            let text = printed(&s, form);
            assert!(text.contains(" MB, ") && text.contains("s CPU"), "{text}");
        }
    }
}

#[test]
fn another_sigkill_is_not_put_down_to_memory() {
    everywhere(|s| {
        let command = "python3 -c 'import os; held = b\"x\" * 40_000_000; os.kill(os.getpid(), 9)'";
        let reply = s.exec(command).output().expect_code(137).json();
        assert_eq!(reply["message"], Value::Null);
        let output = s.run(agent(s, &[command])).output();
        assert!(!output.stderr.contains(TOLD), "{output}");
    });
}

mod needs_cgroups {
    use std::fs;
    use std::path::{Path, PathBuf};

    use execgate_tests::{Backend, Output, each_user, wait_until};

    use super::*;

    const LIMIT: &str = "160M";
    /// It stops at 300 MB by itself.
    const HOG: &str = "python3 -c 'held = [bytes([1]) * 1_000_000 for _ in range(300)]'";
    /// Holds most of the memory, and gives each argument to a shell as a harness does.
    const HARNESS: &str = "import subprocess, sys
held = bytes([1]) * 90_000_000
for text in sys.argv[1:]:
    print(subprocess.run(['bash', '-c', text], capture_output=True, text=True).stderr)
print('the agent lives')";

    struct SmallCgroup(PathBuf);

    impl SmallCgroup {
        fn new(s: &Scratch) -> Self {
            let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
            let own = |kind| {
                groups
                    .lines()
                    .find_map(|line| Some(line.split_once(kind)?.1))
            };
            // In version 2 a group with processes can have no limited children, so this is a sibling.
            let (parent, limit, swap) = match (own(":memory:/"), own("0::/")) {
                (Some(own), _) => (
                    Path::new("memory").join(own),
                    "limit_in_bytes",
                    "swappiness",
                ),
                (None, own) => (
                    Path::new(own.unwrap()).with_file_name(""),
                    "max",
                    "swap.max",
                ),
            };
            let name = format!("execgate-test{}", s.root().display()).replace('/', "-");
            let group = Self(Path::new("/sys/fs/cgroup").join(parent).join(name));
            fs::create_dir(&group.0).unwrap();
            fs::write(group.0.join(format!("memory.{limit}")), LIMIT).unwrap();
            let swap = group.0.join(format!("memory.{swap}"));
            if swap.exists() {
                fs::write(swap, "0").unwrap();
            }
            group
        }

        fn run(&self, s: &Scratch, script: &str) -> Output {
            let mut shell = s.bash(&format!("read -r; {script}")).open_stdin().start();
            fs::write(self.0.join("cgroup.procs"), shell.pid().to_string()).unwrap();
            shell.send("\n");
            shell.finish()
        }
    }

    impl Drop for SmallCgroup {
        fn drop(&mut self) {
            wait_until("the cgroup is empty", || fs::remove_dir(&self.0).is_ok());
        }
    }

    /// Root can read the kernel's log, and the other user usually cannot.
    fn in_small_cgroup(test: impl Fn(&Scratch, &dyn Fn(&str) -> Output)) {
        each_user(Backend::Auto, |s| {
            let group = SmallCgroup::new(s);
            test(s, &|script| group.run(s, script));
        });
    }

    #[test]
    fn the_caller_is_told_whichever_process_the_kernel_ends() {
        in_small_cgroup(|s, run| {
            for (command, code) in [(HOG.to_owned(), 137), (format!("{HOG} | cat"), 0)] {
                let command = quote(&command);
                let reply = run(&format!("execgate exec --json -c {command}")).expect_code(code);
                assert!(
                    reply.json()["message"].to_string().contains(TOLD),
                    "{reply}"
                );
                assert_eq!(
                    report(s, &[])["commands"]
                        .as_array()
                        .unwrap()
                        .last()
                        .unwrap()["out_of_memory"],
                    true
                );
                run(&format!("execgate-bash -c {command}")).expect_stderr(TOLD);
            }
            assert!(printed(s, &[]).contains("Out of memory"));
        });
    }

    #[test]
    fn the_agent_outlives_a_smaller_command_and_is_told_once() {
        in_small_cgroup(|s, run| {
            s.write("harness.py", HARNESS);
            let commands = [HOG, &format!("{HOG}; true")].map(quote).join(" ");
            let bare = run(&format!("python3 harness.py {commands}"));
            assert!(!bare.stdout.contains("the agent lives"), "{bare}");
            for options in ["", "--background-after 600"] {
                let output = run(&format!(
                    "execgate run {options} -- python3 harness.py {commands}"
                ));
                let output = output.expect_stdout("the agent lives");
                assert_eq!(output.stdout.matches(TOLD).count(), 2, "{output}");
            }
        });
    }

    #[test]
    fn a_command_is_not_told_of_its_neighbours_end() {
        in_small_cgroup(|_, run| {
            let waiter =
                quote("touch up; until [ -e over ]; do sleep 0.1; done; sleep 2; kill -9 $$");
            let output = run(&format!(
                "execgate exec -c {waiter} 2>&1 & until [ -e up ]; do sleep 0.1; done
                 execgate exec -c {}; touch over; wait $!",
                quote(HOG)
            ));
            let output = output.expect_code(137).expect_stderr(TOLD);
            assert!(!output.stdout.contains(TOLD), "{output}");
        });
    }

    #[test]
    fn a_hook_tells_what_no_stderr_could_take() {
        in_small_cgroup(|s, run| {
            let event = r#"{"hook_event_name":"PostToolUse","session_id":"a","tool_name":"Bash","tool_input":{"command":"true"}}"#;
            let hook = format!("execgate hook claude --after <<<{}", quote(event));
            let script = agent(s, &[&format!("exec {HOG} 2>&-"), &hook]).join(" ");
            run(&format!("execgate run -- {script}")).expect_stdout(TOLD);
        });
    }
}
