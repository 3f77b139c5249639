//! What is kept, what is not, and that the report says which.

use execgate_tests::{Backend, Scratch, each_backend, each_user, everywhere};
use serde_json::json;

use super::{changes, expect_as, files_of, newest_files, prepare, step, undo, unprivileged};

#[test]
fn replies_and_listings_tell_what_changed() {
    everywhere(|s| {
        prepare(s, "mkdir -p d/empty; echo old | tee d/a b c ~/h");
        let command = "TOKEN=hunter2 rm -r d ~/h; echo new > b; mv c e";
        let counts = s.exec(command).args(["--task", "t"]).output().json()["changes"].clone();
        let listed = &changes(s)[0];
        assert_eq!(
            counts,
            json!({"step": listed["step"], "deleted": 3, "modified": 1, "moved": 1, "created": 0, "unkept": 0})
        );
        assert_eq!(
            files_of(s, listed),
            [
                "deleted home/h",
                "modified b",
                "moved c",
                "deleted d/a",
                "deleted d/empty"
            ]
        );
        assert_eq!(
            (&listed["task"], &listed["complete"]),
            (&json!("t"), &json!(true))
        );
        assert_eq!(listed["command"], command.replace("hunter2", "[REDACTED]"));
        let shown = s.execgate(["changes", "--diff"]).output();
        shown
            .expect_stdout("  modified  b  4 B\n@@ -1 +1 @@\n-old\n+new\n")
            .expect_stdout("c -> e");
    });
}

#[test]
fn many_files_are_shown_by_folder_and_names_stay_text() {
    let s = Scratch::new();
    prepare(
        &s,
        "mkdir -p docs/{a,b}; echo 123456789 | tee docs/{a,b}/{1..100} $'\\e[2J'",
    );
    step(&s, "rm -r docs; rm ?[2J");
    let shown = s
        .execgate(["changes"])
        .output()
        .expect_stdout("  deleted   docs/a/  100 files, 1.0 kB\n");
    assert!(
        shown.stdout.lines().count() == 4 && !shown.stdout.contains('\x1b'),
        "{shown}"
    );
}

#[test]
fn run_ends_with_a_line_only_on_a_terminal() {
    let s = Scratch::new();
    prepare(&s, "touch a b");
    assert_eq!(s.run(["rm", "a"]).output().expect_code(0).stderr, "");
    let mut terminal = s.run(["rm", "b"]).in_terminal();
    terminal.wait_for("1 deleted. `execgate report`");
}

#[test]
fn a_job_reports_its_changes_when_it_ends() {
    let s = Scratch::new();
    prepare(&s, "touch a b; mkfifo go");
    let started = s
        .exec("rm a; read -r < go; rm b")
        .args(["--background-after", "0.1"])
        .output()
        .json();
    s.bash("echo > go").output().expect_code(0);
    let ended = s
        .execgate([
            "jobs",
            "wait",
            "--json",
            started["job_id"].as_str().unwrap(),
        ])
        .output();
    assert_eq!(ended.json()["changes"]["deleted"], 2);
}

#[test]
fn calls_that_change_nothing_leave_no_step() {
    let commands = [
        "true",
        "exec 3<> f 4>> f",
        "rmdir d; mv -T d f; mv -T e d; true",
        "mv f g; mv g f",
        "chmod 600 f; chmod 644 f",
        "sleep 0.05; mkdir new; echo 1 > new/x; echo 2 > new/x; mv new newer; rm -r newer",
        "rm skipped/x.log",
    ];
    each_backend(|s| {
        s.block_with(&[], "[undo]\nskip = ['**/*.log']");
        prepare(
            s,
            "mkdir d e skipped; echo x > f; chmod 644 f; touch d/x e/x skipped/x.log",
        );
        for command in commands {
            assert!(
                s.exec(command).output().json().get("changes").is_none(),
                "{command}"
            );
            assert!(changes(s).is_empty(), "{command}");
        }
        assert_eq!(s.bash("stat -c %h f").output().stdout, "1\n");
    });
}

#[test]
fn a_name_alone_does_not_make_a_folder_regenerable() {
    let s = Scratch::new();
    prepare(
        &s,
        "mkdir -p build target env node_modules/project; touch {build,target,env,node_modules/project}/x",
    );
    assert_eq!(step(&s, "rm -r build target env")["deleted"], 3);
    let inside = s.exec("rm x").cwd(s.path("node_modules/project")).output();
    assert_eq!(inside.json()["changes"]["deleted"], 1);
}

#[test]
fn nothing_is_kept_when_it_is_switched_off() {
    let s = Scratch::new();
    s.block_with(&[], "[undo]\nenabled = false");
    prepare(&s, "touch f");
    assert!(step(&s, "rm f").is_null() && !s.state().join("steps").exists());
}

