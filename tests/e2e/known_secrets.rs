//! Known secrets in the log, diffs, kept versions, the report and `doctor`.

use execgate_tests::Scratch;
use serde_json::json;

const OLD: &str = "q7Zp3Lm9Xw2Rt8Vb5Nc1";
const NEW: &str = "h4Gf8Ds3Aa9Qe7Wi2Uo5";

fn printed(s: &Scratch, args: &[&str]) -> String {
    s.execgate(args).output().expect_code(0).stdout
}

fn secrets_in_doctor(s: &Scratch) -> String {
    let all = s
        .execgate(["doctor"])
        .env("CI_TOKEN", "m1n2b3v4c5x6")
        .output()
        .stdout;
    let lines = all.lines().filter(|line| line.starts_with("secrets"));
    Vec::from_iter(lines).join("\n")
}

#[test]
fn a_kept_version_of_a_secret_file_stays_one() {
    let s = Scratch::new();
    s.write(".env", format!("PORT=1\nAPI_KEY={OLD}\n"));
    s.write("next", format!("PORT=2\nAPI_KEY={NEW}\n"));
    s.write("notes", "draft\n");
    for command in [
        "cat next > .env; echo > notes",
        "mv .env plain",
        "echo > plain",
    ] {
        s.exec(command).output().expect_code(0);
    }
    let inside = |command| s.exec(command).output();
    inside("execgate changes --diff > diff").expect_code(0);
    for diff in [s.read("diff"), printed(&s, &["changes", "--diff"])] {
        assert!(!diff.contains(OLD) && !diff.contains(NEW), "{diff}");
        assert!(
            diff.contains("-API_KEY=[hidden:API_KEY]") && diff.contains("+PORT=2"),
            "{diff}"
        );
    }
    assert!(printed(&s, &["show", ".env"]).contains(NEW));
    inside("execgate show .env").expect_stdout("it holds secrets");
    inside("execgate show plain").expect_stdout("it holds secrets");
    inside("execgate undo --into out .env notes").expect_stdout("it holds secrets");
    assert_eq!(s.read("out/notes"), "draft\n");
    assert!(!s.path("out/.env").exists());
    printed(&s, &["undo", "--into", "mine", "plain"]);
    assert!(s.read("mine/plain").contains(NEW));
}

#[test]
fn the_log_and_the_report_hide_known_values_and_name_the_file_that_got_one() {
    let s = Scratch::new();
    s.write(".env", format!("API_KEY={OLD}\n"));
    let command = format!("/bin/echo {OLD} > config.js; cp .env .env.local");
    s.exec(&command)
        .arg("--audit-allowed")
        .output()
        .expect_code(0);
    let log = s.read(s.state().join("audit.jsonl"));
    for text in [
        log,
        printed(&s, &["report"]),
        printed(&s, &["report", "--html"]),
    ] {
        assert!(
            text.contains("[hidden:API_KEY]") && !text.contains(OLD),
            "{text}"
        );
    }
    assert!(printed(&s, &["report"]).contains("Written to config.js: API_KEY"));
    let report = s.execgate(["report", "--json"]).output().json();
    let file = s.path("config.js").display().to_string();
    assert_eq!(report["secrets"]["landed"], json!({ file: ["API_KEY"] }));
}

#[test]
fn doctor_names_what_is_covered_and_what_cannot_be_read() {
    let s = Scratch::new();
    s.write("apps/api/.env", format!("API_KEY={OLD}\nPORT=3000\n"));
    s.write(
        s.home().join(".aws/credentials"),
        format!("[a]\naws_secret_access_key = {NEW}\n"),
    );
    s.write("huge.env", vec![b'#'; 2 << 20]);
    s.bash("mkfifo .env").output().expect_code(0);
    s.exec("echo some words").output().expect_code(0);
    let said = secrets_in_doctor(&s);
    for part in [
        "the environment: CI_TOKEN",
        "apps/api/.env: API_KEY\n",
        ".aws/credentials: aws_secret_access_key",
        ".env is not covered: not a regular file",
        "huge.env is not covered: it is larger than 1 MiB",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
    assert!(!said.contains(OLD) && !said.contains(NEW), "{said}");
}

#[test]
fn a_committed_value_is_no_secret_and_a_staged_one_still_is() {
    let s = Scratch::new();
    s.write("compose.yml", format!("password: {OLD}\n"));
    let script = format!(
        "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm one
        printf 'DB_PASSWORD={OLD}\nAPI_KEY={NEW}\n' | tee .env > .env.example; git add ."
    );
    s.bash(&script).output().expect_code(0);
    assert!(secrets_in_doctor(&s).contains("/.env: API_KEY"));
    assert!(!secrets_in_doctor(&s).contains("DB_PASSWORD"));
    // Inside a tree the outermost supervisor asks git, so the policy has nothing to refuse.
    s.block(&["git"]);
    s.exec("cat .env > copy").output().expect_code(0);
    let report = s
        .exec("execgate report --workspace .; cat .env > copy; execgate report")
        .output();
    let report = report
        .expect_code(0)
        .expect_stdout("Written to copy: API_KEY\\n");
    assert_eq!(report.json()["denials"], json!([]));
}

#[test]
fn the_policy_adds_and_takes_away_and_a_project_only_adds() {
    let s = Scratch::new();
    s.write(".env", format!("API_KEY={OLD}\nSEED=plainword\n"));
    s.write("conf/deep/vault.json", json!({ "token": NEW }).to_string());
    s.policy("version = 1\n[secrets]\nfiles = ['**/vault.json']\nvariables = ['SEED']\nnot_secret = ['API_KEY']");
    let said = secrets_in_doctor(&s);
    assert!(
        said.contains("/.env: SEED\n") && said.contains("vault.json: token"),
        "{said}"
    );
    s.policy("version = 1\n[secrets]\nmask = false");
    assert!(secrets_in_doctor(&s).contains("mask = false"));
    for key in ["mask = false", "not_secret = ['A']"] {
        s.write(".execgate.toml", format!("version = 1\n[secrets]\n{key}"));
        s.execgate(["check", "-c", "true"])
            .output()
            .expect_stderr("can only tighten");
    }
}
