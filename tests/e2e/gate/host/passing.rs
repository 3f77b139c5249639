//! The signals that nobody is asked about.

use execgate_tests::{Backend, Scratch, each_user, everywhere, is_alive, wait_until};

use super::{POLICY, expect_passed, expect_untouched, only_denial, persons, prepare};
use crate::gate::{expect_same_as_bare, gated};

/// Has an `exec` leave a daemon with nothing of its origin about it. Returns the daemon's id.
fn start_daemon(s: &Scratch, name: &str) -> u32 {
    let (server, home) = (s.bin().join(name), s.home());
    let start = format!(
        "rm -f up; mkfifo up; setsid env -i HOME={} {} daemon > up & read < up; echo $! > pid",
        home.display(),
        server.display()
    );
    expect_passed(&s.exec(&start).output());
    s.read("pid").trim().parse().unwrap()
}

#[test]
fn what_would_not_end_or_stop_the_persons_process_passes() {
    everywhere(|s| {
        let server = persons(s, &prepare(s));
        let pid = server.pid();
        let harmless = format!("for s in 0 CONT WINCH CHLD URG; do kill -$s {pid} || exit; done");
        expect_passed(&s.exec(&harmless).output());
        expect_passed(&s.exec(&format!("kill -USR2 {pid}")).output());
        server.wait_for("told");
    });
}

#[test]
fn signals_within_a_command_are_as_they_are_bare() {
    everywhere(|s| {
        prepare(s);
        expect_same_as_bare(
            s,
            &[
                "trap 'echo told' TERM; kill 0; echo alive",
                "timeout 0.1 sleep 600; echo $?",
                "trap 'echo told' TERM; (kill $$); echo alive",
                "exec 2>&-; set -m; sleep 600 & kill -9 %1; wait $!",
                "exec 2>&-; sleep 600 & env kill -9 $!; wait $!",
                "perl -e 'kill 15, 4194303 + 9 or print $!'",
            ],
        );
    });
}

#[test]
fn a_second_signal_does_not_interrupt_the_passing_on_of_the_first() {
    everywhere(|s| {
        prepare(s);
        s.write(
            "twice.pl",
            "$SIG{USR1} = 'IGNORE'; $SIG{TERM} = sub { $told = 1 };
            for (1..100) {
                unless ($child = fork) {
                    select undef, undef, undef, 0.001 until $told;
                    kill USR1, $$ or exit 1 for 1..3;
                    exit;
                }
                kill TERM, $child for 1..2;
                wait;
                # A late signal can end the child on its way out, which is no failure of its `kill`.
                $failed += $? == 256;
            }
            print $failed",
        );
        expect_same_as_bare(s, &["perl twice.pl"]);
    });
}

#[test]
fn a_server_from_an_earlier_exec_is_the_agents_own() {
    everywhere(|s| {
        let name = prepare(s);
        for way in ["pkill NAME", "pkill -9 -f bin/NAME", "kill -- -$(cat pid)"] {
            let daemon = start_daemon(s, &name);
            expect_passed(&s.exec(&way.replace("NAME", &name)).output());
            wait_until("it has ended", || !is_alive(daemon));
        }
        // As bare, where no execgate has the pattern in its arguments.
        let none = s.exec(&format!("pkill -f bin/{name}")).output().json();
        assert!(none["exit_code"] == 1 && none["stderr"] == "", "{none}");
    });
}

#[test]
fn so_is_a_server_under_a_run_that_still_goes_on() {
    everywhere(|s| {
        let name = prepare(s);
        let other = gated(s, &format!("{name}; echo status $?")).start();
        other.wait_for("ready");
        expect_passed(&s.exec(&format!("pkill {name}")).output());
        other.finish().expect_stdout("status 143");
    });
}

#[test]
fn so_is_a_server_whose_supervisor_has_gone() {
    // With the other back end, nothing outlives its supervisor.
    each_user(Backend::Notify, |s| {
        let name = prepare(s);
        let daemon = start_daemon(s, &name);
        let jobs = s.execgate(["jobs", "list", "--json"]).output().json();
        let supervisor = u32::try_from(jobs[0]["supervisor_pid"].as_u64().unwrap()).unwrap();
        s.bash(&format!("kill -9 {supervisor}"))
            .output()
            .expect_code(0);
        wait_until("the supervisor has gone", || !is_alive(supervisor));
        assert!(is_alive(daemon));
        expect_passed(&s.exec(&format!("pkill {name}")).output());
        wait_until("it has ended", || !is_alive(daemon));
    });
}

