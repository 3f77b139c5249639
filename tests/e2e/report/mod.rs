//! `execgate report`, and the history behind it.

mod history;
mod lost;
mod memory;
mod page;
mod tasks;

use execgate_tests::{Scratch, each_backend, quote, wait_until};
use serde_json::{Value, json};

/// An agent that gives each command to a shell, as a harness does.
fn agent(s: &Scratch, commands: &[&str]) -> [String; 2] {
    let lines = commands
        .iter()
        .map(|text| format!("bash -c {}\n", quote(text)));
    let script = s.write(
        s.root().join("agent"),
        lines.collect::<String>() + "exit 0\n",
    );
    ["bash".to_owned(), script.display().to_string()]
}

#[track_caller]
fn report(s: &Scratch, options: &[&str]) -> Value {
    let report = s.execgate(["report", "--json"]).args(options);
    report.output().expect_code(0).json()
}

#[track_caller]
fn printed(s: &Scratch, options: &[&str]) -> String {
    s.execgate(["report"])
        .args(options)
        .output()
        .expect_code(0)
        .stdout
}

/// One field of each item in a list.
fn column(list: &Value, field: &str) -> Value {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].clone()).collect()
}

/// Writes files that a later command will find older than itself.
fn old_files(s: &Scratch, files: &[(&str, &str)]) {
    for (path, content) in files {
        s.write(path, content);
    }
    let stamp = || {
        let probe = s.write(s.root().join("marks/clock"), "x");
        probe.metadata().unwrap().modified().unwrap()
    };
    let start = stamp();
    wait_until("the clock moves", || stamp() > start);
}

#[test]
fn a_run_is_told_with_changes_refusals_and_undos() {
    each_backend(|s| {
        let zap = s.decoy("zap");
        old_files(
            s,
            &[
                ("notes", "old\n"),
                ("Makefile", "all:\n\t@sh -c 'z=za; $${z}p now'\n"),
            ],
        );
        s.bash("make").output().expect_code(0);
        zap.expect_ran();
        s.block(&["zap"]);
        let commands = ["sleep 0.2; sh -c true", "echo new > notes", "make", "zap"];
        s.run(agent(s, &commands)).output().expect_code(0);
        zap.expect_not_run();

        let story = report(s, &[]);
        assert_eq!(column(&story["commands"], "command"), json!(commands));
        let outcomes = json!(["completed", "completed", "completed", "refused"]);
        assert_eq!(column(&story["commands"], "outcome"), outcomes);
        assert!(story["commands"][0]["seconds"].as_f64().unwrap() > 0.1);
        let step = &story["changes"][0]["step"];
        assert_eq!(
            column(&story["commands"], "step"),
            json!([null, step, null, null])
        );
        assert_eq!(
            column(&story["refusals"], "command"),
            json!(["make", "zap"])
        );
        assert_eq!(story["refusals"][0]["argv"], json!(["zap", "now"]));
        assert_eq!(story["refusals"][0]["chain"][0], "make");
        assert_eq!(story["agents"][0]["exit_code"], 0);

        s.execgate(["undo"]).output().expect_code(0);
        assert_eq!(report(s, &[])["undos"][0]["undoes"], json!([step]));
        let text = printed(s, &[]);
        for part in [
            "4 commands",
            "1 modified, undone: notes",
            "run by make > ",
            "took back",
        ] {
            assert!(text.contains(part), "{part}: {text}");
        }
    });
}

#[test]
fn the_default_is_the_last_task_of_the_workspace_around() {
    let s = Scratch::new();
    assert!(printed(&s, &[]).contains("No commands"));
    assert_eq!(report(&s, &[])["commands"], json!([]));
    let other = s.mkdir(s.root().join("other"));
    s.exec("echo 0").output().expect_code(0);
    s.exec("echo 1").output().expect_code(0);
    let commands = |story: Value| column(&story["commands"], "command");
    assert_eq!(commands(report(&s, &[])), json!(["echo 0", "echo 1"]));

    s.exec("echo a")
        .args(["--task", "a"])
        .output()
        .expect_code(0);
    s.exec("echo b")
        .args(["--task", "b"])
        .output()
        .expect_code(0);
    s.exec("echo c")
        .args(["--task", "c"])
        .cwd(&other)
        .output()
        .expect_code(0);
    let below = s.execgate(["report", "--json"]).cwd(s.mkdir("src/deep"));
    assert_eq!(below.output().json()["task"], "b");
    assert_eq!(commands(report(&s, &["--task", "a"])), json!(["echo a"]));
    assert_eq!(
        report(&s, &["--workspace", other.to_str().unwrap()])["task"],
        "c"
    );
    let unknown = s.execgate(["report", "--task", "d"]).output();
    unknown
        .expect_code(125)
        .expect_stderr("nothing is recorded of the task \"d\"");
}

