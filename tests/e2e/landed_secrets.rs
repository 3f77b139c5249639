//! A secret that lands in a file which could be committed is told to the agent, and is in the report.

use execgate_tests::Scratch;
use serde_json::{Value, json};

use crate::hook::event;
use crate::mcp::Client;

const NEWS: &str = "the real value of a secret is now in config.js (API_KEY), where";
const WRITE: &str = ". ./.env; echo \"key = '$API_KEY'\" > config.js";

fn project() -> Scratch {
    let s = Scratch::new();
    s.write(".env", "API_KEY=q7Zp3Lm9Xw2Rt8Vb5Nc1\n");
    s.write(".gitignore", ".env\nout/\n*.local\n");
    s.write("kept.local", "");
    let commit = "git init -q; git add .; git add -f kept.local; git -c user.name=a -c user.email=a@b commit -qm one";
    s.bash(commit).output().expect_code(0);
    s
}

fn message(s: &Scratch, command: &str) -> Value {
    s.exec(command).output().expect_code(0).json()["message"].take()
}

#[track_caller]
fn expect_news(message: &Value, news: &str) {
    assert!(message.to_string().contains(news), "{message}");
}

#[test]
fn a_reply_tells_of_it_once_and_the_report_until_it_is_gone() {
    let s = project();
    let report = || s.execgate(["report"]).output().stdout;
    expect_news(&message(&s, WRITE), NEWS);
    assert_eq!(message(&s, "echo > notes"), Value::Null);
    assert!(report().contains("Written to config.js: API_KEY"));
    assert_eq!(message(&s, "echo > config.js"), Value::Null);
    assert!(!report().contains("Written to"));
    expect_news(&Client::connect(&s).run(WRITE)["message"], NEWS);
    let shim = s.command("execgate-bash").args(["-c", WRITE]);
    s.write("config.js", "");
    shim.output().expect_stderr(NEWS);
}

#[test]
fn the_agents_own_commit_gives_no_secret_away() {
    let commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm next";
    let is_masked = |output: &str| output.contains("[hidden:API_KEY]") && !output.contains("q7Zp");
    for start in ["", "git checkout -qb other;", "git init -q;"] {
        let s = project();
        if start.contains("init") {
            s.bash("rm -rf .git").output().expect_code(0);
        }

        let reply = s
            .exec(&format!("{start} {WRITE}; {commit}; git show"))
            .output();
        assert!(is_masked(&reply.stdout), "{start}: {}", reply.stdout);
        expect_news(&reply.json()["message"], NEWS);
        s.execgate(["report"])
            .output()
            .expect_stdout("Written to config.js: API_KEY");

        s.exec(&format!("echo >notes; {commit}"))
            .output()
            .expect_code(0);
        let agent = "import subprocess; subprocess.run(['bash', '-c', 'cat .env'])";
        let later = s.run(["python3", "-c", agent]).output();
        assert!(is_masked(&later.stdout), "{start}: {}", later.stdout);
    }
}

#[test]
fn nor_does_a_commit_that_the_agent_has_merged_or_rebased() {
    let start = "git config user.name a; git config user.email a@b; git branch base";
    let work = format!(
        "git checkout -qb other; echo >a; git add a; git commit -qm a
        git checkout -qb feature base; {WRITE}; git add .; git commit -qm wip"
    );
    for command in [
        "git checkout -qb release base; git merge -q --no-ff feature -m merge",
        "git checkout -qb release other; git cherry-pick feature",
        "git rebase other",
    ] {
        let s = project();
        s.bash(start).output().expect_code(0);
        s.exec(&work).output().expect_code(0);
        // Commits are dated to the second.
        s.bash("sleep 1").output();
        for command in [&format!("{command} && cat config.js"), "cat config.js"] {
            s.exec(command).output().expect_stdout("'[hidden:API_KEY]'");
        }
    }
}

#[test]
fn what_a_person_committed_stays_readable_after_the_agents_commit() {
    let s = project();
    let commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm next";
    s.bash(&format!("cp .env compose.yml; {commit}"))
        .output()
        .expect_code(0);
    s.exec(&format!("echo >notes; {commit}"))
        .output()
        .expect_code(0);
    let rebase = "git -c user.name=b -c user.email=a@b rebase -qf HEAD~2 && cat compose.yml";
    for command in ["cat compose.yml", rebase] {
        s.exec(command)
            .output()
            .expect_stdout("q7Zp3Lm9Xw2Rt8Vb5Nc1");
    }
}

#[test]
fn what_git_ignores_and_a_secret_file_are_no_news() {
    let s = project();
    let build = "mkdir -p out; for n in {1..100}; do cat .env > out/$n.js; done";
    for command in [
        "cp .env .env.production; cp .env new.local; ln -s .env link",
        build,
    ] {
        assert_eq!(message(&s, command), Value::Null);
    }
    assert!(!s.execgate(["report"]).output().stdout.contains("Written"));
    expect_news(&message(&s, &format!("rm -r out; {build}; {WRITE}")), NEWS);
    let news = message(&s, "cp .env .env.example; base64 .env > kept.local");
    expect_news(&news, ".env.example (API_KEY), kept.local (API_KEY)");
}

#[test]
fn a_secret_of_the_commands_environment_stays_in_the_report() {
    // The second has another value in `.env`.
    for name in ["CI_TOKEN", "API_KEY"] {
        let s = project();
        let write = s.exec(&format!("printenv {name} > token.js"));
        let reply = write.env(name, "m1n2b3v4c5x6").output();
        reply.expect_stdout(&format!("token.js ({name})"));
        let report = s.execgate(["report"]).output();
        report.expect_stdout(&format!("Written to token.js: {name}"));
    }
}

#[test]
fn under_run_the_hook_tells_of_it_once() {
    let s = project();
    let mut after = event(&s, "claude", "one", "true");
    after["hook_event_name"] = json!("PostToolUse");
    s.write(s.home().join("event"), after.to_string());
    let hook = "execgate hook claude --after < ~/event";
    s.write("agent", format!("cp .env config.js; {hook}; {hook}"));
    let output = s.run(["bash", "agent"]).output().expect_code(0);
    expect_news(
        &output.json()["hookSpecificOutput"]["additionalContext"],
        NEWS,
    );
    assert!(!output.stderr.contains(NEWS), "{}", output.stderr);
}
