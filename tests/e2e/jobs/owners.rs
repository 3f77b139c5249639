//! Who reaches a job.

use execgate_tests::Scratch;
use serde_json::json;

use super::{HOLD, job_id, jobs, list, release, start_job, status, wait};
use crate::mcp::Client;

const ASKS: &str = "read answer; echo got $answer";

const VERBS: [&str; 4] = ["status", "output", "wait --timeout 0", "kill"];

fn start_in(s: &Scratch, task: &str, command: &str) -> String {
    let args = ["--background-after", "0.05", "--task", task];
    job_id(s.exec(command).args(args).output())
}

#[test]
fn a_task_neither_reads_nor_ends_the_job_of_another() {
    let s = Scratch::new();
    let id = start_in(&s, "b", &format!("echo private; {HOLD}"));
    for verb in VERBS {
        let call = format!("execgate jobs {verb} {id}");
        for task in ["a", "", "b::part"] {
            let inside = s.exec(&call).args(["--task", task]).output();
            let inside = inside.expect_code(125).expect_stdout("another task");
            assert!(!inside.stdout.contains("private"));
            let named = s.bash(&format!("{call} --task '{task}'")).output();
            named.expect_code(125).expect_stderr("another task");
        }
        let posing = s.exec(&format!("{call} --task b")).args(["--task", "a"]);
        posing.output().expect_code(125);
    }
    let listed = s.exec("execgate jobs list").args(["--task", "a"]).output();
    assert_eq!(listed.expect_code(0).json()["stdout"], "");
    assert_eq!(status(&s, &id)["status"], "background");

    for (verb, code) in VERBS.into_iter().zip([0, 0, 75, 0]) {
        let own = s.exec(&format!("execgate jobs {verb} {id}"));
        own.args(["--task", "b"]).output().expect_code(code);
    }
    assert_eq!(status(&s, &id)["status"], "killed");
}

#[test]
fn an_agent_with_no_task_keeps_its_jobs_when_its_policy_or_folder_changes() {
    let s = Scratch::new();
    let id = start_job(&s, HOLD);
    s.block(&["zap"]);
    let shim = s.command("execgate-bash").cwd(s.mkdir("elsewhere"));
    let kill = shim.args(["-c", &format!("execgate jobs kill {id}")]);
    kill.output().expect_code(0);
    assert_eq!(status(&s, &id)["status"], "killed");
}

#[test]
fn prune_deletes_only_the_jobs_that_it_is_asked_to() {
    let s = Scratch::new();
    let other = s.mkdir(s.root().join("other"));
    // A reply that is cut leaves its job behind.
    let leave = |task: &str, folder| {
        let call = s.exec("seq 100000").args(["--task", task]).cwd(folder);
        call.output().json()["job_id"].clone()
    };
    let here = s.workspace();
    let [a, b, c] = ["a", "ab", "c"].map(|task| leave(task, &here));
    let far = leave("c", &other);
    let prune = |args: &[&str]| jobs(&s, &["prune", "--json"]).args(args).output().json();
    assert_eq!(prune(&["--task", "typo"])["pruned"], json!([]));
    assert_eq!(prune(&["--task", ""])["pruned"], json!([]));
    jobs(&s, &["prune", "--task", "typo"])
        .output()
        .expect_code(125);
    assert_eq!(prune(&["--task", "a"])["pruned"], json!([a]));

    let status = jobs(&s, &["status", "--workspace", ".", far.as_str().unwrap()]);
    status.output().expect_stderr("another workspace");
    assert_eq!(prune(&["--workspace", "../other"])["pruned"], json!([far]));

    let inside = s.exec("execgate jobs prune --json").args(["--task", "c"]);
    inside.output().expect_stdout(c.as_str().unwrap());
    assert_eq!(
        Vec::from_iter(list(&s).iter().map(|job| &job["job_id"])),
        [&b]
    );
}

