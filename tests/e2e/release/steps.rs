//! A store of version 1 journals with its workspace, approvals and history. `steps.sh` made them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use execgate_tests::Scratch;
use serde_json::{Value, json};

use super::layout::{Entry, entries, upgraded};
use super::{WITH_JOURNAL_1, expect_none, json_lines, moved_into, repeat, run, shortfalls};

/// The one file whose old content was not kept.
const UNKEPT: &str = "work/unkept/large";

fn recorded(s: &Scratch, name: &str) -> Vec<Value> {
    json_lines(&moved_into(s, WITH_JOURNAL_1.text(name)))
}

/// Newest first.
fn recorded_steps(s: &Scratch) -> Vec<Value> {
    recorded(s, "undo/changes.jsonl")
}

fn listed_steps(s: &Scratch) -> Vec<Value> {
    let listing = s.execgate(["changes", "--json", "--limit", "100"]).output();
    let listing = listing.expect_code(0).json();
    listing.as_array().expect("steps").clone()
}

fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().expect(field)
}

/// Whether a recorded step's changes are still there to be undone. A redo's are.
fn is_open(step: &Value) -> bool {
    step["undone"] == false && (step["undoes"] == json!([]) || step["task"] == "redone")
}

#[track_caller]
fn undo(s: &Scratch, options: &[&str]) -> Value {
    let output = s.execgate(["undo", "--json"]).args(options).output();
    let reply = output.expect_code(0).json();
    assert_eq!(reply["failed"], json!([]), "{reply}");
    reply
}

/// What every version has to say of a step. A later one may also list what the step created, word
/// its notes anew, and tell git's files and the work of an undo in other ways.
fn lasting_part(step: &Value) -> Value {
    let is_undo = step["undoes"] != json!([]);
    // An undo has taken these steps' deleted files out of the store.
    let is_emptied = step["task"] == "undone" || step["task"] == "partly";
    let lasts = |file: &&Value| {
        !is_undo && file["change"] != "created" && !text(file, "path").contains("/.git/")
    };
    let describe = |file: &Value| {
        let kept = Some(&file["kept"]).filter(|_| !is_emptied);
        // 55c36f5 called it modified when another file was moved over it.
        let change = Some(&file["change"]).filter(|_| !text(file, "path").ends_with("/under"));
        json!([file["path"], change, file["to"], file["bytes"], kept]).to_string()
    };
    let files = step["files"].as_array().expect("files").iter();
    let mut files: Vec<_> = files.filter(lasts).map(describe).collect();
    files.sort();
    let mut step = step.clone();
    step["files"] = files.join("\n").into();
    let fields = step.as_object_mut().expect("a step");
    fields.retain(|name, _| name != "counts" && name != "notes");
    step
}

fn is_as_it_was(s: &Scratch, entry: &Entry) -> bool {
    let path = s.root().join(&entry.path);
    let status = fs::symlink_metadata(&path).ok();
    let Some(status) = status.filter(|status| status.mode() == entry.mode) else {
        return false;
    };
    let time = UNIX_EPOCH + Duration::from_nanos(entry.modified);
    let has = |content| s.read(&path).as_bytes() == content && status.modified().ok() == Some(time);
    entry.content.is_none_or(has)
        && fs::read_link(&path).ok() == entry.target.as_ref().map(Into::into)
}

/// The files that are not as they were before the first recorded step.
fn unrestored(s: &Scratch) -> Vec<String> {
    let mut entries = entries("before");
    entries.retain(|entry| !is_as_it_was(s, entry));
    entries.into_iter().map(|entry| entry.path).collect()
}

#[track_caller]
fn expect_all_undone(s: &Scratch) {
    assert_eq!(unrestored(s), [UNKEPT]);
    assert_eq!(s.read(s.root().join(UNKEPT)), "lost\n");
    // 55c36f5 leaves the files that a step created, and a later version may take them away.
    let find = "cd ..; find work -mindepth 1 \\( -name .git -o -name 'new*' \\) -prune -o -print";
    let old: Vec<_> = entries("before").into_iter().map(|one| one.path).collect();
    let found = s.bash(find).output().expect_code(0).stdout;
    let strays = found.lines().map(str::to_owned);
    expect_none(strays.filter(|path| !old.contains(path)));
    let git = "cd repo; git fsck --no-dangling && git log --format=%s && git status --short";
    let git = s.bash(git).output();
    git.expect_code(0).expect_stdout("first\n M a\n");
}

#[test]
fn every_step_is_listed_as_it_was() {
    let s = upgraded();
    let (then, now) = (recorded_steps(&s), listed_steps(&s));
    assert_eq!((then.len(), now.len()), (25, 25));
    for (then, now) in then.iter().zip(&now) {
        let parts = (lasting_part(then), lasting_part(now));
        expect_none(shortfalls(text(then, "step"), &parts.0, &parts.1, |_| true));
    }
}

