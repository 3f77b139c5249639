//! Naming and listing tasks.

use super::*;

/// Each takes a task as its last word.
const READERS: [&str; 7] = [
    "report --task",
    "changes --task",
    "undo --task",
    "jobs list --task",
    "log --task",
    "learn --task",
    "tasks status",
];

#[test]
fn an_unknown_task_is_an_error_and_one_that_changed_nothing_is_known() {
    let s = Scratch::new();
    let run = ["run", "--audit-allowed", "--task", "quiet", "--", "true"];
    s.execgate(run).output().expect_code(0);
    for verb in READERS {
        let call = |task| s.execgate(verb.split(' ')).arg(task).output();
        call("typo").expect_code(125).expect_stderr("\"typo\"");
        let nothing_to_do = i32::from(verb.starts_with("undo"));
        for known in ["quiet", "last"] {
            call(known).expect_code(nothing_to_do);
        }
    }
}

#[test]
fn last_is_an_error_until_a_task_has_run() {
    let s = Scratch::new();
    for verb in READERS {
        let call = s.execgate(verb.split(' ')).arg("last").output();
        call.expect_code(125).expect_stderr("\"last\"");
    }
}

#[test]
fn a_task_stays_known_while_any_store_has_it() {
    let s = Scratch::new();
    old_files(&s, &[("notes", "old")]);
    s.execgate(["run", "--task", "t", "--", "rm", "notes"])
        .output()
        .expect_code(0);
    std::fs::remove_file(s.state().join("history/current.jsonl")).unwrap();
    s.execgate(["undo", "--task", "t"]).output().expect_code(0);
}

#[test]
fn runs_of_all_workspaces_are_listed_with_short_ids() {
    let s = Scratch::new();
    let other = s.mkdir(s.root().join("other"));
    s.run(["true"]).output().expect_code(0);
    s.run(["echo", "far"]).cwd(&other).output().expect_code(0);
    let list = || s.execgate(["tasks", "list", "--json"]).output().json();
    let tasks = list();
    assert_eq!(column(&tasks, "workspace"), json!([s.workspace(), other]));
    let id = tasks[0]["task"].as_str().unwrap();
    assert_eq!(id.len(), "run-".len() + 8);
    (s.execgate(["tasks", "list"]).output())
        .expect_stdout(&format!("{id}\n"))
        .expect_stdout("/other: echo far\n");

    // The newest task of this workspace comes before a newer one elsewhere.
    assert_eq!(report(&s, &["--task", "last"])["task"], id);
    let again = s.execgate(["run", "--task", "last", "--", "true"]);
    again.output().expect_code(0);
    assert_eq!(column(&list(), "task"), json!([tasks[1]["task"], id]));
}
