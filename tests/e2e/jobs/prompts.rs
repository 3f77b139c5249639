//! Nothing waits for input unless the caller asks for a terminal.

use execgate_tests::{Scratch, each_backend, everywhere, wait_until};

use super::{expect_nothing_left, job_id, jobs, start_job, status, text, wait};

/// Waits until a job has ended; `jobs wait` also returns at a prompt.
fn result(s: &Scratch, id: &str) -> serde_json::Value {
    wait_until("the job has ended", || {
        wait(s, id)["status"] != "background"
    });
    status(s, id)
}

fn send(s: &Scratch, id: &str, line: &str) {
    jobs(s, &["send", id, line]).output().expect_code(0);
}

#[test]
fn by_default_there_is_no_input_and_no_terminal() {
    each_backend(|s| {
        let command =
            "cat; read -r line; echo $?; test -t 0 -o -t 1 -o -t 2; echo $?; cat /dev/tty; echo $?";
        let mut terminal = s.exec(command).in_terminal();
        terminal.wait_for(r#""stdout":"1\n1\n1\n""#);
        let output = s
            .bash("execgate exec -c cat; echo left: $(cat)")
            .stdin("the caller's own")
            .output();
        assert_eq!(output.stdout, "left: the caller's own\n");
    });
}

#[test]
fn pagers_and_editors_do_not_open() {
    let s = Scratch::new();
    let opened = s.decoy("opener");
    let history = "git init -q; git config user.name Test; git config user.email test@example.com
        git commit -q --allow-empty -m first; git commit -q --allow-empty -m \"$(seq 500)\"";
    s.bash(history).output().expect_code(0);
    let with_openers = |command: execgate_tests::Cmd| {
        ["PAGER", "GIT_PAGER", "EDITOR", "VISUAL", "GIT_EDITOR"]
            .iter()
            .fold(command, |command, name| command.env(name, "opener"))
    };
    with_openers(s.bash("git commit --allow-empty")).output();
    opened.expect_ran();

    for options in [&[][..], &["--tty"]] {
        s.exec("git log")
            .args(options)
            .output()
            .expect_code(0)
            .expect_stdout("first");
        with_openers(s.exec("git log"))
            .args(options)
            .output()
            .expect_code(0)
            .expect_stdout("first");
    }
    s.exec("git commit --allow-empty").output().expect_code(1);
    with_openers(s.exec("git commit --allow-empty"))
        .output()
        .expect_code(1);
    opened.expect_not_run();
}

#[test]
fn a_command_with_a_terminal_that_asks_nothing_just_completes() {
    everywhere(|s| {
        let command = "test -t 0 -a -t 1 -a -t 2 && stty size < /dev/tty; printf 'Working: '; sleep 0.7 | cat; seq 3000; exit 3";
        let reply = s.exec(command).arg("--tty").output().expect_code(3).json();
        let shown = text(&reply, "stdout");
        assert!(
            !shown.starts_with("0 0") && shown.trim_end().ends_with("3000"),
            "{reply}"
        );
    });
}

#[test]
fn a_prompt_returns_as_a_job_and_send_answers_it() {
    everywhere(|s| {
        let command =
            "read -rp 'Name? ' name; read -rsp 'Password: ' word; echo; echo \"[$name] ${#word}\"";
        let output = s.exec(command).arg("--tty").output();
        assert!(text(&output.json(), "prompt").contains("Name?"), "{output}");
        let id = job_id(output);
        send(s, &id, "-a  $b é");
        let reply = jobs(s, &["wait", "--json", &id])
            .output()
            .expect_code(75)
            .json();
        assert!(text(&reply, "prompt").contains("Password:"), "{reply}");
        send(s, &id, "hunter2");
        let reply = jobs(s, &["wait", "--json", &id])
            .output()
            .expect_code(0)
            .json();
        let shown = text(&reply, "stdout");
        assert!(
            shown.contains("[-a  $b é] 7") && !shown.contains("hunter2"),
            "{reply}"
        );
        expect_nothing_left(s);
    });
}

#[test]
fn every_way_of_waiting_for_the_terminal_is_noticed() {
    let commands = [
        "head -n 1",
        "read -r line < /dev/tty",
        "read -rt 600 line",
        "read -re line",
        "sh -c 'head -n 1 | cat'",
        "python3 -c 'import getpass; getpass.getpass()'",
        "python3 -c 'import select; p = select.poll(); p.register(0, select.POLLIN); p.poll()'",
        "python3 -c 'import select; p = select.epoll(); p.register(0, select.EPOLLIN); p.poll()'",
        "python3 -c 'import threading; threading.Thread(target=input).start()'",
    ];
    execgate_tests::each_user(execgate_tests::Backend::Auto, |s| {
        let calls = commands.map(|command| s.exec(command).arg("--tty").start());
        for call in calls {
            let id = job_id(call.finish());
            send(s, &id, "answer");
            assert_eq!(result(s, &id)["exit_code"], 0);
        }
    });
}

#[test]
fn what_is_typed_into_a_shell_meets_the_gate() {
    everywhere(|s| {
        let (zap, okay) = (s.decoy("zap"), s.decoy("okay"));
        s.block(&["zap"]);
        let id = job_id(s.exec("bash --norc -i").arg("--tty").output());
        send(s, &id, "okay; zap; exit 6");
        let result = result(s, &id);
        assert_eq!(result["exit_code"], 6);
        assert_eq!(result["denials"][0]["argv"][0], "zap");
        assert!(
            text(&result, "stdout").contains("execgate: blocked"),
            "{result}"
        );
        okay.expect_ran();
        zap.expect_not_run();
    });
}

#[test]
fn control_c_can_be_sent() {
    let s = Scratch::new();
    let id = job_id(s.exec("cat").arg("--tty").output());
    send(&s, &id, "\x03");
    assert_eq!(result(&s, &id)["exit_code"], 130);
}

#[test]
fn sending_to_a_job_that_cannot_take_input_is_an_error() {
    let s = Scratch::new();
    let id = start_job(&s, "sleep 600");
    jobs(&s, &["send", &id, "text"])
        .output()
        .expect_code(125)
        .expect_stderr("--tty");
    let id = job_id(s.exec("head -n 1").arg("--tty").output());
    send(&s, &id, "text");
    result(&s, &id);
    jobs(&s, &["send", &id, "more"]).output().expect_code(125);
}

#[test]
fn input_that_is_never_read_does_not_hang_the_job() {
    let s = Scratch::new();
    let call = s.exec("stty raw; echo $$ > ready; sleep 600").args([
        "--tty",
        "--background-after",
        "0.05",
    ]);
    let id = job_id(call.output());
    super::pid_in(&s, "ready");
    for _ in 0..3 {
        jobs(&s, &["send", &id, &"x".repeat(100_000)]).output();
    }
    jobs(&s, &["kill", &id]).output().expect_code(0);
    expect_nothing_left(&s);
}

fn start(s: &Scratch, command: &str) -> String {
    job_id(s.exec(command).arg("--tty").output())
}

fn press(s: &Scratch, id: &str, keys: &[&str]) {
    jobs(s, &["send", id, "--key"])
        .args(keys)
        .output()
        .expect_code(0);
}

/// Starts a command without waiting for it to ask.
fn start_unasked(s: &Scratch, command: &str) -> String {
    job_id(
        s.exec(command)
            .args(["--tty", "--background-after", "0.05"])
            .output(),
    )
}

#[test]
fn a_framed_question_is_named_and_enter_submits_the_answer() {
    let s = Scratch::new();
    let form = r#"stty raw -echo; printf '\e[?25l│\r\n◆  Project name:\r\n│  app\r\n└\r\n'
        dd bs=99 count=1 of=text status=none; dd bs=99 count=1 of=key status=none
        stty sane; printf '\e[3A\e[J◇  Project name:\n\e[?25h'; read -rp 'Next? '"#;
    let id = start(&s, form);
    let reply = status(&s, &id);
    assert_eq!(reply["prompt"], "Project name:");
    assert_eq!(reply["screen"], "│\n◆  Project name:\n│  app\n└");
    send(&s, &id, "demo");
    assert_eq!(wait(&s, &id)["prompt"], "Next? ");
    assert_eq!(s.read("text") + &s.read("key"), "demo\r");
    let plain = jobs(&s, &["wait", &id]).output();
    assert_eq!(plain.stdout, "│\n◇  Project name:\nNext?\n");
    press(&s, &id, &["enter"]);
    assert_eq!(result(&s, &id)["exit_code"], 0);
}

#[test]
fn a_long_line_arrives_whole() {
    let s = Scratch::new();
    for reader in ["head -n 1 > got", "read -r line; echo \"$line\" > got"] {
        for line in ["x".repeat(4000), "x".repeat(5000), "é日".repeat(20_000)] {
            let id = start(&s, reader);
            send(&s, &id, &line);
            assert_eq!(result(&s, &id)["exit_code"], 0);
            assert!(
                s.read("got") == format!("{line}\n"),
                "{reader}: {}",
                line.len()
            );
        }
    }
    let (id, part) = (start(&s, "head -n 1 > got"), "x".repeat(3000));
    jobs(&s, &["send", &id, "--no-newline", &part])
        .output()
        .expect_code(0);
    send(&s, &id, &part);
    result(&s, &id);
    assert_eq!(s.read("got").len(), 6001);
}

#[test]
fn what_a_command_leaves_running_keeps_its_terminal() {
    everywhere(|s| {
        let command = format!("({}; echo late; touch up) & echo started", super::HOLD);
        let reply = s.exec(&command).arg("--tty").output().expect_code(0).json();
        assert_eq!(reply["leftovers"], true, "{reply}");
        super::release(s);
        assert_eq!(result(s, text(&reply, "job_id"))["screen"], "started\nlate");
        assert!(s.path("up").exists());
    });
}

#[test]
fn keys_follow_the_terminals_mode() {
    let s = Scratch::new();
    let keys = r"stty raw -echo; head -c 7 > plain; printf '\e[?1h'; head -c 6 > application";
    let id = start(&s, keys);
    jobs(&s, &["send", &id, "--key", "up", "nope"])
        .output()
        .expect_code(125)
        .expect_stderr("no key \"nope\"");
    press(&s, &id, &["up", "tab", "Ctrl-D", "q", "enter"]);
    wait(&s, &id);
    press(&s, &id, &["down", "--key", "home"]);
    result(&s, &id);
    assert_eq!(s.read("plain"), "\x1b[A\t\x04q\r");
    assert_eq!(s.read("application"), "\x1bOB\x1bOH");

    for (keys, code) in [
        (&["ctrl-c"][..], 130),
        (&["ctrl-d"], 0),
        (&["ctrl-z", "ctrl-d"], 0),
    ] {
        let id = start(&s, "cat");
        press(&s, &id, keys);
        assert_eq!(result(&s, &id)["exit_code"], code, "{keys:?}");
    }
}

#[test]
fn the_terminal_answers_queries_and_a_finished_call_has_its_screen() {
    let s = Scratch::new();
    let command = r#"stty -echo -icanon; printf '\e[3;5H\e[6n'; read -rd R at; printf '\e[c'; read -rd c kind
        printf '\e[H%s %s %s' "${at:2}" "${kind:2:1}" "$TERM""#;
    let call = s.exec(command).arg("--tty").env("TERM", "dumb");
    let reply = call.output().expect_code(0).json();
    assert_eq!(reply["screen"], "3;5 ? xterm-256color");
    assert!(reply["job_id"].is_null(), "{reply}");
}

#[test]
fn the_screen_is_as_new_as_the_log() {
    let s = Scratch::new();
    let id = start_unasked(&s, r"while :; do printf '\r%d' $((++n)); sleep 0.01; done");
    let last = |log: &str| log.rsplit('\r').next().and_then(|n| n.parse::<u32>().ok());
    let mut seen = None;
    for _ in 0..5 {
        let logged = || last(&jobs(&s, &["output", &id]).output().stdout);
        wait_until("it counts on", || logged() > seen);
        seen = logged();
        assert!(last(text(&status(&s, &id), "screen")) >= seen);
    }
    let killed = jobs(&s, &["kill", "--json", &id]).output().json();
    assert_eq!(last(text(&killed, "screen")), last(text(&killed, "stdout")));
}

#[test]
fn a_plain_reply_keeps_what_has_scrolled_away_and_drops_what_was_redrawn() {
    let s = Scratch::new();
    let command = r"seq 100; echo working; printf '\e[A\e[Kdone\n'";
    let output = s.execgate(["exec", "--tty", "-c", command]).output();
    assert_eq!(output.stdout, s.bash("seq 100; echo done").output().stdout);
}

#[test]
fn a_server_that_also_takes_keys_waits_only_when_it_asks() {
    let s = Scratch::new();
    s.write("server.py", "import select, socket\nserver = socket.create_server(('127.0.0.1', 0))\n\
        for text in 'press h for help\\n', 'Restart? ':\n print(text, end='', flush=True)\n select.select([0, server], [], [])\n input()");
    let id = start_unasked(&s, "python3 server.py");
    wait_until("it serves", || {
        status(&s, &id)["screen"] == "press h for help"
    });
    let reply = jobs(&s, &["wait", "--json", "--timeout", "1.5", &id])
        .output()
        .json();
    assert!(reply["prompt"].is_null(), "{reply}");
    send(&s, &id, "h");
    assert_eq!(wait(&s, &id)["prompt"], "Restart? ");
    send(&s, &id, "n");
    assert_eq!(result(&s, &id)["exit_code"], 0);
}

#[test]
fn a_wait_for_a_line_goes_on_while_a_watcher_only_takes_keys() {
    let s = Scratch::new();
    let watcher = "import os, select, time\n\
        beside = os.pipe()[0]\n\
        while True:\n print('running')\n select.select([0, beside], [], [], 1.5)\n print('3 passed')\n \
        while not os.path.exists('edit'): select.select([0, beside], [], [], 0.5)\n os.remove('edit')";
    s.write("watcher.py", watcher);
    let call = s.exec("python3 watcher.py");
    let first = call.args(["--tty", "--until", "passed"]).output().json();
    assert_eq!(first["matched"], "3 passed", "{first}");
    let (id, since) = (text(&first, "job_id"), text(&first, "cursor"));
    assert_eq!(wait(&s, id)["prompt"], "3 passed");
    s.write("edit", "");
    let again = ["wait", "--json", id, "--until=passed", "--since", since];
    assert_eq!(jobs(&s, &again).output().json()["matched"], "3 passed");
    jobs(&s, &["kill", id]).output().expect_code(0);
}

#[test]
fn a_question_ends_a_wait_for_a_line_and_the_notice_has_a_line_of_its_own() {
    let s = Scratch::new();
    let asked = s.bash("execgate exec --tty --until never -c 'read -p Name?' 2>&1");
    (asked.output().expect_code(75)).expect_stdout("Name?\nexecgate: no line has matched yet\n");
    send(&s, text(&super::list(&s)[0], "job_id"), "Ada");
}

#[test]
fn pythons_repl_is_answered() {
    let s = Scratch::new();
    let id = start(&s, "python3 -q");
    assert_eq!(status(&s, &id)["prompt"], ">>> ");
    send(&s, &id, "import time; time.sleep(1); 6 * 7");
    let reply = wait(&s, &id);
    assert!(text(&reply, "screen").ends_with("\n42\n>>>"), "{reply}");
    press(&s, &id, &["ctrl-d"]);
    assert_eq!(result(&s, &id)["exit_code"], 0);
}

#[test]
fn git_stages_the_hunk_that_was_chosen() {
    let s = Scratch::new();
    let edit = "git init -q; seq 30 > f; git add f; sed -i 's/^2$/two/; s/^29$/late/' f";
    s.bash(edit).output().expect_code(0);
    let id = start(&s, "git add -p");
    for (question, answer) in [
        ("(1/2) Stage this hunk", "n"),
        ("(2/2) Stage this hunk", "y"),
    ] {
        let reply = wait(&s, &id);
        assert!(text(&reply, "prompt").starts_with(question), "{reply}");
        send(&s, &id, answer);
    }
    assert_eq!(result(&s, &id)["exit_code"], 0);
    assert_eq!(
        s.bash("git show :f | grep '[a-z]'").output().stdout,
        "late\n"
    );
}

mod needs_toolchain {
    use super::*;

    /// Each step has our keys, tmux's names for them, and text that shows that they have worked.
    fn expect_same_as_tmux(program: &str, steps: &[(&str, &str, &str)]) {
        let s = Scratch::new();
        let line = |n: usize| format!("line {n}\té 日本語 {}\n", "word ".repeat(n % 30));
        s.write("text", (1..200).map(line).collect::<String>());
        let command = format!("LC_ALL=C.UTF-8 {program} text");
        let tmux = |args: &[&str]| {
            let tmux = s
                .command("tmux")
                .args(["-u", "-f", "/dev/null", "-S", "socket"]);
            tmux.args(args).output().expect_code(0).stdout
        };
        tmux(&["new-session", "-d", "-x", "120", "-y", "40", &command]);
        let id = start(&s, &command);
        for (keys, tmux_keys, sign) in steps {
            if !keys.is_empty() {
                press(&s, &id, &keys.split(' ').collect::<Vec<_>>());
            }
            for key in tmux_keys.split_whitespace() {
                tmux(&["send-keys", key]);
            }
            let mut last = Vec::new();
            wait_until("the screens are equal", || {
                let ours = text(&status(&s, &id), "screen").to_owned();
                let theirs = tmux(&["capture-pane", "-p"]).trim_end().to_owned();
                let screens = vec![ours, theirs];
                if screens != last {
                    println!("after {keys:?}:\n{}", screens.join("\n-- tmux:\n"));
                }
                last = screens;
                last[0] == last[1] && last[0].contains(sign)
            });
        }
        tmux(&["kill-server"]);
        jobs(&s, &["kill", &id]).output().expect_code(0);
    }

    #[test]
    fn less_looks_as_in_tmux() {
        let search = ("/ 1 5 0 enter up up", "/150 Enter Up Up", "line 149");
        expect_same_as_tmux(
            "less",
            &[
                ("", "", "line 1"),
                ("page-down down", "NPage Down", "line 50"),
                search,
            ],
        );
    }

    #[test]
    fn vim_looks_as_in_tmux() {
        let edit = (
            "ctrl-f down o n e w escape",
            "C-f Down o new Escape",
            "\nnew\n",
        );
        let split = (": v s enter G", ":vs Enter G", "line 199");
        expect_same_as_tmux(
            "vim -u NONE -i NONE -N -n",
            &[("", "", "line 1"), edit, split],
        );
    }

    #[test]
    fn nano_looks_as_in_tmux() {
        let edit = (
            "page-down down n e w enter",
            "NPage Down new Enter",
            "\nnew\n",
        );
        expect_same_as_tmux(
            "nano -I",
            &[("", "", "line 1"), edit, ("ctrl-w", "C-w", "Search")],
        );
    }
}