#[test]
fn the_store_is_undone_step_by_step() {
    let s = upgraded();
    assert!(unrestored(&s).len() > 40);
    for step in recorded_steps(&s).iter().filter(|step| is_open(step)) {
        let reply = undo(&s, &["--step", text(step, "step")]);
        let unkept = reply["unkept"].as_array().map(Vec::len);
        let expected = usize::from(step["task"] == "unkept");
        assert_eq!(unkept, Some(expected), "{reply}");
    }
    expect_all_undone(&s);
}

#[test]
fn the_store_is_undone_task_by_task() {
    let s = upgraded();
    let mut steps = recorded_steps(&s);
    steps.retain(is_open);
    steps.dedup_by_key(|step| step["task"].clone());
    for step in &steps {
        undo(&s, &["--task", text(step, "task")]);
    }
    expect_all_undone(&s);
}

/// Changes files that recorded steps have changed or moved. The second step goes on with a task.
fn add_two_steps(s: &Scratch) {
    for (task, command) in [
        ("later", "sed -i s/1/2/ writes/sed; rm moves/new-file"),
        ("edits", "cd edits; echo more >>new-text; mv new-folder new"),
    ] {
        let step = s.exec(command).args(["--task", task]);
        step.output().expect_code(0);
    }
}

#[test]
fn plain_undo_goes_back_through_new_steps_and_then_the_old_ones() {
    let s = upgraded();
    add_two_steps(&s);
    s.execgate(["changes", "prune"]).output().expect_code(0);
    let old = recorded_steps(&s);
    assert_eq!(listed_steps(&s).len(), old.len() + 2);
    for _ in 0..old.iter().filter(|step| is_open(step)).count() + 2 {
        undo(&s, &[]);
    }
    expect_all_undone(&s);
    s.execgate(["undo"]).output().expect_code(1);
}

#[test]
fn a_task_of_old_and_new_steps_is_undone_as_one() {
    let s = upgraded();
    add_two_steps(&s);
    let of_task = || {
        Vec::from_iter(
            unrestored(&s)
                .into_iter()
                .filter(|at| at.contains("/edits/")),
        )
    };
    assert_eq!(of_task().len(), 3);
    undo(&s, &["--task", "edits"]);
    expect_none(of_task());
}

#[test]
fn an_old_undo_gives_back_what_it_replaced() {
    let s = upgraded();
    let steps = recorded_steps(&s);
    let old_undo = steps.iter().find(|step| step["task"] == "undone");
    undo(&s, &["--step", text(old_undo.expect("an undo"), "step")]);
    assert_eq!(s.read("undone/text"), "undone/text\n1\ntwo\n");
    assert_eq!(s.read("undone/d/f"), "other\n");
    assert_eq!(s.read("undone/new-d/f"), "undone/d/f\none\ntwo\n");
}

#[test]
fn a_later_edit_is_a_conflict_also_where_the_supervisor_was_killed() {
    let s = upgraded();
    for (task, file) in [("harness", "harness/settings"), ("killed", "killed/text")] {
        s.write(file, "mine\n");
        let output = s.execgate(["undo", "--json", "--task", task]).output();
        let reply = output.expect_code(1).json();
        assert_eq!(reply["conflicts"][0]["path"], json!(s.path(file)));
        assert_eq!(s.read(file), "mine\n");
    }
}

#[test]
fn the_history_and_the_open_question_read_as_they_did() {
    let s = upgraded();
    // A message may be worded anew.
    let is_fixed = |field: &str| field != "message";
    let calls = recorded(&s, "undo/readings.jsonl");
    expect_none(calls.iter().flat_map(|call| repeat(&s, "", call, is_fixed)));
}

#[test]
fn every_answer_still_holds_and_the_open_question_can_be_answered() {
    let s = upgraded();
    let ponder = |word| run(&s, &format!("ask_about_ponder; ponder {word}"));
    let codes = ["once", "once", "often", "often"].map(|word| ponder(word).code());
    assert_eq!(codes, [0, 126, 0, 0]);
    let refusal = ponder("never").expect_code(126);
    assert!(refusal.stdout.contains("Not today."), "{refusal}");
    let open = s.execgate(["approvals", "list", "--json"]).output().json();
    assert_eq!(open[0]["argv"], json!(["ponder", "open"]));
    let approval = s.execgate(["approve", text(&open[0], "id")]).output();
    approval.expect_code(0);
    assert_eq!(ponder("open").json()["stdout"], "pondered\n");
}
