//! A task that is named inside a tree is a part of the tree's task.

use execgate_tests::{Output, Scratch};
use serde_json::{Value, json};

use super::{HOLD, job_id, jobs, list, release, status, text};

/// Runs `script` as the agent of the task `outer`. `part NAME COMMAND` is its shell tool.
fn agent(s: &Scratch, script: &str) -> Output {
    let tool = r#"part() { execgate exec --task "$1" "${@:3}" -c "$2"; }"#;
    let run = s.execgate(["run", "--task", "outer", "--", "bash", "-ec"]);
    run.arg(format!("{tool}\n{script}")).output()
}

fn with_files(names: &[&str]) -> Scratch {
    let s = Scratch::new();
    for name in names {
        s.write(name, "old\n");
    }
    s
}

fn report(s: &Scratch, task: &str) -> Value {
    let report = s.execgate(["report", "--json", "--task", task]);
    report.output().expect_code(0).json()
}

fn column(rows: &Value, key: &str) -> Value {
    let rows = rows.as_array().expect(key).iter();
    rows.map(|row| row[key].clone()).collect()
}

#[test]
fn a_part_undoes_only_its_own_steps() {
    let s = with_files(&["one", "two"]);
    let script = "part n1 'echo new >one'; part n2 'echo new >two'; part n1 'execgate undo'";
    agent(&s, script).expect_code(0);
    assert_eq!([s.read("one"), s.read("two")], ["old\n", "new\n"]);
    agent(&s, "part n1 'execgate undo'").expect_code(1);
    agent(&s, "part n2 'execgate redo'").expect_code(1);
    agent(&s, "part n1 'execgate undo --task n2'").expect_code(125);
    agent(&s, "part n1 'execgate undo --task outer'").expect_code(125);
    agent(&s, "part n2 'execgate undo --task n2'").expect_code(0);
    assert_eq!([s.read("one"), s.read("two")], ["old\n", "old\n"]);
}

#[test]
fn the_whole_task_undoes_its_parts_and_no_part_redoes_that() {
    let s = with_files(&["one", "two", "three"]);
    let script = "part n1 'rm one'; part n2 'rm two'; part n3 'rm three'; execgate undo --task n1";
    agent(&s, script).expect_code(0);
    assert!(s.path("one").exists() && !s.path("two").exists());
    let undo = s.execgate(["undo", "--task", "outer"]);
    undo.output().expect_code(0);
    assert!(s.path("two").exists() && s.path("three").exists());
    agent(&s, "part n3 'execgate redo'").expect_code(1);
    agent(&s, "execgate redo").expect_code(0);
    assert!(!s.path("two").exists());
}

#[test]
fn a_part_has_its_own_report_and_is_in_the_whole_one() {
    for inside in ["eval", "sh -c"] {
        let s = with_files(&["one", "two", "three"]);
        s.block(&["zap"]);
        let calls = "execgate exec --task n1 -c 'rm one'; execgate exec --task n2 -c 'rm two'
            execgate exec --task n1 -c 'rm three'; execgate exec --task n2 -c zap; true";
        agent(&s, &format!("set +e; {inside} \"{calls}\"")).expect_code(0);

        let (first, second) = (report(&s, "n1"), report(&s, "outer::n2"));
        let commands = |report: &Value, key| column(&report["commands"], key);
        assert_eq!(commands(&first, "command"), json!(["rm one", "rm three"]));
        assert_eq!(commands(&first, "exit_code"), json!([0, 0]));
        assert_eq!(commands(&first, "step"), column(&first["changes"], "step"));
        assert_eq!(first["refusals"], json!([]));
        assert_eq!(commands(&second, "command"), json!(["rm two", "zap"]));
        assert_eq!(column(&second["refusals"], "command"), json!(["zap"]));

        let whole = s.execgate(["report", "--json"]).output().json();
        assert_eq!(whole["task"], "outer");
        assert_eq!(whole, report(&s, "last"));
        let tasks = json!(["outer::n1", "outer::n2", "outer::n1"]);
        assert_eq!(column(&whole["changes"], "task"), tasks);
        assert_eq!(whole["refusals"].as_array().unwrap().len(), 1);

        let own = agent(&s, "part n2 'execgate report --json --workspace .'").json();
        assert_eq!(column(&own["changes"], "command"), json!(["rm two"]));
    }
}

#[test]
fn a_question_is_in_the_report_of_each_part_that_it_is_in() {
    let s = Scratch::new();
    s.decoy("zap");
    s.policy("version = 1\n[[rule]]\nid = 'z'\nprogram = 'zap'\naction = 'ask'\nmessage = 'No.'");
    let script = "part n2 true; part n1 'execgate exec --task deep -c $(echo paz | rev)'";
    agent(&s, script).expect_code(126);
    let asked = report(&s, "outer")["approvals"].clone();
    let approve = s.execgate(["approve", text(&asked[0], "id")]);
    approve.output().expect_code(0);
    let answers = |task| column(&report(&s, task)["approvals"], "answer");
    for task in ["outer", "n1", "deep"] {
        assert_eq!(answers(task), json!(["approved"]), "{task}");
    }
    assert_eq!(answers("n2"), json!([]));
}

