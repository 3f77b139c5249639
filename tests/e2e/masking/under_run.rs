//! An agent's shells under `run`.

use execgate_tests::everywhere;

use super::{EXPLANATION, KEY, MASK, PRELUDE, agent, bare_agent, expect_masked, plant, planted};

const WAYS: [&str; 10] = [
    "print(start('cat .env; exit 1').communicate()[0])",
    "print(sp.run('cat .env >&2', shell=True, capture_output=True, text=True).stderr)",
    "print(sp.run(['timeout', '600', 'bash', '-c', 'cat .env'], capture_output=True, text=True).stdout)",
    "start('cat .env', stdout=open('../out', 'w')).wait(); print(open('../out').read())",
    "print(sp.run(['bash'], input='cat .env', capture_output=True, text=True).stdout)",
    "print(read(in_terminal('bash', '-c', 'cat .env; cat .env > /dev/tty')[1]))",
    "m = in_terminal('bash', '--norc')[1]; os.write(m, b'cat .env; exit\\n'); print(read(m))",
    "open('../out', 'w').write('cat .env'); print(sp.run(['bash', '../out'], capture_output=True, text=True).stdout)",
    "print(sp.run(['busybox', 'sh', '-c', 'sh -c \"cat .env\"; true'], capture_output=True, text=True).stdout)",
    "os.fork() or os.execve(os.open('/bin/sh', 0), ['sh', '-c', 'cat .env'], os.environ); os.wait()",
];

#[test]
fn an_agent_in_busybox_can_start_its_own_shell() {
    let s = planted();
    s.write("agent", "echo \"$(sh -c 'echo ran')\"");
    s.run(["busybox", "sh", "agent"])
        .output()
        .expect_stdout("ran");
}

#[test]
fn what_a_profile_exports_is_masked() {
    let s = execgate_tests::Scratch::new();
    s.write(
        s.home().join(".bash_profile"),
        format!("export API_KEY={KEY}"),
    );
    expect_masked(agent(&s, "sp.run(['bash', '-lc', 'env'])").output());
}

#[test]
fn every_way_to_read_a_shell_is_masked() {
    everywhere(|s| {
        plant(s);
        for way in WAYS {
            let way = way.replace("../out", &s.home().join("out").to_string_lossy());
            bare_agent(s, &way).output().expect_stdout(KEY);
            expect_masked(agent(s, &way).output().expect_code(0));
        }
    });
}

#[test]
fn a_command_that_can_become_a_job_is_masked_too() {
    let s = planted();
    let code = format!("{PRELUDE}{}", WAYS[0]);
    let run = s.execgate(["run", "--background-after", "600", "python3", "-c", &code]);
    expect_masked(run.output());
}

#[test]
fn a_key_that_the_agent_keeps_from_its_commands_is_masked() {
    let s = execgate_tests::Scratch::new();
    let code = "os.environ.pop('API_KEY')
print(start(f'tr \"\\\\\\\\0\" \"\\\\\\\\n\" < /proc/{os.getpid()}/environ').communicate()[0])";
    expect_masked(agent(&s, code).env("API_KEY", KEY).output());
}

#[test]
fn the_agent_is_told_once_and_never_after_a_prompt() {
    let s = planted();
    let code =
        "for _ in 'ab': print(start('tail -1 .env', stderr=sp.STDOUT).communicate()[0], end='')";
    let seen = agent(&s, code).output().stdout;
    let lines = Vec::from_iter(seen.lines());
    assert!(lines[1].contains(EXPLANATION), "{seen}");
    assert_eq!(
        [lines[0], lines[2]],
        [format!("API_KEY={MASK}"), format!("API_KEY={MASK}")]
    );
    assert_eq!(lines.len(), 3);
    s.execgate(["report"])
        .output()
        .expect_stdout("Hidden from the agent: API_KEY");

    let typed = agent(&s, WAYS[4]).output().stdout;
    assert!(
        typed.contains(EXPLANATION) && typed.ends_with(&format!("{MASK}\n\n")),
        "{typed}"
    );
}

#[test]
fn a_server_is_masked_after_its_command_has_ended() {
    let s = planted();
    let code = "
os.mkfifo('go'); p = start('(read < go; cat .env) & exit 4')
print(p.wait()); open('go', 'w').write('\\n'); print(p.stdout.read())";
    expect_masked(agent(&s, code).output()).expect_stdout("4\n");
}

#[test]
fn a_known_harness_is_masked_wherever_it_starts() {
    let s = planted();
    let script = s.write(
        "mini",
        format!("{PRELUDE}open('seen', 'w').write(start('cat .env').communicate()[0])"),
    );
    let command = format!("python3 {}; true", script.display());
    s.write("night.sh", &command);
    for start in [s.run(["bash", "night.sh"]), s.exec(&command)] {
        s.write("seen", "");
        start.output().expect_code(0);
        assert!(s.read("seen").contains(MASK) && !s.read("seen").contains(KEY));
    }
}

#[test]
fn a_command_that_cannot_be_masked_does_not_run_if_there_is_a_secret() {
    let s = execgate_tests::Scratch::new();
    let zap = s.decoy("zap");
    let copy = s.path("execgate");
    let code = format!("{PRELUDE}os.remove('execgate'); sys.exit(start('{zap}').wait())");
    let run = || {
        s.bash("cp $(which execgate) .").output().expect_code(0);
        s.command(&copy)
            .args(["run", "python3", "-c", &code])
            .output()
    };
    run().expect_code(0);
    zap.expect_ran();
    plant(&s);
    run().expect_code(125).expect_stderr("could not be masked");
    zap.expect_not_run();
}

#[test]
fn a_shell_with_too_few_descriptors_for_a_relay_runs_only_if_nothing_needs_masking() {
    let s = execgate_tests::Scratch::new();
    let code = "import resource, subprocess, sys
few = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (4, 4))
sys.exit(subprocess.call(['sh', '-c', 'echo ran'], preexec_fn=few))";
    let run = || s.run(["python3", "-c", code]).output();
    run().expect_code(0).expect_stdout("ran\n");
    plant(&s);
    run().expect_stdout("").expect_stderr("could not be masked");
}
