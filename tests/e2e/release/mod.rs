//! What each release stored still opens whole, and what it accepted and answered still holds.
//!
//! `0.1.0/` and `55c36f5/` are those releases' own output, taken by `record.py`. Never edit one to
//! pass a test.

mod interface;
mod layout;
mod steps;
mod stored;

use execgate_tests::{Output, Scratch};
use include_dir::{Dir, File, include_dir};
use serde_json::Value;

/// The name of the recording's scratch folder in what it saved.
const RECORDED_ROOT: &str = "/scratch";

/// One release's folder. It is built in, because the guests of `vagrant/` get the test program alone.
struct Recording {
    name: &'static str,
    files: Dir<'static>,
}

static BEFORE_UNDO: Recording = Recording {
    name: "0.1.0",
    files: include_dir!("$CARGO_MANIFEST_DIR/e2e/release/0.1.0"),
};

static WITH_JOURNAL_1: Recording = Recording {
    name: "55c36f5",
    files: include_dir!("$CARGO_MANIFEST_DIR/e2e/release/55c36f5"),
};

impl Recording {
    fn text(&self, name: &str) -> &'static str {
        let text = self.files.get_file(name).and_then(File::contents_utf8);
        text.filter(|text| !text.is_empty()).expect(name)
    }
}

fn each_release(test: impl Fn(&Recording)) {
    for release in [&BEFORE_UNDO, &WITH_JOURNAL_1] {
        eprintln!("with the recording of {}", release.name);
        test(release);
    }
}

fn moved_into(s: &Scratch, text: &str) -> String {
    text.replace(RECORDED_ROOT, &s.root().to_string_lossy())
}

fn json_lines(text: &str) -> Vec<Value> {
    let values = serde_json::Deserializer::from_str(text).into_iter();
    values.map(|value| value.expect(text)).collect()
}

/// Runs a script that may use `helpers.sh`.
fn run(s: &Scratch, script: &str) -> Output {
    let helpers = s.write(s.root().join("helpers.sh"), include_str!("helpers.sh"));
    s.bash(r#"source "$0"; eval "$SCRIPT""#)
        .arg(helpers)
        .env("SCRIPT", script)
        .output()
}

/// Repeats a recorded call, and lists how the outcome falls short of the recorded one.
fn repeat(s: &Scratch, before: &str, call: &Value, is_fixed: IsFixed) -> Vec<String> {
    let script = call["script"].as_str().expect("a script");
    let output = run(s, &format!("{before}{script}"));
    let mut now = call.clone();
    now["status"] = output.code().into();
    now["replies"] = json_lines(&output.stdout).into();
    let mut faults = shortfalls(script, call, &now, is_fixed);
    let count = |call: &Value| call["replies"].as_array().map(Vec::len);
    // A `jobs` verb that failed in silence now says why.
    let is_error = count(&now) == Some(1) && now["replies"][0]["error"].is_string();
    if count(call) != count(&now) && !(is_error && script.starts_with("execgate jobs ")) {
        faults.push(format!("{script}: another number of replies: {output}"));
    }
    faults
}

/// Whether a field of this name must keep its value, and not only its type.
type IsFixed = fn(&str) -> bool;

/// Where `now` lacks something that `then` has. More fields and items are no fault.
fn shortfalls(at: &str, then: &Value, now: &Value, is_fixed: IsFixed) -> Vec<String> {
    let within = |key: String, then: &Value, now: Option<&Value>| match now {
        Some(now) => shortfalls(&format!("{at}{key}"), then, now, is_fixed),
        None => vec![format!("{at}{key} is gone")],
    };
    let field = at.rsplit('.').next().unwrap_or(at);
    let field = field.split('[').next().unwrap_or(field);
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then
            .iter()
            .flat_map(|(key, value)| within(format!(".{key}"), value, now.get(key)))
            .collect(),
        (Value::Array(then), Value::Array(now)) => then
            .iter()
            .enumerate()
            .flat_map(|(index, value)| within(format!("[{index}]"), value, now.get(index)))
            .collect(),
        _ if then == now => Vec::new(),
        // A null says nothing of the field's type.
        (Value::Null, _) if !is_fixed(field) => Vec::new(),
        (Value::Bool(_), Value::Bool(_))
        | (Value::Number(_), Value::Number(_))
        | (Value::String(_), Value::String(_))
            if !is_fixed(field) =>
        {
            Vec::new()
        }
        _ => vec![format!("{at} was {then} and is {now}")],
    }
}

#[track_caller]
fn expect_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_lost_field_and_a_changed_type_or_fixed_value_are_noticed() {
    let faults = |now: &str| {
        let then = serde_json::json!({"a": [{"status": "x", "pid": 1}]});
        shortfalls("", &then, &json_lines(now)[0], |field| field == "status")
    };
    expect_none(faults(r#"{"a": [{"status": "x", "pid": 2, "new": 1}, 1]}"#));
    for now in [
        r#"{"a": []}"#,
        r#"{"a": [{"status": "x"}]}"#,
        r#"{"a": [{"status": "x", "pid": "1"}]}"#,
        r#"{"a": [{"status": "y", "pid": 1}]}"#,
    ] {
        assert_eq!(faults(now).len(), 1, "{now}");
    }
}
