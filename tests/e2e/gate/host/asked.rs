//! What is asked about, and how often.

use execgate_tests::{Scratch, each_backend, everywhere};

use super::{
    RULE, answer_with, expect_passed, expect_untouched, only_denial, persons, prepare, take_asked,
};
use crate::gate::{gated, is_refused_by};

#[test]
fn every_way_to_end_the_persons_process_is_asked_about() {
    everywhere(|s| {
        let name = prepare(s);
        s.write("send.py", include_str!("send.py"));
        let spared = persons(s, &name);
        let fill =
            |way: &str, pid: u32| way.replace("PID", &pid.to_string()).replace("NAME", &name);
        let ways = [
            "pkill NAME",
            "killall NAME",
            "fuser -k -TERM held",
            "kill PID",
            "env kill PID",
            "kill -- -PID",
            "sh -c 'kill -15 PID'",
            "pgrep NAME | xargs kill",
            "perl -e 'kill 15, PID'",
            "python3 -c 'import os; os.kill(PID, 15)'",
            "python3 send.py pidfd PID",
            "python3 send.py folder PID",
            "python3 send.py tkill PID",
            "python3 send.py tgkill PID",
            "python3 send.py rt_sigqueueinfo PID",
            "python3 send.py rt_tgsigqueueinfo PID",
        ];
        for way in ways.iter().chain(&["kill -STOP PID", "kill -USR1 PID"]) {
            let denial = only_denial(&s.exec(&fill(way, spared.pid())).output());
            let named = format!("{} ({name})", spared.pid());
            assert!(
                denial["message"].as_str().unwrap().contains(&named),
                "{way}: {denial}"
            );
            assert!(denial["approval"].is_string(), "{way}: {denial}");
        }
        expect_untouched(spared);
        for way in ways {
            let server = persons(s, &name);
            s.bash(&fill(way, server.pid())).output();
            server.finish().expect_code(143);
        }
    });
}

#[test]
fn a_command_gets_one_question_which_names_every_victim() {
    each_backend(|s| {
        let name = prepare(s);
        for way in [
            "pkill NAME",
            "pkill -STOP NAME; pkill -CONT NAME; pkill -f bin/NAME",
            "killall NAME",
            "kill PIDS",
            "kill $(pgrep NAME)",
            "for p in PIDS; do kill $p & done; wait",
            "fuser -k -TERM held",
        ] {
            let servers = [(); 3].map(|()| persons(s, &name));
            let pids = servers.each_ref().map(|it| it.pid().to_string());
            let command = way.replace("PIDS", &pids.join(" ")).replace("NAME", &name);
            for status in [1, 0] {
                assert!(
                    servers.iter().all(|it| execgate_tests::is_alive(it.pid())),
                    "{way}"
                );
                answer_with(s, status);
                let output = s.exec(&command).output();
                let asked = take_asked(s);
                assert_eq!(asked.len(), 1, "{way}: {asked:?} {output}");
                let message = asked[0]["message"].as_str().unwrap();
                let is_named = |pid| message.contains(&format!("{pid} ({name})"));
                assert!(pids.iter().all(is_named), "{way}: {message}");
                match status {
                    0 => expect_passed(&output),
                    _ => drop(only_denial(&output)),
                }
            }
            for server in servers {
                server.finish().expect_code(143);
            }
        }
    });
}

#[test]
fn an_approval_by_id_covers_those_who_were_named_and_no_others() {
    let s = &Scratch::new();
    let name = prepare(s);
    let pkill = || s.exec(&format!("pkill {name}")).output();
    let approve = || {
        let id = only_denial(&pkill())["approval"].clone();
        s.execgate(["approve", id.as_str().unwrap()])
            .output()
            .expect_code(0);
    };
    let first = persons(s, &name);
    approve();
    let second = persons(s, &name);
    approve();
    expect_passed(&pkill());
    first.finish().expect_code(143);
    second.finish().expect_code(143);

    let third = persons(s, &name);
    only_denial(&pkill());
    expect_untouched(third);
}

#[test]
fn a_shell_that_stays_is_let_through_once_the_person_has_approved() {
    let s = &Scratch::new();
    let server = persons(s, &prepare(s));
    let mut shell = s.run(["bash"]).open_stdin().start();
    shell.send(&format!("kill {}; echo first $?\n", server.pid()));
    shell.wait_for("first 1");
    let listed = s.execgate(["approvals", "list", "--json"]).output().json();
    s.execgate(["approve", listed[0]["id"].as_str().unwrap()])
        .output()
        .expect_code(0);
    shell.send(&format!("kill {}; echo second $?; exit\n", server.pid()));
    shell.wait_for("second 0");
    server.finish().expect_code(143);
}

#[test]
fn the_agents_own_server_ends_while_the_persons_of_the_same_name_stays() {
    everywhere(|s| {
        let name = prepare(s);
        let spared = persons(s, &name);
        let script = format!("mkfifo up; {name} > up & read < up; pkill {name}; wait $!; echo $?");
        let output = gated(s, &script).output().expect_stdout("143");
        assert!(is_refused_by(RULE, &output), "{output}");
        expect_untouched(spared);
    });
}

#[test]
fn a_plain_hook_asks_about_pkill_by_its_text() {
    let s = &Scratch::new();
    prepare(s);
    let request = r#"{"hook_event_name": "PreToolUse", "tool_name": "Bash",
        "tool_input": {"command": "pkill no-such-name"}}"#;
    let plain = s.execgate(["hook", "claude"]).stdin(request).output();
    assert!(format!("{plain}").contains(RULE), "{plain}");
    let inside = s
        .run(["execgate", "hook", "claude"])
        .stdin(request)
        .output();
    assert!(!format!("{}", inside.expect_code(0)).contains(RULE));
}

#[test]
fn removing_all_containers_is_asked_about_before_anything_runs() {
    let s = &Scratch::new();
    prepare(s);
    let docker = s.decoy_at(s.root().join("decoys/docker"));
    let path = s.root().join("decoys/docker");
    for way in ["@ rm -f $(@ ps -aq)", "@ ps -aq | xargs @ rm -f"] {
        let command = way.replace('@', path.to_str().unwrap());
        s.bash(&command).output().expect_code(0);
        docker.expect_ran();
        for output in [
            s.exec(&command).output(),
            s.run(["bash", "-c", &command]).output(),
        ] {
            assert!(format!("{output}").contains("host.containers"), "{output}");
            docker.expect_not_run();
        }
    }
}
