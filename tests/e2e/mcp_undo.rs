//! The MCP tools `list_changes`, `undo`, `redo`, `show` and `mark`.

use execgate_tests::Scratch;
use serde_json::json;

use crate::mcp::Client;

#[test]
fn an_agent_sees_and_takes_back_what_it_destroyed() {
    for connect in [Client::connect, Client::sessionless] {
        let s = Scratch::new();
        let [gone, edited] = ["gone", "edited"].map(|name| s.write(name, "old\n"));
        let mut client = connect(&s);
        let step = client.run("rm gone; echo new > edited")["changes"]["step"].take();

        let listed = client.call("list_changes", json!({ "diff": true }))["steps"][0].take();
        assert_eq!(listed["step"], step);
        assert_eq!(listed["files"][1]["path"], json!(gone));
        assert!(
            listed["files"][0]["diff"]
                .as_str()
                .unwrap()
                .contains("-old\n+new")
        );

        assert_eq!(
            client.call("undo", json!({ "dry_run": true }))["restored_count"],
            2
        );
        assert!(!gone.exists());
        client.call("undo", json!({ "step": step, "paths": ["gone"] }));
        assert_eq!([s.read(&gone), s.read(&edited)], ["old\n", "new\n"]);
        assert_eq!(client.result("undo", json!({}))["isError"], false);
        assert_eq!(s.read(&edited), "old\n");
        assert_eq!(client.result("undo", json!({}))["isError"], true);
        let report = s.execgate(["report"]).output().expect_code(0);
        assert!(!report.stdout.contains("--json"), "{}", report.stdout);
    }
}

#[test]
fn another_tasks_steps_are_out_of_reach() {
    let s = Scratch::new();
    let file = s.write("file", "old");
    let step = Client::connect(&s).run("rm file")["changes"]["step"].take();
    let mut other = Client::connect(&s);
    assert_eq!(other.call("list_changes", json!({}))["steps"], json!([]));
    for (tool, arguments) in [
        ("list_changes", json!({ "step": step })),
        ("undo", json!({ "step": step })),
        ("undo", json!({ "paths": [file], "force": true })),
        ("undo", json!({})),
        ("undo", json!({ "steps": [step], "into": "old" })),
        ("undo", json!({ "to": step })),
        ("undo", json!({ "to": "1h" })),
        ("show", json!({ "path": "file" })),
    ] {
        assert_eq!(other.result(tool, arguments)["isError"], true);
    }
    assert!(!file.exists());
    s.execgate(["undo"]).output().expect_code(0);
    assert_eq!(other.result("redo", json!({}))["isError"], true);
    assert_eq!(s.read(file), "old");
}

#[test]
fn a_conflict_is_named_and_an_allowlist_does_not_stand_in_the_way() {
    let s = Scratch::new();
    s.policy("version = 1\n[shell]\nmode = 'allowlist'\nallowed_commands = ['ls']");
    s.write("file", "old");
    let mut client = Client::connect(&s);
    client.run("echo new > file");
    s.write("file", "a person's edit");
    let refused = client.result("undo", json!({}));
    assert_eq!(refused["isError"], true);
    assert_eq!(
        refused["structuredContent"]["conflicts"][0]["path"],
        json!(s.path("file"))
    );
    assert_eq!(s.read("file"), "a person's edit");
    client.call("undo", json!({ "force": true }));
    assert_eq!(s.read("file"), "old");
}

