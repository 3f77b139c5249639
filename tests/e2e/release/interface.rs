//! Verbs, options, exit statuses, JSON fields and MCP tools.

use execgate_tests::Scratch;

use super::{each_release, expect_none, json_lines, repeat, run, shortfalls};

#[test]
fn every_verb_and_option_is_accepted() {
    each_release(|release| {
        let s = Scratch::new();
        // Options are read in order, so `--help` is reached only past those that are known.
        let is_accepted = |words: &str| {
            let output = s.execgate(words.split(' ')).arg("--help").output();
            output.code() == 0
        };
        for words in ["nothing", "run --nothing", "exec --backend=x", "jobs x"] {
            assert!(!is_accepted(words), "{words}");
        }
        let options = release.text("options.txt");
        let refused = options.lines().filter(|words| !is_accepted(words));
        expect_none(refused.map(|words| format!("`{words}` is refused")));
    });
}

#[test]
fn every_call_keeps_its_exit_status_and_fields() {
    each_release(|release| {
        let is_fixed = |field: &str| {
            let outcomes = ["status", "exit_code", "verdict", "layer", "isError"];
            let of_hooks = ["decision", "permission", "permissionDecision"];
            outcomes.contains(&field) || of_hooks.contains(&field) || field == "hookEventName"
        };
        let calls = json_lines(release.text("calls.jsonl"));
        let repeated = |call| repeat(&Scratch::new(), "block_zap; ", call, is_fixed);
        expect_none(calls.iter().flat_map(repeated));
    });
}

#[test]
fn every_mcp_tool_keeps_its_schemas_and_needs_no_new_argument() {
    each_release(|release| {
        let listed = run(&Scratch::new(), "mcp tools/list {}").json();
        let tools = listed["result"]["tools"].as_array().expect("tools");
        // Formats such as `uint64` promised nothing, and made clients warn.
        assert!(!listed.to_string().contains(r#""format":"#));
        let mut recorded = release.text("tools.jsonl").to_owned();
        for format in ["uint8", "int32", "uint64", "double"] {
            recorded = recorded.replace(&format!(r#", "format": "{format}""#), "");
        }
        for mut then in json_lines(&recorded) {
            let schema = then["inputSchema"].as_object_mut().expect("a schema");
            let required = schema.remove("required").unwrap_or_default();
            let name = then["name"].as_str().expect("a name");
            let now = tools.iter().find(|tool| tool["name"] == name).expect(name);
            expect_none(shortfalls(name, &then, now, |field| field == "type"));
            for argument in now["inputSchema"]["required"]
                .as_array()
                .into_iter()
                .flatten()
            {
                assert!(
                    required.as_array().is_some_and(|it| it.contains(argument)),
                    "{name}"
                );
            }
        }
    });
}
