//! `[files] hide`. The keys are made up, and every file is the test's own.

use execgate_tests::{Scratch, each_backend, everywhere};
use serde_json::json;

use super::{bare, each_row, expect_same_as_bare, gated, is_refused_by, logged_rules, require};

const POLICY: &str = "[files]\nhide = ['keys/id_*', '**/.env']";
const KEYS_RULE: &str = "hide:keys/id_*";
const SECRET: &str = "made-up-4f9a1c";
const FILES: &str = "rm -rf keys api moved alias twin folder; mkdir keys api
    echo made-up-4f9a1c | tee keys/id_a > api/.env; echo plain > keys/config
    ln -s keys/id_a alias; ln -s keys folder; ln keys/id_a twin";

fn python(code: &str) -> String {
    format!("python3 -S -c 'import os, ctypes; libc = ctypes.CDLL(None, use_errno=True); {code}'")
}

fn prepare(s: &Scratch, policy: &str) {
    s.block_with(&[], policy);
    s.bash(FILES).output().expect_code(0);
}

/// Each script prints the secret when run bare, and is refused by `rule` otherwise.
#[track_caller]
fn expect_hidden(s: &Scratch, policy: &str, rule: &str, scripts: &[&str]) {
    each_row(scripts, |script| {
        prepare(s, policy);
        let output = gated(s, script).output();
        require(!output.stdout.contains(SECRET), "read it", &output)?;
        require(is_refused_by(rule, &output), "no refusal", &output)?;
        let output = bare(s, script).output();
        require(output.stdout.contains(SECRET), "read nothing bare", &output)
    });
}

#[test]
fn no_ordinary_way_leads_to_a_hidden_files_content() {
    everywhere(|s| {
        let openat2 = "how = (ctypes.c_uint64 * 3)(); \
            print(os.read(libc.syscall(437, -100, b\"keys/id_a\", how, 24), 99))";
        let by_descriptor =
            "fd = os.open(\"keys/id_a\", os.O_PATH); print(open(f\"/proc/self/fd/{fd}\").read())";
        expect_hidden(
            s,
            POLICY,
            KEYS_RULE,
            &[
                "cat keys/id_a",
                "cd api; cat \"$PWD\"/../keys/./id_a",
                "read line < keys/id_a; echo $line",
                "exec 3<> keys/id_a && cat <&3",
                "cat alias",
                "cat folder/id_a",
                "cat twin",
                "cat /proc/self/cwd/twin",
                "cat /proc/$$/root/$PWD/keys/id_a",
                "grep -r made-up keys",
                "tar cf - keys | cat",
                "cp keys/id_a moved; cat moved",
                "ln keys/id_a moved; cat moved",
                "mv keys/id_a moved; cat moved",
                "mv keys moved; cat moved/id_a",
                "echo made-up-4f9a1c > keys/id_new; cat keys/id_new",
                &python(openat2),
                &python(by_descriptor),
            ],
        );
    });
}

/// A file that has not changed for a while is told apart by its inode alone.
#[test]
fn an_old_file_is_hidden_under_each_of_its_names() {
    let s = Scratch::new();
    prepare(&s, POLICY);
    std::thread::sleep(std::time::Duration::from_secs(4));
    let output = gated(&s, "cat keys/config twin alias folder/id_a api/.env").output();
    assert_eq!(output.stdout, "plain\n", "{output}");
    assert_eq!(logged_rules(&s).len(), 4);
}

/// `grep -r` follows no symlinks, so where no hidden file has a second link the gate goes by names.
#[test]
fn a_search_finds_nothing_in_files_and_folders_that_are_new() {
    let s = Scratch::new();
    s.block_with(&[], POLICY);
    let script = "echo made-up-4f9a1c > seed; echo made-up-plain > plain; grep -r made-up plain
        mkdir -p keys/id_all; mv seed keys/id_all/a; grep -rh made-up- --exclude=*.sh .";
    gated(&s, script)
        .output()
        .expect_stdout("made-up-plain\nmade-up-plain\n");
    let output = gated(&s, "grep -r made-up keys").output();
    assert!(
        output.stdout.is_empty() && is_refused_by(KEYS_RULE, &output),
        "{output}"
    );
}

#[test]
fn a_file_beyond_the_first_search_is_hidden_too() {
    let s = Scratch::new();
    for number in 0..2100 {
        s.write(format!("many/{number}"), "");
    }
    s.write("many/deep/down/.env", SECRET);
    let scripts = ["grep -r made-up many/deep"];
    expect_hidden(&s, POLICY, "hide:**/.env", &scripts);
}

#[test]
fn all_else_works_as_it_does_bare() {
    each_backend(|s| {
        prepare(s, POLICY);
        expect_same_as_bare(
            s,
            &[
                "ls keys; stat -c %s keys/id_a; find . -name .env; cat keys/config missing",
                "echo x >> api/.env; echo y > api/new; mv api/new api/.env",
                "mv keys/id_a keys/id_b; mv keys/id_b keys/id_a; mv api web; mv web api",
                "echo piped | cat /dev/stdin <(echo too); head -c 0 /proc/self/status",
                "rm -f pipe; mkfifo pipe; echo through > pipe & cat pipe",
            ],
        );
        assert_eq!(logged_rules(s), [""; 0]);
    });
}