#[test]
fn a_file_that_cannot_be_kept_is_listed_or_refused() {
    everywhere(|s| {
        let setup = "seq 1000 | tee big deleted > small; echo x > small";
        s.block_with(&[], "[undo]\nmax_copy_bytes = 100");
        prepare(s, setup);
        assert_eq!(step(s, "echo new | tee big small; rm deleted")["unkept"], 1);
        assert_eq!(
            newest_files(s),
            ["unkept modified big", "deleted deleted", "modified small"]
        );
        undo(s, &[])
            .expect_code(0)
            .expect_stdout("restored 2 files")
            .expect_stdout("big: it is larger");

        s.block_with(&[], "[undo]\nmax_copy_bytes = 100\nunkept = 'refuse'");
        let before = prepare(s, setup);
        for _ in 0..2 {
            assert_ne!(
                s.exec("echo new > big || echo new > big").output().code(),
                0
            );
        }
        expect_as(&before, s);
    });
}

#[test]
fn an_unreadable_file_is_still_written() {
    let s = unprivileged();
    prepare(&s, "echo x | tee written deleted; chmod 200 *");
    step(&s, "echo new > written; rm deleted");
    assert_eq!(
        newest_files(&s),
        ["deleted deleted", "unkept modified written"]
    );
}

#[test]
fn callers_that_share_a_large_file_wait_for_its_copy() {
    each_backend(|s| {
        let before = prepare(s, "head -c 30M /dev/urandom > big");
        step(s, "for _ in 1 2 3 4; do : > big & done; wait");
        undo(s, &[]).expect_code(0);
        expect_as(&before, s);
    });
}

#[test]
fn a_deleted_file_that_is_written_through_another_name_comes_back_as_it_was() {
    let s = Scratch::new();
    prepare(&s, "echo old > a; ln a b");
    step(&s, "rm a");
    prepare(&s, "echo mine > b");
    undo(&s, &[]).expect_code(0);
    assert_eq!(s.read("a") + &s.read("b"), "old\nmine\n");
}

#[test]
fn a_deleted_file_that_an_outsider_writes_to_is_not_claimed() {
    let s = Scratch::new();
    prepare(&s, "echo old > f");
    s.bash("exec 3<> f; execgate exec -c 'rm f' 3>&-; echo later >&3")
        .output()
        .expect_code(0);
    assert_eq!(newest_files(&s), ["unkept deleted f"]);
}

#[test]
fn a_descriptor_that_a_command_inherits_is_kept() {
    everywhere(|s| {
        let before = prepare(s, "echo old > f");
        s.bash("execgate exec -c 'echo new >&3' 3<> f")
            .output()
            .expect_code(0);
        assert_eq!(s.read("f"), "new\n");
        undo(s, &[]).expect_code(0);
        expect_as(&before, s);
    });
}

