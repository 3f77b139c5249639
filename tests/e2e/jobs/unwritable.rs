//! A state folder that is full or read-only.

mod needs_namespaces {
    use execgate_tests::{Output, Scratch};

    use crate::hook::event;
    use crate::hook_ask::ask_about_zap;

    const FAULTS: [&str; 3] = [
        "cat /dev/zero > ../state/filler 2>&-",
        "cat /dev/zero > ../state/filler 2>&-; truncate -s -4K ../state/filler",
        "mount -o remount,ro none ../state",
    ];

    fn after(fault: &str, s: &Scratch, script: &str) -> Output {
        let script = format!(
            "mkdir -p ../state; mount -t tmpfs none /dev/shm
            mount -t tmpfs -o size=1m none ../state; {fault}\n{script}"
        );
        let call = s.command("unshare").args(["-rm", "bash", "-c", &script]);
        call.output()
    }

    #[test]
    fn a_secret_that_the_agent_commits_meanwhile_stays_masked() {
        let s = Scratch::new();
        s.write(".env", "API_KEY=made-up-7f3k9q2m5x8w\n");
        let script = "export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=a@example.com; git init -q
            execgate exec -c 'git add .env; git commit -qm key'; execgate exec -c 'cat .env'";
        after(FAULTS[2], &s, script).expect_stdout("API_KEY=[hidden:API_KEY]");
    }

    #[test]
    fn a_command_runs_checked_and_says_what_was_not_kept() {
        for fault in FAULTS {
            let s = Scratch::new();
            let zap = s.decoy("zap");
            s.block(&["zap"]);
            let quiet = after(fault, &s, "execgate exec -c 'seq 3; exit 7'").expect_code(7);
            assert_eq!((&*quiet.stdout, &*quiet.stderr), ("1\n2\n3\n", ""));
            after(fault, &s, "execgate exec -c '$(echo paz | rev)'").expect_code(126);
            zap.expect_not_run();
            after(
                fault,
                &s,
                "seq 9999 > a; sleep 0.05; execgate exec -c 'rm a'",
            )
            .expect_code(0)
            .expect_stderr("undo has these changes only in memory");
            assert!(!s.path("a").exists());
        }
    }

    #[test]
    fn a_job_is_listed_answered_and_collected() {
        let script = r#"execgate exec --tty -c 'read x; echo "got $x"'
            id=$(execgate jobs list | grep -Eo 'm[0-9a-f]{8}')
            execgate jobs send $id it; execgate jobs wait $id; execgate jobs prune"#;
        for fault in FAULTS {
            let output = after(fault, &Scratch::new(), script).expect_code(0);
            output.expect_stdout("got it").expect_stdout("deleted 1 ");
        }
    }

    #[test]
    fn a_person_is_still_asked() {
        for fault in FAULTS {
            let s = Scratch::new();
            let zap = ask_about_zap(&s, "command = ['true']");
            after(fault, &s, "execgate exec -c zap").expect_code(0);
            zap.expect_ran();
            s.write("event", event(&s, "claude", "one", "zap").to_string());
            after(
                fault,
                &s,
                "CLAUDE_CODE_ENTRYPOINT=cli execgate hook claude < event",
            )
            .expect_stdout(r#""permissionDecision":"ask""#);
        }
    }
}
