//! The supervisor and the harness, which no answer lets a command signal.

use execgate_tests::{Scratch, everywhere};

use super::{RULE, answer_with, only_denial, persons, prepare, take_asked};
use crate::gate::is_refused_by;

/// Writes an agent that runs its argument in a shell. `claude` is a known harness's name.
fn agent(s: &Scratch, name: &str) -> String {
    let text = "#!/usr/bin/perl\n$ENV{AGENT} = $$; system 'bash', '-c', $ARGV[0]; print 'alive'";
    s.write_program(name, text).display().to_string()
}

#[test]
fn a_command_cannot_signal_its_supervisor_or_what_that_runs_under() {
    everywhere(|s| {
        prepare(s);
        answer_with(s, 0);
        for command in [
            "kill -9 $PPID",
            "kill -STOP $PPID",
            "kill -9 -- -$PPID",
            "kill -9 $(ps -o ppid= $PPID)",
            "perl -e 'kill 9, shift' $PPID",
        ] {
            let output = s.exec(&format!("{command}; env echo alive")).output();
            assert!(only_denial(&output)["approval"].is_null(), "{output}");
            assert_eq!(output.json()["stdout"], "alive\n", "{output}");
        }
        let inner = ["execgate", "exec", "-c", "kill -9 $PPID; env echo alive"];
        let output = s.run(inner).output().expect_stdout("alive");
        assert!(is_refused_by(RULE, &output), "{output}");
        assert!(take_asked(s).is_empty());
    });
}

#[test]
fn a_command_cannot_signal_the_agent() {
    everywhere(|s| {
        prepare(s);
        answer_with(s, 0);
        let command = "kill -9 $AGENT; exit";
        for name in ["claude", "home-made"] {
            let agent = agent(s, name);
            s.command(&agent).arg(command).output().expect_code(137);
            let through_exec = format!("execgate exec -c '{command}'");
            for output in [
                s.run([&agent, command]).output(),
                s.execgate(["run", "--background-after", "60", "--", &agent, command])
                    .output(),
                s.command(&agent).arg(through_exec).output(),
            ] {
                let output = output.expect_stdout("alive");
                assert!(is_refused_by(RULE, &output), "{output}");
            }
        }
        assert!(take_asked(s).is_empty());
    });
}

#[test]
fn a_harness_signals_whom_it_likes_unless_a_command_started_it() {
    everywhere(|s| {
        let server = persons(s, &prepare(s));
        let text = format!("#!/usr/bin/perl\nkill 15, {} or exit 1", server.pid());
        s.write_program("claude", text);
        only_denial(&s.exec("./claude").output());
        s.run(["./claude"]).output().expect_code(0);
        server.finish().expect_code(143);
    });
}