#[test]
fn questions_are_told_with_who_answered() {
    let s = Scratch::new();
    let ship = s.decoy("ship");
    s.block_with(&["ship"], "[actions]\n\"*\" = \"ask\"");
    let try_it = |command| s.exec(command).args(["--task", "t"]).output();
    let ids = ["ship a", "ship b", "ship c"].map(|command| {
        let reply = try_it(command).expect_code(126).json();
        reply["denials"][0]["approval"].as_str().unwrap().to_owned()
    });
    s.execgate(["approve", &ids[0]]).output().expect_code(0);
    s.execgate(["deny", &ids[1], "--reason", "not today"])
        .output()
        .expect_code(0);
    try_it("ship a").expect_code(0);
    assert_eq!(ship.take_runs(), ["a"]);

    let approvals = &report(&s, &[])["approvals"];
    assert_eq!(column(approvals, "id"), json!(ids));
    assert_eq!(
        column(approvals, "answer"),
        json!(["approved", "denied", "unanswered"])
    );
    assert_eq!(approvals[1]["reason"], "not today");
    let (text, by) = (printed(&s, &[]), approvals[0]["by"].as_str().unwrap());
    assert!(text.contains(&format!("approved by {by}")), "{text}");
    assert!(
        text.contains(&format!("execgate approve {}", ids[2])),
        "{text}"
    );
}

#[test]
fn a_job_is_listed_until_it_ends() {
    let s = Scratch::new();
    let command = "until [ -e go ]; do sleep 0.05; done; exit 7";
    let options = ["run", "--background-after", "0.05", "--task", "t", "--"];
    let starts = [
        s.exec(command)
            .args(["--background-after", "0.05", "--task", "t"]),
        s.execgate(options).args(agent(&s, &[command])),
    ];
    for start in starts {
        start.output();
    }
    let story = report(&s, &[]);
    let jobs = story["jobs"].as_array().unwrap().iter();
    assert_eq!(jobs.filter(|job| job["command"] == command).count(), 2);
    assert_eq!(
        column(&story["commands"], "outcome"),
        json!(["running", "running"])
    );
    assert!(printed(&s, &[]).contains("Still running"));
    s.write("go", "");
    wait_until("both jobs have ended", || {
        let story = report(&s, &[]);
        story["jobs"] == json!([]) && column(&story["commands"], "exit_code") == json!([7, 7])
    });
}

#[test]
fn a_long_night_fits_a_screen_and_control_characters_are_spelled_out() {
    let s = Scratch::new();
    s.decoy("zap");
    s.block(&["zap"]);
    old_files(&s, &[("a\u{1b}[2J\nb", "old\n")]);
    let long = format!(": {}", "long ".repeat(100));
    let refused: Vec<_> = (0..9).map(|number| format!("zap {number}")).collect();
    let mut commands = vec![": \u{1b}]0;x\u{7}\u{202e}; echo > a*b"];
    commands.extend(refused.iter().map(String::as_str));
    commands.extend([long.as_str(); 60]);
    s.run(agent(&s, &commands)).output().expect_code(0);

    let (text, whole) = (printed(&s, &[]), printed(&s, &["--all"]));
    assert!(text.lines().count() <= 40, "{text}");
    assert!(
        text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
    assert!(
        text.contains(r"a\u{1b}[2J\nb") && text.contains("of 70"),
        "{text}"
    );
    assert_eq!(whole.matches(long.trim()).count(), 60);
    assert!(!(text + &whole).contains(['\u{1b}', '\u{7}', '\u{202e}']));
}