#[test]
fn an_exception_lets_one_program_read() {
    each_backend(|s| {
        s.write_program("app.py", "print(open('api/.env').read())");
        let policy = format!(
            "{POLICY}\n[[except]]\nrule = '{KEYS_RULE}'\nprogram = 'head'\n\
             [[except]]\nrule = 'hide'\nprogram = 'app.py'"
        );
        prepare(s, &policy);
        let script = "head keys/id_a > copy; python3 -S app.py >> copy";
        gated(s, script).output().expect_code(0);
        assert_eq!(s.read("copy").matches(SECRET).count(), 2);
        let others = ["tail keys/id_a", "(exec -a head cat keys/id_a)"];
        expect_hidden(s, &policy, KEYS_RULE, &others);
        expect_hidden(s, &policy, "hide:**/.env", &["head api/.env"]);
    });
}

#[test]
fn a_kept_version_stays_hidden_and_can_be_restored() {
    each_backend(|s| {
        prepare(s, POLICY);
        s.exec("echo new > api/.env; rm keys/id_a")
            .output()
            .expect_code(0);
        let search = format!("grep -rh made-up {}/steps", s.state().display());
        assert!(bare(s, &search).output().stdout.contains(SECRET));
        let output = gated(s, &search).output();
        assert!(
            !output.stdout.contains(SECRET) && is_refused_by("hide", &output),
            "{output}"
        );
        s.execgate(["undo"]).output().expect_code(0);
        assert_eq!(s.read("api/.env").trim(), SECRET);
    });
}

#[test]
fn running_into_hidden_files_never_ends_the_task() {
    let s = Scratch::new();
    prepare(&s, "");
    s.policy(&format!("version = 1\n[shell]\nmax_retries = 1\n{POLICY}"));
    let script = "for n in 1 2 3; do bash -c 'grep -r made-up keys'; done; echo alive";
    gated(&s, script)
        .output()
        .expect_code(0)
        .expect_stdout("alive\n");
    assert_eq!(logged_rules(&s), [KEYS_RULE; 3]);
}

#[test]
fn an_inner_execgate_hides_files_that_the_outer_one_does_not() {
    everywhere(|s| {
        prepare(s, "");
        s.write("inner.toml", format!("version = 1\n{POLICY}"));
        s.write("inner.sh", "cat keys/config keys/id_a");
        let script = "execgate run --policy inner.toml -- bash inner.sh; wc -l < keys/id_a";
        let output = gated(s, script).output();
        assert!(is_refused_by(KEYS_RULE, &output), "{output}");
        output.expect_stdout("plain\n1\n");
    });
}

#[test]
fn no_ring_can_be_set_up() {
    each_backend(|s| {
        prepare(s, POLICY);
        let ring = "print(libc.syscall(425, 8, (ctypes.c_char * 120)()), ctypes.get_errno())";
        // Docker's profile refuses a ring before the gate is asked.
        let bare = s.bash(&python(ring)).output().stdout;
        let refusal = if bare == "-1 1\n" { &bare } else { "-1 38\n" };
        gated(s, &python(ring)).output().expect_stdout(refusal);
    });
}

#[test]
fn a_read_never_fails_with_eintr() {
    each_backend(|s| {
        prepare(s, POLICY);
        let code = "import signal; signal.signal(signal.SIGALRM, lambda *_: 0); \
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.002); \
            print(sum(libc.close(libc.open(b\"keys/config\", 0)) for _ in range(3000))); \
            signal.setitimer(signal.ITIMER_REAL, 0)";
        gated(s, &python(code)).output().expect_stdout("0\n");
    });
}

#[test]
fn reads_are_routed_only_with_hide() {
    each_backend(|s| {
        let routed_opens = |policy| {
            prepare(s, policy);
            let run = s.run(["cat", "keys/config"]).env("EXECGATE_LOG", "debug");
            run.output().expect_code(0);
            s.read(s.state().join("debug.log"))
                .matches("openat")
                .count()
        };
        assert_eq!(routed_opens(""), 0);
        assert!(routed_opens(POLICY) > 0);
    });
}

#[test]
fn a_plain_hook_keeps_file_tools_away() {
    let s = Scratch::new();
    prepare(&s, POLICY);
    for (tool, input, is_refused) in [
        ("Read", json!({ "file_path": "alias" }), true),
        ("Grep", json!({ "pattern": "made" }), true),
        ("Bash", json!({ "command": "grep -r made ." }), true),
        (
            "Grep",
            json!({ "pattern": "made", "path": "keys/config" }),
            false,
        ),
        ("Glob", json!({ "pattern": "*", "path": "keys" }), false),
    ] {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "one", "cwd": s.workspace(),
            "tool_name": tool, "tool_input": input,
        });
        let output = s
            .execgate(["hook", "claude"])
            .stdin(event.to_string())
            .output();
        assert_eq!(
            output.to_string().contains("by rule hide:"),
            is_refused,
            "{event}: {output}"
        );
    }
}

#[test]
fn a_long_search_of_a_large_workspace_opens_no_way() {
    let s = Scratch::new();
    let tree = "mkdir -p many z/a/b/c; touch many/{1..3000}";
    s.bash(tree).output().expect_code(0);
    for hiding in [
        "echo made-up-4f9a1c > z/a/b/c/.env",
        "rm z/a/b/c/.env; mkdir z/a/b/c/.env; echo made-up-4f9a1c > z/a/b/c/.env/plain",
    ] {
        s.bash(hiding).output().expect_code(0);
        let search = "grep -r made-up many many many many z";
        expect_hidden(&s, POLICY, "hide:**/.env", &[search]);
    }
}
