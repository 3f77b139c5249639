//! What a session carries from one command to the next.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use execgate_tests::{Cmd, Scratch, everywhere, wait_until};

use super::{HOLD, job_id, release, text, wait};

const SHOW: &str = r#"echo "${PWD##*/} ${A-unset}""#;

pub fn in_session(s: &Scratch, command: &str) -> Cmd {
    named(s, "s", command)
}

fn named(s: &Scratch, session: &str, command: &str) -> Cmd {
    s.execgate(["exec", "--session", session, "-c", command])
}

/// The last part of the session's folder, and its `A`.
#[track_caller]
fn shown(command: Cmd) -> String {
    command.output().expect_code(0).stdout.trim().to_owned()
}

fn stored(s: &Scratch) -> Vec<PathBuf> {
    let files = fs::read_dir(s.state().join("sessions")).unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    files.filter(|file| !file.ends_with("swept")).collect()
}

#[test]
fn the_folder_and_the_variables_last() {
    everywhere(|s| {
        let web = s.mkdir("web");
        s.write_program("venv/bin/tool", "#!/bin/sh\necho tool");
        s.write("venv/bin/activate", "export PATH=$PWD/venv/bin:$PATH");
        let first = "source venv/bin/activate; cd web; export A=1; B=2; unset LANG";
        let reply = in_session(s, first).arg("--json").output().json();
        assert_eq!(text(&reply, "cwd"), web.to_str().unwrap());
        let next = in_session(s, "tool; /bin/pwd; echo $A ${B-no} ${LANG-no} $C").env("C", "3");
        assert_eq!(shown(next), format!("tool\n{}\n1 no no 3", web.display()));

        let reply = s.exec(SHOW).output().json();
        assert_eq!(reply["stdout"], "work unset\n");
        assert_eq!(text(&reply, "cwd"), s.workspace().to_str().unwrap());
        assert_eq!(shown(named(s, "../other", SHOW)), "work unset");
        let other_task = in_session(s, SHOW).args(["--task", "t"]);
        assert_eq!(shown(other_task), "work unset");
        assert_eq!(shown(in_session(s, SHOW).arg("--tty")), "web 1");
        shown(in_session(s, "cd ..; export A=2").arg("--tty"));
        assert_eq!(shown(in_session(s, SHOW).cwd(s.home())), "work 2");
        shown(in_session(s, "true").arg("--here").cwd(s.home()));
        assert_eq!(shown(in_session(s, SHOW)), "home 2");
    });
}

/// `@` changes the folder and a variable.
const ENDINGS: [&str; 22] = [
    "@; false",
    "@; exit 3",
    "f() { @; exit 4; }; f; echo no",
    "set -eu; @; false; echo no",
    "set -e; trap 'echo bye $?' EXIT; @; (exit 5)",
    "@; trap 'echo bye $?' 0 INT",
    "trap 'echo bye' EXIT; trap - EXIT; @",
    "trap '' EXIT; @; exit 2",
    "@; (trap 'echo sub' EXIT; cd /; export A=sub); echo $?",
    "@; (cd /; exec true)",
    "@ # a comment",
    "@; cat <<E\nx\nE",
    "@; true &",
    "@; exec echo became",
    "exec 2>&1 9>/dev/null; @; echo err >&2",
    "@; exec >&- 2>&-",
    "IFS=x; set -Cf; @; PATH=/nowhere",
    "@; false; echo $? $0 $#",
    "@; (sleep 0.3; cd /; export A=late) >/dev/null 2>&1 &",
    "@\n\nno-such-program",
    "set -x; @; echo traced",
    "@; readonly A",
];
const BASH_ENDINGS: [&str; 7] = [
    "set -x; trap 'echo bye' EXIT; @; exec echo became",
    "f() { trap 'echo back; trap - RETURN' RETURN; echo in; }; f; @",
    "trap 'echo failed' ERR; false; trap - ERR; false; @",
    "trap 'echo a' EXIT; old=$(trap -p EXIT); trap 'echo b' EXIT; eval \"$old\"; @",
    "declare -ax L=(1 'a\nb'); declare -x N; @; echo $- $LINENO $SHLVL ${BASH_ENV-none}",
    "set -o posix; @",
    "pwd() { echo /; }; printf() { :; }; @",
];