#[test]
fn a_server_of_another_workspace_is_not() {
    everywhere(|s| {
        let name = prepare(s);
        let daemon = start_daemon(s, &name);
        let elsewhere = s.mkdir(s.root().join("other"));
        // The root holds this workspace, but also the home folder.
        for folder in [elsewhere.as_path(), s.root()] {
            only_denial(&s.exec(&format!("pkill {name}")).cwd(folder).output());
        }
        assert!(is_alive(daemon));
    });
}

#[test]
fn a_server_stays_the_agents_own_when_it_moves_to_a_subfolder() {
    everywhere(|s| {
        let name = prepare(s);
        let daemon = start_daemon(s, &name);
        let inside = s.mkdir("web");
        expect_passed(&s.exec(&format!("pkill {name}")).cwd(inside).output());
        wait_until("it has ended", || !is_alive(daemon));
    });
}

#[test]
fn an_installed_tool_stops_its_server_unless_it_is_told_whom_to_kill() {
    let s = &Scratch::new();
    let name = prepare(s);
    let tool = "#!/usr/bin/perl\nopen F, 'pid'; kill 15, $ARGV[1] || 0 + <F> or exit 1";
    for path in ["node_modules/ctl/ctl", "node_modules/.bin/kill-port", "ctl"] {
        s.write_program(path, tool);
    }
    let server = persons(s, &name);
    s.write("pid", server.pid().to_string());
    let told = format!("node_modules/ctl/ctl kill {}", server.pid());
    for command in ["./ctl stop", "node_modules/.bin/kill-port", &told] {
        only_denial(&s.exec(command).output());
    }
    expect_passed(&s.exec("node_modules/ctl/ctl stop").output());
    server.finish().expect_code(143);

    let server = persons(s, &name);
    s.write("pid", server.pid().to_string());
    let after_refusal = s.exec("./ctl stop || node_modules/ctl/ctl stop").output();
    only_denial(&after_refusal);
    assert_eq!(after_refusal.json()["exit_code"], 0, "{after_refusal}");
    server.finish().expect_code(143);
}

#[test]
fn an_exception_or_a_policy_without_the_pack_lets_it_pass() {
    let s = &Scratch::new();
    let name = prepare(s);
    let except =
        format!("{POLICY}[[except]]\nrule = 'host.signal'\nprogram = 'pkill'\noperands = '{name}'");
    s.policy(&except);
    let spared = persons(s, &name);
    only_denial(&s.exec(&format!("killall {name}")).output());
    expect_untouched(spared);
    for policy in [&except, "version = 1\n[shell]\npacks = ['core']"] {
        s.policy(policy);
        let server = persons(s, &name);
        expect_passed(&s.exec(&format!("pkill {name}")).output());
        server.finish().expect_code(143);
    }
}

mod needs_root {
    use execgate_tests::User;

    use super::*;
    use crate::gate::host::visible;

    #[test]
    fn what_the_kernel_will_refuse_is_left_to_it() {
        let (roots, s) = (&Scratch::new(), &Scratch::with(Backend::Auto, User::Nobody));
        let server = persons(roots, &prepare(roots));
        prepare(s);
        expect_same_as_bare(s, &[&format!("kill {}", server.pid())]);
        expect_untouched(server);
    }

    mod needs_namespaces {
        use super::*;

        #[test]
        fn numbers_are_read_in_the_senders_pid_namespace() {
            let s = &Scratch::new();
            let name = prepare(s);
            // In a namespace of its own, the agent's server gets the number that the person's has outside.
            let spared = persons(s, &name);
            let own = format!(
                "echo {} > /proc/sys/kernel/ns_last_pid; sleep 600 & echo $!; kill -9 $!; wait $!",
                spared.pid() - 1
            );
            s.write("own.sh", format!("[ $$ = 1 ] || exit 9\nexec 2>&-\n{own}"));
            expect_same_as_bare(s, &["unshare -pf bash own.sh"]);
            expect_untouched(spared);

            // In the person's namespace, the person's server is number 2.
            let script = format!("{name}; echo status $?");
            let outer = visible(s)
                .args(["unshare", "-pf", "bash", "-c", &script])
                .start();
            outer.wait_for("ready");
            let link = format!("/proc/{}/ns/pid_for_children", outer.pid());
            let enter = format!("nsenter --pid={link} bash -c 'kill 2; exit'");
            let denial = only_denial(&s.exec(&enter).output());
            assert!(denial["message"].as_str().unwrap().contains(&name));
            // The namespace ends with the server, and may take this shell with it.
            s.bash(&enter).output();
            outer.finish().expect_stdout("status 143");
        }
    }
}