#[test]
fn an_agent_goes_back_to_its_mark_and_forward_again() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    client.run("echo 1 > file");
    assert_eq!(
        client.call("mark", json!({ "name": "-safe" }))["mark"],
        "-safe"
    );
    assert_eq!(
        client.result("mark", json!({ "name": "90m" }))["isError"],
        true
    );
    client.run("echo 2 > file");
    client.run("touch prune");
    let listed = client.call("list_changes", json!({ "paths": ["prune"] }));
    assert_eq!(listed["steps"].as_array().unwrap().len(), 1);
    assert_eq!(
        client.call("show", json!({ "path": "file" }))["text"],
        "1\n"
    );

    let message = client.call("undo", json!({ "to": "-safe" }))["message"].take();
    assert!(message.as_str().unwrap().contains("`redo`"), "{message}");
    assert_eq!((&*s.read("file"), s.path("prune").exists()), ("1\n", false));
    assert_eq!(client.result("redo", json!({}))["isError"], false);
    assert_eq!((&*s.read("file"), s.path("prune").exists()), ("2\n", true));
    let message = client.call("redo", json!({}))["message"].take();
    assert_eq!(message, "there is nothing to redo");

    // To take a created file away is a success too.
    assert_eq!(client.result("undo", json!({}))["isError"], false);
    assert!(!s.path("prune").exists());
}

#[test]
fn several_steps_go_back_in_the_manner_that_was_asked() {
    let s = Scratch::new();
    let [first, second, third] = ["a", "b", "c"].map(|name| s.write(name, "old\n"));
    let mut client = Client::connect(&s);
    let steps = ["rm a; touch new", "echo new > b", "rm c"]
        .map(|command| client.run(command)["changes"]["step"].take());
    s.write(&second, "a person's edit\n");

    let copied = client.call("undo", json!({ "steps": steps[..2], "into": "old" }));
    assert!(
        copied["message"]
            .as_str()
            .unwrap()
            .starts_with("wrote the old versions of 2 files"),
        "{copied}"
    );
    assert_eq!((&*s.read("old/b"), first.exists()), ("old\n", false));

    let asked = json!({ "steps": steps[..2], "skip_conflicts": true, "keep_new": true });
    assert_eq!(client.result("undo", asked)["isError"], false);
    assert_eq!(
        [s.read(first), s.read(second)],
        ["old\n", "a person's edit\n"]
    );
    assert!(s.path("new").exists() && !third.exists());
}

#[test]
fn a_large_result_is_cut_and_its_counts_are_whole() {
    let s = Scratch::new();
    let text = "é".repeat(20_000);
    s.write("long", format!(".{text}"));
    s.write("binary", "\0");
    let mut client = Client::connect(&s);
    client.run("rm long binary");
    let first = client.call("show", json!({ "path": "long", "offset": 1 }));
    let rest = client.call(
        "show",
        json!({ "path": "long", "offset": first["next_offset"] }),
    );
    assert_eq!([&first["more"], &rest["more"]], [true, false]);
    assert_eq!(
        [&first, &rest]
            .map(|page| page["text"].as_str().unwrap())
            .concat(),
        text
    );
    assert_eq!(
        client.result("show", json!({ "path": "binary" }))["isError"],
        true
    );

    client.run(
        "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first",
    );
    client.run("touch new-{1..500} && git add . && printf 'create refs/tags/t%s HEAD\\n' {1..300} | git update-ref --stdin");
    assert_eq!(client.call("list_changes", json!({}))["truncated"], true);
    let planned = client.call("undo", json!({ "dry_run": true }));
    assert_eq!(planned["truncated"], true);
    for list in ["removed", "refs", "git"] {
        assert!(planned[list].as_array().unwrap().len() <= 50, "{planned}");
    }
    let message = planned["message"].as_str().unwrap();
    assert!(
        message.contains("take away 500 files") && message.lines().count() < 100,
        "{message}"
    );
}

#[test]
fn advice_names_the_tool_with_its_step() {
    let s = Scratch::new();
    let mut client = Client::connect(&s);
    client.run("touch file");
    client.call("undo", json!({}));
    let redone = client.call("redo", json!({}));
    let advice = format!("`undo {{\"step\": {}}}`", redone["step"]);
    assert!(
        redone["message"].as_str().unwrap().contains(&advice),
        "{redone}"
    );
}