#[test]
fn an_mcp_client_reaches_only_the_jobs_of_its_task() {
    let s = Scratch::new();
    let start = format!("execgate exec --task a --background-after 0.05 -c '{HOLD}' || true");
    s.exec(&start).args(["--task", "b"]).output().expect_code(0);
    let theirs = job_id(s.exec(ASKS).args(["--tty", "--task", "b"]).output());
    let connect =
        |task| Client::start(s.execgate(["mcp", "--task", task]), json!({})).initialized();
    let mut client = connect("a");
    assert_eq!(client.call("list_jobs", json!({}))["jobs"], json!([]));
    for (tool, arguments) in [
        ("job_status", json!({ "job_id": theirs })),
        ("job_output", json!({ "job_id": theirs })),
        ("wait_for_job", json!({ "job_id": theirs })),
        ("send_to_job", json!({ "job_id": theirs, "text": "yes" })),
        ("kill_job", json!({ "job_id": theirs })),
    ] {
        let result = client.result(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        assert!(result.to_string().contains("another task"), "{result}");
    }
    assert_eq!(status(&s, &theirs)["status"], "background");
    let plain = json!({ "job_id": start_job(&s, HOLD) });
    assert_eq!(client.result("kill_job", plain.clone())["isError"], true);
    let (mut one, mut other) = (Client::connect(&s), Client::connect(&s));
    one.call("job_status", plain);
    let started = json!({ "job_id": one.start_job(HOLD) });
    assert_eq!(other.result("kill_job", started)["isError"], true);
    connect("b").call("kill_job", json!({ "job_id": theirs }));
    assert_eq!(status(&s, &theirs)["status"], "killed");
    release(&s);
}

#[test]
fn only_its_own_task_or_a_person_types_into_a_job() {
    let s = Scratch::new();
    let start = |task: &str| job_id(s.exec(ASKS).args(["--tty", "--task", task]).output());
    let id = start("theirs");
    let send = format!("execgate jobs send {id} mine");
    let pipe = s.state().join(format!("jobs/{id}/control"));
    for attempt in [
        send.clone(),
        format!("EXECGATE_TASK=theirs {send}"),
        format!("execgate exec --task theirs -c '{send}'"),
        format!(
            r#"perl -e 'open F, ">", "{}" or exit 1; print F qq({{"Input":"mine\\n"}}\n)'"#,
            pipe.display()
        ),
    ] {
        for task in ["mine", ""] {
            let output = s.exec(&attempt).args(["--task", task]).output();
            assert_ne!(output.code(), 0, "{output}");
        }
    }
    let own = s.exec(&format!("execgate jobs send {id} theirs"));
    own.args(["--task", "theirs"]).output().expect_code(0);
    assert_eq!(wait(&s, &id)["stdout"], "theirs\r\ngot theirs\r\n");

    jobs(&s, &["send", &start("theirs"), "person"])
        .output()
        .expect_code(0);
}

#[test]
fn an_agent_types_into_the_jobs_that_it_started_under_any_name() {
    let s = Scratch::new();
    let script = format!(
        "id=$(execgate exec --tty --task inner -c '{ASKS}' 2>&1 | grep -om1 'job j[0-9a-f]*')
         execgate jobs send ${{id#job }} yes && execgate jobs wait ${{id#job }}"
    );
    (s.run(["bash", "-c", &script]).output().expect_code(0)).expect_stdout("got yes");
}

#[test]
fn without_a_task_a_job_is_of_its_policy() {
    let s = Scratch::new();
    let id = job_id(s.exec(ASKS).arg("--tty").output());
    let send = || s.exec(&format!("execgate jobs send {id} yes"));
    s.write(
        "strict.toml",
        "version = 1\nshell.blocked_commands = ['zap']",
    );
    (send().args(["--policy", "strict.toml"]).output())
        .expect_code(125)
        .expect_stdout("another task");
    send().output().expect_code(0);
}

mod needs_root {
    use execgate_tests::{Backend, User};

    use super::*;

    #[test]
    fn the_jobs_of_another_user_s_tree_are_protected_too() {
        let s = Scratch::with(Backend::Auto, User::Current);
        let script = format!(
            r#"id=$(execgate exec --tty -c '{ASKS}' 2>&1 | grep -om1 'job j[0-9a-f]*'); id=${{id#job }}
               perl -e 'open F, ">", $ARGV[0] or print "refused\n"' /tmp/execgate-$UID/jobs/$id/control
               execgate jobs send $id yes && execgate jobs wait $id"#
        );
        let run = s.execgate(["run", "--user", "nobody", "--", "bash", "-c", &script]);
        (run.output().expect_code(0))
            .expect_stdout("refused")
            .expect_stdout("got yes");
    }
}
