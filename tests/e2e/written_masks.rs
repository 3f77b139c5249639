//! A mask is never written back, whichever way a command comes in. The policy's tables have the forms.

use execgate_tests::{Scratch, each_backend};
use serde_json::json;

use crate::hook::{HARNESSES, denial, event, hook};
use crate::mcp::Client;

const DOTENV: &str = "API_KEY=q7Zp3Lm9Xw2Rt8Vb5Nc1\n";
const WRITE: &str = "echo 'API_KEY=[hidden:API_KEY]' > .env";
const HINT: &str = "[hidden:API_KEY] is a mask";

#[test]
fn each_way_in_refuses_and_none_counts_a_retry() {
    each_backend(|s| {
        s.write(".env", DOTENV);
        let exec = || s.exec(WRITE).args(["--task", "one"]).output();
        for _ in 0..6 {
            let reply = exec().expect_stdout(HINT).json();
            assert_eq!(reply["status"], "blocked");
        }
        let checked = s.execgate(["check", "-c", WRITE]).output();
        checked.expect_code(1).expect_stdout(HINT);
        let mut client = Client::connect(s);
        assert_eq!(client.run(WRITE)["denials"][0]["rule"], "mask");
        let checked = client.call("check_command", json!({ "command": WRITE }));
        assert_eq!(checked["rule"], "mask", "{checked}");
        for harness in HARNESSES {
            let output = hook(s, harness, &event(s, harness, "one", WRITE)).output();
            assert!(denial(harness, output).contains(HINT));
        }
        let agent = |call: &str| {
            s.write(
                "agent.py",
                format!("import subprocess; subprocess.run({call})"),
            );
            s.run(["python3", "agent.py"])
        };
        let edit = json!(["sed", "-i", "s/=.*/=[hidden:API_KEY]/", ".env"]);
        for start in [
            s.command("execgate-bash").args(["-c", WRITE]),
            s.run(["bash", "-c", WRITE]),
        ] {
            start.output().expect_stderr(HINT);
        }
        for call in [json!(["bash", "-c", WRITE]), edit] {
            agent(&call.to_string()).output().expect_stderr(HINT);
        }
        assert_eq!(s.read(".env"), DOTENV);

        s.policy("version = 1\n[secrets]\nmask = false");
        exec().expect_code(0);
        assert_eq!(s.read(".env"), "API_KEY=[hidden:API_KEY]\n");
    });
}

#[test]
fn only_the_mask_of_a_current_secret_is_refused() {
    let s = Scratch::new();
    let deploy = s.decoy("deploy");
    let command = "deploy --token '[hidden:CI_TOKEN]'";
    s.exec(command).output().expect_code(0);
    deploy.expect_ran();
    let with_secret = |command| s.exec(command).env("CI_TOKEN", "m1n2b3v4c5x6").output();
    // Only the gate sees the second, whose text does not hold the mask.
    s.write("log", "[hidden:CI_TOKEN]");
    for command in [command, "deploy \"$(cat log)\""] {
        with_secret(command).expect_stdout("[hidden:CI_TOKEN] is a mask");
        deploy.expect_not_run();
    }
    let found = with_secret(r"grep -cF '[hidden:CI_TOKEN]' log; grep -c '\[hidden:CI_TOKEN\]' log");
    assert_eq!(found.json()["stdout"], "1\n1\n");

    // The command names the only folder that has this one.
    s.write("vendor/api/.env", DOTENV);
    let checked = s.execgate(["check", "-c", &format!("cd vendor/api && {WRITE}")]);
    checked.output().expect_code(1);
}

#[test]
fn a_mask_is_not_typed_into_a_job() {
    let s = Scratch::new();
    s.write(".env", DOTENV);
    let started = s
        .exec("read -p 'Key: ' key; echo $key > answer")
        .arg("--tty");
    let job = started.output().json()["job_id"].take();
    let job = job.as_str().unwrap();
    let send = |text| s.execgate(["jobs", "send", job, text]).output();
    send("[hidden:API_KEY]").expect_stderr(HINT);
    send("none").expect_code(0);
    s.execgate(["jobs", "wait", job]).output().expect_code(0);
    assert_eq!(s.read("answer"), "none\n");
}
