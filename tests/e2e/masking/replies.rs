//! `exec`, its jobs and the shim.

use execgate_tests::{Scratch, everywhere};
use serde_json::Value;

use super::{EXPLANATION, KEY, MASK, bare_agent, expect_masked, plant, planted};

fn job(s: &Scratch, verb: &str, reply: &Value) -> String {
    let id = reply["job_id"].as_str().expect("a job");
    s.execgate(["jobs", verb, id, "--json"]).output().stdout
}

#[test]
fn both_streams_of_a_failing_command_are_masked_and_its_programs_get_the_value() {
    everywhere(|s| {
        plant(s);
        let text =
            "cat .env; cat .env >&2; cat .env | cat > copy; echo \"$(cat .env)\" >> copy; exit 3";
        let output = expect_masked(s.exec(text).output());
        for stream in ["stdout", "stderr"] {
            assert_eq!(
                output.json()[stream],
                format!("PORT=3000\nAPI_KEY={MASK}\n")
            );
        }
        assert_eq!(output.json()["exit_code"], 3);
        assert_eq!(s.read("copy"), s.read(".env").repeat(2));
    });
}

#[test]
fn a_value_is_masked_however_it_is_written() {
    let (start, end) = KEY.split_at(10);
    for text in [
        "printf API_KEY=; cat start; sleep 0.2; cat end",
        "grep --color=always Lm9X .env",
        "mv .env moved; cat moved",
    ] {
        let s = planted();
        s.write("start", start);
        s.write("end", end);
        expect_masked(s.exec(text).output().expect_code(0));
    }
    let s = Scratch::new();
    s.write("fetched", format!("API_KEY={KEY}\n"));
    expect_masked(s.exec("echo first; cp fetched .env; cat .env").output());
    expect_masked(Scratch::new().exec("env").env("API_KEY", KEY).output());
}

#[test]
fn a_sessions_variable_is_masked() {
    let s = Scratch::new();
    s.write("key", KEY);
    let in_session = |text| s.exec(text).args(["--session", "s"]).output();
    in_session("export API_KEY=$(cat key)").expect_code(0);
    expect_masked(in_session("env"));
}

#[test]
fn a_job_stores_no_value_and_its_screen_and_prompt_show_none() {
    let s = planted();
    let text = "cat .env; read -p 'Your name, q' name";
    let reply = expect_masked(s.exec(text).arg("--tty").output()).json();
    assert!(reply["screen"].as_str().unwrap().contains(MASK), "{reply}");
    assert_eq!(reply["prompt"], "Your name, q");
    assert!(job(&s, "output", &reply).contains(MASK));
    job(&s, "kill", &reply);
    let found = s.command("grep").args(["-r", KEY]).arg(s.state()).output();
    found.expect_code(1);
}

#[test]
fn a_refusal_does_not_give_away_its_arguments() {
    let s = planted();
    let zap = s.decoy("zap");
    s.block(&["zap"]);
    s.write("script", format!("{zap} $(tail -1 .env)\n"));
    let output = s.exec("sh script").output();
    assert!(
        output.stdout.contains("zap") && !output.stdout.contains(KEY),
        "{}",
        output.stdout
    );
    zap.expect_not_run();
}

#[test]
fn the_agent_is_told_once_and_the_report_names_the_secret() {
    let s = planted();
    let told = |task, text| {
        s.execgate(["exec", "--task", task, "-c", text])
            .output()
            .stderr
    };
    assert_eq!(told("a", "echo plain"), "");
    assert!(told("a", "cat .env").contains(EXPLANATION));
    assert_eq!(told("a", "cat .env"), "");
    assert!(told("b", "cat .env").contains(EXPLANATION));
    let report = s.execgate(["report", "--task", "a"]).output();
    report.expect_stdout("Hidden from the agent: API_KEY");
}

#[test]
fn masking_can_be_switched_off() {
    let s = planted();
    s.policy("version = 1\n[secrets]\nmask = false\n");
    s.exec("cat .env").output().expect_stdout(KEY);
    let code = "print(start('cat .env').communicate()[0])";
    super::agent(&s, code).output().expect_stdout(KEY);
}

#[test]
fn the_shim_masks_a_command_a_shell_that_is_fed_and_a_terminal_that_an_agent_made() {
    let s = planted();
    let shim = || s.command("execgate-bash");
    let first = expect_masked(shim().args(["-c", "cat .env; exit 3"]).output());
    first.expect_code(3).expect_stderr(EXPLANATION);
    expect_masked(shim().stdin("cat .env\nexit 3\n").output()).expect_code(3);
    s.write("show.sh", "cat .env");
    expect_masked(shim().arg("show.sh").output());
    let wrapped = "execgate shim --caller-waits=endless -- bash -c \"cat .env\"; exit $?";
    let code = format!("print(read(in_terminal('bash', '-c', '{wrapped}')[1]))");
    expect_masked(bare_agent(&s, &code).output());
    let code = "print(read(in_terminal('execgate-bash', '-c', 'test -t 1 && cat .env')[1]))";
    expect_masked(bare_agent(&s, code).output());
}

#[test]
fn the_shim_masks_where_no_job_can_be_kept() {
    let s = planted();
    let state = s.write("not-a-folder", "");
    let shim = s.command("execgate-bash").args(["-c", "cat .env"]);
    expect_masked(shim.env("EXECGATE_STATE_DIR", state).output()).expect_code(0);
}

#[test]
fn a_key_stays_known_after_its_file_was_moved_replaced_or_deleted() {
    for first in [
        "mv .env aside",
        "cp .env aside; rm .env",
        "cp .env aside; echo PORT=1 > .env",
    ] {
        let s = planted();
        s.exec(first).output().expect_code(0);
        expect_masked(s.exec("cat aside").output());
        s.exec("mv aside further").output().expect_code(0);
        expect_masked(s.exec("cat further").output());
        let write_back = format!("echo 'API_KEY={MASK}' > .env");
        s.exec(&write_back).output().expect_code(126);
    }
    let s = planted();
    for command in ["mkdir api; mv .env api/aside", "mv api server"] {
        s.exec(command).output().expect_code(0);
    }
    expect_masked(s.exec("cat server/aside").output());
}

#[test]
fn a_key_stays_known_after_its_folder_was_moved_away() {
    for file in ["~/.aws/credentials", "api/.env"] {
        let (s, (folder, name)) = (Scratch::new(), file.rsplit_once('/').unwrap());
        let plant = format!("mkdir {folder}; echo API_KEY={KEY} | tee {file} >notes");
        s.bash(&plant).output().expect_code(0);
        s.exec(&format!("mv {folder} ../old"))
            .output()
            .expect_code(0);
        expect_masked(s.exec(&format!("cat notes ../old/{name}")).output());
    }
}

#[test]
fn what_a_session_has_exported_is_masked_for_other_commands() {
    let s = Scratch::new();
    s.write("../key", KEY);
    for command in [
        "export A_TOKEN=k3j4h5g6f7",
        "export API_KEY=$(<../key)",
        "echo API_KEY=$API_KEY >notes",
    ] {
        s.exec(command)
            .args(["--session", "one"])
            .output()
            .expect_code(0);
    }
    expect_masked(s.exec("cat notes").output());
    expect_masked(s.execgate(["changes", "--diff"]).output());
}