/// `call` makes a command with `execgate ARGS`.
fn expect_endings_as_without(s: &Scratch, endings: &[&str], call: impl Fn(&[&str]) -> Cmd) {
    s.mkdir("web");
    for (at, ending) in endings.iter().enumerate() {
        let (command, name) = (ending.replace('@', "cd web; export A=1"), at.to_string());
        let plain = call(&["exec", "-c", &command]).output();
        let within = call(&["exec", "--session", &name, "-c", &command]).output();
        assert_eq!(
            (within.code(), &within.stdout),
            (plain.code(), &plain.stdout),
            "{within}"
        );
        if !plain.stderr.contains("left processes") {
            assert_eq!(within.stderr, plain.stderr, "{ending}");
        }
        let next = call(&["exec", "--session", &name, "-c", SHOW]);
        assert_eq!(shown(next), "web 1", "{ending}");
    }
}

#[test]
fn a_command_behaves_as_without_a_session_however_it_ends() {
    let s = &Scratch::new();
    let endings = [&ENDINGS[..], &BASH_ENDINGS].concat();
    expect_endings_as_without(s, &endings, |args| s.execgate(args));
}

fn expect_odd_values(s: &Scratch, call: impl Fn(&[&str]) -> Cmd) {
    let every_byte: Vec<u8> = (1..=255).collect();
    let large = "é".repeat(50_000);
    let texts = ["", "a\nexport B='x'\n", r#"$x `y` \ "'!"#, "(1)", &large];
    for value in texts.map(str::as_bytes).into_iter().chain([&*every_byte]) {
        let set = call(&["exec", "--session", "odd", "-c", "export A=\"$GIVEN\""]);
        shown(set.env("GIVEN", OsStr::from_bytes(value)));
        shown(call(&[
            "exec",
            "--session",
            "odd",
            "-c",
            "printenv A > got",
        ]));
        assert_eq!(fs::read(s.path("got")).unwrap(), [value, b"\n"].concat());
    }
}

#[test]
fn odd_values_and_folders_come_back_exactly() {
    let s = &Scratch::new();
    expect_odd_values(s, |args| s.execgate(args));
    let odd = s.mkdir(OsStr::from_bytes(b"odd \xff\n"));
    shown(in_session(s, "cd odd*"));
    shown(in_session(s, ": > here"));
    assert!(odd.join("here").exists());
}

#[test]
fn a_variable_that_no_program_could_take_is_not_stored() {
    let s = &Scratch::new();
    shown(in_session(s, "export A=1"));
    let large = in_session(s, "printf -v A %200000s x").output();
    large.expect_code(0).expect_stderr("A is longer than");
    assert_eq!(shown(in_session(s, SHOW)), "work 1");
}

#[test]
fn nothing_in_the_environment_stops_the_carrying() {
    let s = &Scratch::new();
    let start = s.write("start", "export A=${A-}x; started=yes");
    let over_ssh = |command: &str| in_session(s, command).env("SSH_CLIENT", "1");
    let set = format!("export BASH_ENV={} POSIXLY_CORRECT=1", start.display());
    shown(over_ssh(&set));
    assert_eq!(shown(over_ssh("echo $started $A; export B=1")), "yes x");
    assert_eq!(shown(over_ssh("echo $A $B $POSIXLY_CORRECT")), "x 1 1");
}

#[test]
fn one_program_takes_the_shells_place_and_one_function_does_not() {
    let s = &Scratch::new();
    s.write("dies", "kill -KILL $$");
    let died = in_session(s, "sh dies").output().expect_code(137);
    assert_eq!(died.stderr, "");
    shown(in_session(s, "load 1").env("BASH_FUNC_load%%", "() { export A=$1; }"));
    assert_eq!(shown(in_session(s, SHOW)), "work 1");
    shown(in_session(s, "true $((A = 2))"));
    assert_eq!(shown(in_session(s, SHOW)), "work 2");
}

#[test]
fn a_folder_keeps_its_spelling_and_the_one_before() {
    let s = &Scratch::new();
    symlink(s.mkdir("deep/real"), s.path("link")).unwrap();
    shown(in_session(s, "cd link"));
    assert_eq!(shown(in_session(s, SHOW)), "link unset");
    shown(in_session(s, "cd .."));
    assert!(shown(in_session(s, "cd -")).ends_with("/work/link"));
}

#[test]
fn a_command_for_a_folder_that_is_gone_runs_nowhere_else() {
    let s = &Scratch::new();
    let folder = s.mkdir("web");
    shown(in_session(s, "cd web; export A=1"));
    fs::remove_dir(folder).unwrap();
    let output = in_session(s, ": > ran").output();
    output.expect_code(125).expect_stderr("web is gone");
    assert!(!s.path("ran").exists());
    assert_eq!(shown(in_session(s, SHOW)), "work 1");
}

#[test]
fn a_command_that_does_not_complete_changes_nothing() {
    let s = &Scratch::new();
    s.block(&["zap"]);
    shown(in_session(s, "export A=1"));
    let then = |rest: &str| in_session(s, &format!("cd ..; export A=2; {rest}"));
    then("zap").output().expect_code(126);
    then("kill -TERM $$").output().expect_code(143);
    let slow = then("sleep 600").args(["--timeout", "0.2"]);
    slow.output().expect_code(124);
    let job = then(&format!("cd work; {HOLD}")).args(["--json", "--background-after", "0.05"]);
    let id = job_id(job.output());
    release(s);
    assert_eq!(wait(s, &id)["exit_code"], 0);
    assert_eq!(shown(in_session(s, SHOW)), "work 1");
}

#[test]
fn two_commands_at_once_keep_each_others_changes() {
    let s = &Scratch::new();
    s.mkdir("web");
    let slow = in_session(s, &format!(": > started; {HOLD}; export B=2")).start();
    wait_until("it has started", || s.path("started").exists());
    shown(in_session(s, "cd web; export A=1"));
    release(s);
    slow.finish().expect_code(0);
    assert_eq!(shown(in_session(s, &format!("{SHOW} $B"))), "web 1 2");
}

#[test]
fn only_changes_are_stored_privately_and_for_a_day() {
    let s = &Scratch::new();
    shown(in_session(s, "export A=changed").env("TOKEN", "made-up"));
    let file = stored(s).remove(0);
    assert!(s.read(&file).contains("changed") && !s.read(&file).contains("made-up"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o77, 0);
    let age = |file: &PathBuf, hours: u64| {
        let then = SystemTime::now() - Duration::from_secs(hours * 3600);
        File::open(file).unwrap().set_modified(then).unwrap();
    };
    age(&file, 23);
    assert_eq!(shown(in_session(s, SHOW)), "work changed");
    let unused = file.metadata().unwrap().modified().unwrap().elapsed();
    assert!(unused.unwrap_or_default() < Duration::from_secs(3600));
    age(&file, 25);
    assert_eq!(shown(in_session(s, SHOW)), "work unset");
    age(&file, 25);
    age(&file.with_file_name("swept"), 25);
    s.exec("true").output().expect_code(0);
    assert!(stored(s).is_empty());
}

#[test]
fn a_session_wins_over_the_policys_variables_and_needs_no_shell() {
    let s = &Scratch::new();
    s.block_with(&[], "env = { A = 'policy', B = 'policy' }");
    s.mkdir("web");
    shown(in_session(s, "cd web; export A=1"));
    s.block_with(
        &[],
        "use_shell = false\nenv = { A = 'policy', B = 'policy' }",
    );
    assert_eq!(shown(in_session(s, "printenv A B")), "1\npolicy");
    assert!(shown(in_session(s, "pwd")).ends_with("/web"));
    in_session(s, "echo 'open").output().expect_code(126);
}

mod needs_root {
    use super::*;

    #[test]
    fn another_user_has_a_session_of_their_own() {
        let s = &Scratch::new();
        s.mkdir("web");
        let as_nobody = |command: &str| in_session(s, command).args(["--user", "nobody"]);
        let who = as_nobody("cd web; export A=1; id -un; echo $USER");
        assert_eq!(shown(who), "nobody\nnobody");
        assert_eq!(shown(as_nobody(SHOW)), "web 1");
        assert_eq!(shown(in_session(s, SHOW)), "work unset");
        let unknown = s.exec("true").args(["--user", "no-such-user"]).output();
        unknown.expect_code(125).expect_stdout("there is no user");
    }

    mod needs_namespaces {
        use super::*;

        #[test]
        fn sh_carries_them_where_there_is_no_bash() {
            let s = &Scratch::new();
            let hide = "mount --bind /dev/null \"$(command -v bash)\" && exec execgate \"$@\"";
            let call = |args: &[&str]| {
                let unshare = s.command("unshare");
                unshare.args(["-m", "sh", "-c", hide, "sh"]).args(args)
            };
            assert_eq!(shown(call(&["exec", "-c", "echo $0"])), "sh");
            expect_endings_as_without(s, &ENDINGS, call);
            expect_odd_values(s, call);
        }
    }
}
