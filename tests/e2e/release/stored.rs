//! A policy, job records, task records and an audit log.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use execgate_tests::Scratch;
use include_dir::{Dir, File};
use serde_json::Value;

use super::{
    Recording, each_release, expect_none, json_lines, moved_into, repeat, run, shortfalls,
};

/// A scratch with the release's state folder, whose policy is in force.
fn upgraded(release: &Recording) -> Scratch {
    let s = Scratch::new();
    restore(&s, release.files.get_dir("stored").expect("stored files"));
    fs::set_permissions(s.state(), Permissions::from_mode(0o700)).expect("chmod");
    s
}

fn restore(s: &Scratch, folder: &Dir) {
    folder.dirs().for_each(|inner| restore(s, inner));
    for file in folder.files() {
        let path = s
            .root()
            .join(file.path().strip_prefix("stored").expect("a stored file"));
        match file.contents_utf8() {
            Some(text) => s.write(path, moved_into(s, text)),
            None => s.write(path, file.contents()),
        };
    }
}

#[test]
fn the_starter_policy_is_clean_and_in_force() {
    each_release(|release| {
        let s = upgraded(release);
        let lint = s
            .execgate(["lint", "--json"])
            .output()
            .expect_code(0)
            .json();
        assert_eq!((&lint["errors"], &lint["warnings"]), (&0.into(), &0.into()));
        let check = |command| s.execgate(["check", "--json", "-c", command]).output();
        assert_eq!(check("rm -rf /").json()["rule"], "core.delete");
        check("ls").expect_code(0);
    });
}

#[test]
fn jobs_tasks_summaries_and_replays_read_as_they_did() {
    each_release(|release| {
        let s = upgraded(release);
        // A message may be worded anew.
        let is_fixed = |field: &str| field != "message";
        let calls = json_lines(&moved_into(&s, release.text("readings.jsonl")));
        expect_none(calls.iter().flat_map(|call| repeat(&s, "", call, is_fixed)));
    });
}

#[test]
fn every_job_gives_its_exact_output_and_can_be_pruned() {
    each_release(|release| {
        let s = upgraded(release);
        let jobs = release.files.get_dir("stored/state/jobs").expect("jobs");
        let jobs: Vec<_> = jobs.dirs().collect();
        assert_eq!(jobs.len(), 9);
        for job in jobs {
            for stream in ["stdout", "stderr"] {
                let call = s.execgate(["jobs", "output", &format!("--{stream}")]);
                let output = call.args(job.path().file_name()).output().expect_code(0);
                let stored = job.get_file(job.path().join(stream)).map(File::contents);
                assert_eq!(output.stdout_bytes, stored.unwrap_or_default(), "{output}");
            }
        }
        s.execgate(["jobs", "prune"]).output().expect_code(0);
        let left = s.execgate(["jobs", "list", "--json"]).output().json();
        assert_eq!(left, Value::Array(Vec::new()));
    });
}

#[test]
fn an_ended_task_stays_ended_and_a_count_goes_on() {
    each_release(|release| {
        let s = upgraded(release);
        let exec = |task, command| {
            run(
                &s,
                &format!("block_zap; execgate exec --task '{task}' -c {command}"),
            )
            .code()
        };
        assert_eq!(exec("ended", "true"), 123);
        assert_eq!(exec("was reset", "true"), 0);
        assert_eq!(
            [exec("counting", "zap"), exec("counting", "zap")],
            [126, 123]
        );
    });
}

#[test]
fn every_entry_of_the_log_and_its_rotated_file_is_read_whole() {
    each_release(|release| {
        let s = upgraded(release);
        let text = ["audit.jsonl.1", "audit.jsonl"].map(|name| s.read(s.state().join(name)));
        let stored = json_lines(&text.concat());
        for field in [
            "command",
            "exec",
            "unverified",
            "task_ended",
            "truncated",
            "lost_before",
        ] {
            assert!(
                stored.iter().any(|entry| !entry[field].is_null()),
                "{field}"
            );
        }
        run(&s, "block_zap; execgate exec -c zap").expect_code(126);
        let output = s.execgate(["log", "--json"]).output().expect_code(0);
        let read = json_lines(&output.stdout);
        assert_eq!((read.len(), &*output.stderr), (stored.len() + 1, ""));
        expect_none(shortfalls("log", &stored.into(), &read.into(), |_| true));
    });
}

#[test]
fn an_allowlist_is_learnt_from_the_log() {
    each_release(|release| {
        let s = upgraded(release);
        s.write_program("build.sh", "#!/bin/sh\n");
        let learnt = s.execgate(["learn", "--task", "trusted"]).output();
        s.policy(&learnt.expect_code(0).stdout);
        let check = |command| s.execgate(["check", "-c", command]).output();
        check("./build.sh; cat notes; ls; wc notes").expect_code(0);
        check("tar x").expect_code(1);
    });
}
