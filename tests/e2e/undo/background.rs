//! Jobs and what a command leaves running: their own steps, and a person's saves meanwhile.

use execgate_tests::{Scratch, wait_until};

use super::{
    all_files, changes, expect_as, files_of, pause_like_a_person, picture, prepare, step_in, undo,
};

/// Shell text that waits until [`finish`] lets it go on.
const WAIT: &str = "read -r < ../go";

/// Starts a job of task `t`, and returns its id.
#[track_caller]
fn start_job(s: &Scratch, command: &str) -> String {
    prepare(s, "mkfifo ../go");
    let reply = s
        .exec(command)
        .args(["--task", "t", "--background-after", "0.1"])
        .output();
    reply.json()["job_id"].as_str().expect("a job").to_owned()
}

#[track_caller]
fn finish(s: &Scratch, job: &str) {
    s.bash("echo > ../go").output().expect_code(0);
    s.execgate(["jobs", "wait", job]).output().expect_code(0);
    wait_until("the job has ended", || s.processes().is_empty());
}

#[test]
fn a_save_between_two_writes_of_a_job_is_kept() {
    for again in [
        "echo again > src.js",
        "echo again > x; mv x src.js",
        "rm src.js",
    ] {
        let s = &Scratch::new();
        prepare(s, "echo old > src.js");
        let job = start_job(s, &format!("echo first > src.js; {WAIT}; {again}"));
        wait_until("the job has written", || s.read("src.js") == "first\n");
        pause_like_a_person();
        s.write("src.js", "mine\n");
        finish(s, &job);
        undo(s, &["src.js"]).expect_code(0);
        assert_eq!(s.read("src.js"), "mine\n", "{again}");
    }
}

#[test]
fn a_task_goes_back_whole_though_a_command_has_met_a_jobs_file() {
    for command in [
        "rm out",
        "echo first > out",
        "mv out x; mv x out; chmod 600 out",
    ] {
        let s = &Scratch::new();
        let before = prepare(s, "echo old > source");
        let job = start_job(s, &format!("echo first > out; {WAIT}; echo again > out"));
        wait_until("the job has written", || s.read("out") == "first\n");
        pause_like_a_person();
        step_in(s, "t", command);
        finish(s, &job);
        undo(s, &["--task", "t"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn a_persons_file_in_a_folder_that_a_job_made_is_kept() {
    let s = &Scratch::new();
    let job = start_job(
        s,
        &format!("mkdir out; echo own > out/own; {WAIT}; rm -r out"),
    );
    wait_until("the job has written", || s.path("out/own").exists());
    pause_like_a_person();
    s.write("out/mine", "mine\n");
    finish(s, &job);
    assert!(all_files(s, &changes(s)).contains(&"deleted out/mine".into()));
    undo(s, &["out/mine"]).expect_code(0);
    assert_eq!(s.read("out/mine"), "mine\n");
}

#[test]
fn the_files_of_a_running_process_stay_until_it_has_stopped() {
    let work = format!("read -r < ../start; echo 1 | tee old new; {WAIT}; echo 2 > old");
    for command in [work.clone(), format!("({work}) &")] {
        let s = &Scratch::new();
        let before = prepare(s, "mkfifo ../start; echo 0 | tee old edited");
        step_in(s, "t", "echo 1 > edited");
        let job = start_job(s, &command);
        s.bash("echo > ../start").output().expect_code(0);
        wait_until("it has written", || {
            s.read("old") == "1\n" && s.read("new") == "1\n"
        });
        let running = picture(&s.workspace());
        for options in [
            &["--task", "t"][..],
            &["--task", "t", "--force"],
            &["--force", "old"],
        ] {
            undo(s, options)
                .expect_code(1)
                .expect_stdout(&job)
                .expect_stdout("jobs kill");
            expect_as(&running, s);
        }
        undo(s, &[]).expect_code(0).expect_stdout("tee old new");
        assert_eq!(
            s.read("edited") + &s.read("old") + &s.read("new"),
            "0\n1\n1\n"
        );
        finish(s, &job);
        undo(s, &["--task", "t"]).expect_code(0);
        expect_as(&before, s);
    }
}

#[test]
fn a_servers_writes_are_not_mixed_with_the_harnesss_edits() {
    let agent = "import subprocess
subprocess.run(['bash', '-c', '(read -r < ../go; echo row >> rows; echo > ../done) &'])
open('source', 'w').write('edited')
open('../go', 'w').close()
open('../done').read()";
    let s = &Scratch::new();
    prepare(s, "mkfifo ../go ../done; echo old | tee source rows");
    s.run(["python3", "-c", agent]).output().expect_code(0);
    wait_until("the server has ended", || s.processes().is_empty());
    let steps = changes(s);
    undo(s, &[]).expect_code(0);
    assert_eq!(s.read("source") + &s.read("rows"), "old\nold\nrow\n");

    let by = |actor: &str| {
        steps
            .iter()
            .find(|step| step["actor"] == actor)
            .expect(actor)
    };
    assert_eq!(files_of(s, by("harness")), ["modified source"]);
    assert_eq!(files_of(s, by("background")), ["modified rows"]);
    assert!(
        by("background")["command"]
            .as_str()
            .unwrap()
            .contains("echo row")
    );
}

#[test]
fn a_save_under_a_job_is_kept_among_files_with_several_names() {
    for saved in ["src.js", "twin/1"] {
        let s = &Scratch::new();
        prepare(s, "mkdir lib; touch lib/{1..600}");
        let job = start_job(
            s,
            &format!("cp -al lib twin; echo first > {saved}; touch ready; {WAIT}; rm {saved}"),
        );
        wait_until("the job has written", || s.path("ready").exists());
        pause_like_a_person();
        s.write(saved, "mine\n");
        finish(s, &job);
        undo(s, &[saved]).expect_code(0);
        assert_eq!(s.read(saved), "mine\n");
    }
}

#[test]
fn a_finished_jobs_edit_is_merged_like_any_other() {
    let s = &Scratch::new();
    prepare(s, "seq 20 > f");
    let job = start_job(s, &format!("sed -i s/^2$/two/ f; {WAIT}"));
    finish(s, &job);
    prepare(s, "sed -i s/^19$/mine/ f");
    undo(s, &[]).expect_code(0);
    assert!(s.read("f").starts_with("1\n2\n") && s.read("f").contains("mine"));
}
