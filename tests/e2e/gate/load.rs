//! Text that is too much work for the gate's own thread is judged all the same.

use execgate_tests::each_backend;

use super::{ZAP_RULE, expect_allowed, expect_refused, gated};

/// Short, and slow to expand.
const BRACES: &str =
    "text=$(for n in {1..100}; do echo ': {a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}'; done)";

#[test]
fn costly_text_is_judged_to_its_end() {
    each_backend(|s| {
        let zap = s.decoy("zap");
        let script = format!(r#"{BRACES}; bash -c "$text; zap""#);
        s.block(&["zap"]);
        expect_refused(s, &zap, ZAP_RULE, &[&script]);
        s.block(&["something-else"]);
        expect_allowed(s, &zap, &[&script]);
    });
}

#[test]
fn more_long_commands_than_workers_each_get_their_own_verdict() {
    each_backend(|s| {
        let (zap, okay) = (s.decoy("zap"), s.decoy("okay"));
        s.block(&["zap"]);
        let script = r#"text=$(yes ': a line of a long script' | head -n 700)
            for n in {1..8}; do bash -c "$text; okay $n" & bash -c "$text; zap $n" & done; wait"#;
        let output = gated(s, script).output().expect_code(0);
        assert_eq!(output.stderr.matches(ZAP_RULE).count(), 8, "{output}");
        assert_eq!(okay.take_runs().len(), 8);
        zap.expect_not_run();
    });
}

#[test]
fn many_guarded_programs_leave_descriptors_for_the_work() {
    each_backend(|s| {
        let names: Vec<_> = (0..64).map(|n| format!("zap{n}")).collect();
        let decoys: Vec<_> = names.iter().map(|name| s.decoy(name)).collect();
        s.block(&names.iter().map(String::as_str).collect::<Vec<_>>());
        s.bash("zap63").output().expect_code(0);
        assert_eq!(decoys[63].take_runs().len(), 1);

        let work = "n=zap63; $n; for n in {1..8}; do (echo new > a$n && mv a$n b$n) & done; wait";
        let script = format!(
            "for n in {{1..8}}; do echo $n > b$n; done; sleep 0.02
            ulimit -n 64; execgate run -- bash -c '{work}'; execgate undo && cat b*"
        );
        let output = s.bash(&script).output();
        output.expect_stdout("1\n2\n3\n4\n5\n6\n7\n8\n");
        decoys[63].expect_not_run();
    });
}

#[test]
fn helpers_give_the_same_verdicts_and_keep_the_same_files() {
    each_backend(|s| {
        let (zap, okay) = (s.decoy("zap"), s.decoy("okay"));
        s.block(&["zap"]);
        s.bash("for n in {1..16}; do mkdir d$n; echo $n >d$n/f; done; zap")
            .output()
            .expect_code(0);
        zap.expect_ran();
        let work = r#"z=zap; for n in {1..16}; do
            (okay; $z; echo new >d$n/f; mv d$n e$n; rm e$n/f; : >"$EXECGATE_STATE_DIR/x") &
        done; wait"#;
        let run = s.run(["bash", "-c", work]).env("EXECGATE_HELPERS", "4");
        let output = run.output().expect_code(0);
        assert_eq!(output.stderr.matches(ZAP_RULE).count(), 16, "{output}");
        assert_eq!(okay.take_runs().len(), 16);
        zap.expect_not_run();
        assert!(!s.state().join("x").exists() && !s.path("d16").exists());
        let restored = s
            .bash("execgate undo --to 1h >&2 && cat d{1..16}/f | xargs")
            .output();
        restored.expect_stdout("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n");
    });
}