#[test]
fn an_inner_run_is_a_part_too() {
    let s = with_files(&["one"]);
    let script = r#"execgate run --task n1 -- bash -c 'sh -c "rm one"; true'"#;
    agent(&s, script).expect_code(0);
    let part = report(&s, "n1");
    assert_eq!(column(&part["commands"], "command"), json!(["rm one"]));
    assert_eq!(column(&part["changes"], "task"), json!(["outer::n1"]));
}

#[test]
fn a_part_has_its_own_jobs() {
    let s = Scratch::new();
    let start = |name| format!("part {name} '{HOLD}' --background-after 0.05 || true");
    let script = format!(
        "{}; {}
         part n1 'execgate jobs list --json' >n1.json; execgate jobs list --json >outer.json
         id=$(execgate jobs list --task n2 | cut -d' ' -f1)
         part n1 \"execgate jobs kill $id\" 2>refusal && exit 1
         execgate jobs kill $id",
        start("n1"),
        start("n2")
    );
    agent(&s, &script).expect_code(0);
    let tasks = |file| column(&serde_json::from_str(&s.read(file)).unwrap(), "task");
    assert_eq!(tasks("n1.json"), json!(["outer::n1"]));
    assert_eq!(tasks("outer.json"), json!(["outer::n1", "outer::n2"]));
    assert!(s.read("refusal").contains("another task"));
    let of = |task| {
        jobs(&s, &["list", "--json", "--task", task])
            .output()
            .json()
    };
    assert_eq!(column(&of("n2"), "status"), json!(["killed"]));
    assert_eq!(of("outer"), of("last"));
    assert_eq!(list(&s)[0]["status"], "background");
    release(&s);
}

#[test]
fn the_name_of_a_task_outside_reaches_nothing_of_it() {
    let s = with_files(&["theirs"]);
    s.block(&["zap"]);
    let real = |command| s.exec(command).args(["--task", "real"]);
    real("rm theirs").output().expect_code(0);
    let id = job_id(real(HOLD).args(["--background-after", "0.05"]).output());
    for own in ["outer", ""] {
        for (command, code) in [
            ("execgate undo", 1),
            ("execgate undo --task real", 1),
            (&format!("execgate jobs kill {id}"), 125),
            ("execgate report --all | grep th[e]irs", 1),
            ("zap", 126),
        ] {
            let inner = s.exec(&format!("execgate exec --task real -c '{command}'"));
            inner.args(["--task", own]).output().expect_code(code);
        }
    }
    assert!(!s.path("theirs").exists());
    assert_eq!(status(&s, &id)["status"], "background");
    let counts = s.execgate(["tasks", "status", "--json", "real"]).output();
    assert_eq!(text(&counts.json(), "status"), "clear");
    release(&s);
}

#[test]
fn retries_count_in_the_part_and_in_the_whole() {
    let s = Scratch::new();
    s.policy("version = 1\nshell.blocked_commands = ['zap']");
    let state = |task| {
        s.execgate(["tasks", "status", "--json", task])
            .output()
            .json()
    };
    agent(&s, "for name in n1 n1 n2; do part $name zap || true; done").expect_code(0);
    let retries = ["n1", "n2", "outer"].map(|task| state(task)["counts"][0]["retries"].clone());
    assert_eq!(retries, [1, 0, 2]);

    let start = format!("part n1 '{HOLD}' --background-after 0.05 || true");
    agent(&s, &start).expect_code(0);
    agent(&s, "part n3 zap").expect_code(123);
    let id = text(&list(&s)[0], "job_id").to_owned();
    assert_eq!(super::wait(&s, &id)["status"], "terminated");

    s.execgate(["tasks", "reset", "outer"])
        .output()
        .expect_code(0);
    assert_eq!(state("n1")["status"], "clear");
}

#[test]
fn an_inherited_variable_begins_no_part() {
    let s = Scratch::new();
    let script = "execgate exec --task n1 -c 'execgate exec --json -c true'";
    let run = s.execgate(["run", "--task", "outer", "--", "bash", "-c", script]);
    let reply = run.env("EXECGATE_TASK", "other").output().json();
    assert_eq!(reply["task"], "outer::n1");
}

#[test]
fn a_short_name_that_two_parts_have_is_an_error() {
    let s = Scratch::new();
    for task in ["a", "b"] {
        let outer = s.exec("execgate exec --task n -c true");
        outer.args(["--task", task]).output().expect_code(0);
    }
    (s.execgate(["undo", "--task", "n"]).output())
        .expect_code(125)
        .expect_stderr(r#""a::n" or "b::n""#);
}

#[test]
fn a_hook_under_run_rewrites_into_the_task_of_the_run() {
    let s = Scratch::new();
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "s1", "tool_name": "Bash",
        "tool_input": { "command": "ls" },
    });
    s.write("event.json", event.to_string());
    agent(&s, "execgate hook claude --rewrite <event.json").expect_stdout("--task=outer ");
}