#[test]
fn a_write_through_an_earlier_descriptor_belongs_to_the_step_that_opened_it() {
    let s = Scratch::new();
    let before = prepare(&s, "echo old > f");
    let agent = "import os, subprocess
f = os.open('f', os.O_RDWR)
subprocess.run(['sh', '-c', 'true'])
command = subprocess.Popen(['sh', '-c', 'echo; read x'], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
command.stdout.readline()
os.write(f, b'new!')
command.communicate()";
    s.run(["python3", "-c", agent]).output().expect_code(0);
    assert_eq!(newest_files(&s), ["modified f"]);
    undo(&s, &[]).expect_code(0);
    expect_as(&before, &s);
}

#[test]
fn a_ring_makes_a_step_incomplete_unless_it_is_libuvs_for_epoll() {
    let set_up = |s: &Scratch, before: &str, entries: u32| {
        let program = format!(
            "import ctypes, select; {before}
print(ctypes.CDLL(None).syscall(425, {entries}, ctypes.create_string_buffer(120)) >= 0)"
        );
        s.run(["python3", "-c", &program]).output().expect_code(0)
    };
    let epoll = "loop = select.epoll()";
    let busy_epoll = "import os; loop = select.epoll(); loop.register(os.pipe()[0])";
    each_backend(|s| {
        set_up(s, epoll, 256);
        assert_eq!(changes(s).len(), 0);
        let mut rings = 0;
        for (before, entries) in [("pass", 256), (busy_epoll, 256), (epoll, 64)] {
            // A container's own filter refuses rings.
            rings += usize::from(set_up(s, before, entries).stdout == "True\n");
        }
        let steps = changes(s);
        assert!(steps.len() >= rings, "{steps:?}");
        assert!(steps.iter().all(|step| step["complete"] == false));
    });
}

#[test]
fn a_harness_has_steps_of_its_own_between_commands() {
    let agent = "import os, subprocess
def edit(text):
    for name in ['f', os.path.expanduser('~/.claude/state')]:
        with open(name + '.draft', 'w') as draft: draft.write(text)
        os.rename(name + '.draft', name)
edit('1')
subprocess.run(['bash', '-c', 'sleep 0.05; printf 2 > f; printf made > g'])
edit('3')
os.remove('g')
subprocess.run(['bash', '-c', \"true && eval 'rm f' < /dev/null && pwd -P >| /dev/null\"])";
    everywhere(|s| {
        prepare(s, "mkdir ~/.claude; printf 0 | tee f ~/.claude/state");
        s.run(["python3", "-c", agent]).output().expect_code(0);
        let steps = changes(s);
        let commands: Vec<_> = steps
            .iter()
            .map(|step| step["command"].as_str().map(|text| &text[..4]))
            .collect();
        assert_eq!(commands, [Some("rm f"), None, Some("slee"), None]);
        // A draft that is made before the end of a command is noticed counts as old.
        let mut own = files_of(s, &steps[1]);
        own.retain(|file| !file.ends_with(".draft"));
        assert_eq!(own, ["modified f", "deleted g"]);
        for expected in ["3", "2", "1", "0"] {
            undo(s, &[]).expect_code(0);
            assert_eq!(s.read("f"), expected);
        }
    });
}

#[test]
fn a_file_that_a_later_command_made_is_old_to_one_that_still_runs() {
    let agent = "import subprocess
first = subprocess.Popen(['sh', '-c', 'echo; read x; rm made'], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
first.stdout.readline()
subprocess.run(['sh', '-c', 'echo work > made'])
first.communicate()";
    each_user(Backend::Auto, |s| {
        s.run(["python3", "-c", agent]).output().expect_code(0);
        undo(s, &[]).expect_code(0);
        assert_eq!(s.read("made"), "work\n");
    });
}

mod needs_namespaces {
    use super::*;

    #[test]
    fn in_a_mount_namespace_of_the_commands_own() {
        each_backend(|s| {
            let before = prepare(s, "mkdir d private; echo x | tee d/f g");
            step(
                s,
                "unshare -rm sh -c 'mount --bind d d; mount -t tmpfs none private; rm d/f; echo new > g'",
            );
            assert_eq!(newest_files(s), ["deleted d/f", "modified g"]);
            undo(s, &[]).expect_code(0);
            expect_as(&before, s);
        });
    }

    /// As in a container, where a file's first change gives it a new birth time.
    #[test]
    fn on_an_overlay() {
        let s = Scratch::new();
        prepare(
            &s,
            "mkdir -p lower/d upper scratch top; echo old | tee lower/{a,b,c,d/e}; chmod 750 lower/d",
        );
        let script = "set -e; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=scratch,userxattr none top
            execgate exec -c 'cd top; chmod 600 a; rm a; touch b; echo new > b; mv c x; rm x; rm -r d'
            execgate undo; diff -r lower top; stat -c %a top/a top/d";
        s.command("unshare")
            .args(["-rm", "bash", "-c", script])
            .output()
            .expect_code(0)
            .expect_stdout("644\n750\n");
    }
}

#[test]
fn a_file_that_a_person_saves_during_a_step_is_not_the_steps_own() {
    for loss in [
        "rm draft notes",
        "mv draft notes",
        "sed -i s/m/x/ notes; rm draft",
    ] {
        let s = &Scratch::new();
        s.write(
            "agent.sh",
            format!("echo own > draft; echo ready; read -r line; {loss}"),
        );
        let run = s.run(["bash", "agent.sh"]).open_stdin().start();
        run.wait_for("ready");
        super::let_the_clock_move(s);
        s.write("notes", "mine");
        run.finish().expect_code(0);
        super::undo(s, &[]).expect_code(0);
        assert_eq!(s.read("notes"), "mine", "{loss}");
        assert!(!s.path("draft").exists());
    }
}

#[test]
fn a_large_copy_that_has_failed_refuses_the_second_write_too() {
    let s = &Scratch::new();
    s.block_with(&[], "[undo]\nunkept = 'refuse'");
    let before = prepare(s, "head -c 1000000 /dev/urandom > big");
    s.bash("ulimit -f 500; execgate exec -c 'echo new > big; echo new > big'")
        .output()
        .expect_stderr("cannot be kept");
    expect_as(&before, s);
}

#[test]
fn files_in_a_temp_folder_that_moves_on_are_still_kept() {
    let s = &Scratch::new();
    let temp = s.mkdir(s.root().join("temp/old")).with_file_name("");
    let before = prepare(s, "mkdir notes; echo 1 > notes/a");
    s.exec("mv notes $TMPDIR/old; mv $TMPDIR/{old,new}; rm -r $TMPDIR/new")
        .env("TMPDIR", temp)
        .output()
        .expect_code(0);
    undo(s, &[]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_sandboxs_mount_points_are_no_step_and_a_real_folder_of_that_name_is() {
    let s = &Scratch::new();
    let before = prepare(s, "mkdir .agents .codex; echo settings > .codex/file");
    s.run(["rmdir", ".agents"]).output().expect_code(0);
    assert!(changes(s).is_empty());
    s.run(["rm", "-r", ".codex"]).output().expect_code(0);
    undo(s, &[]).expect_code(0);
    assert_eq!(super::differences(&before, &s.workspace()).len(), 1);
    assert_eq!(s.read(".codex/file"), "settings\n");
}

#[test]
fn a_name_that_is_too_long_leaves_the_step_complete() {
    let s = &Scratch::new();
    prepare(s, "touch f");
    step(s, &format!("rm f; ! echo x > {}/x", "a".repeat(300)));
    assert_eq!(changes(s)[0]["complete"], true);
}
