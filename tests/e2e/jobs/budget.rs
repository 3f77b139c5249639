//! The room that logs take.

use execgate_tests::Scratch;
use serde_json::Value;

use super::{jobs, list, start_job, status, text};

/// Runs a command whose output, 108,894 bytes, is more than a reply holds.
fn long_call(s: &Scratch) -> String {
    text(&s.exec("seq 20000").output().json(), "job_id").to_owned()
}

fn stored(s: &Scratch) -> u64 {
    let sizes = s.bash("cat ../state/jobs/*/std* | wc -c").output().stdout;
    sizes.trim().parse().unwrap()
}

#[test]
fn the_oldest_logs_go_and_their_records_say_so() {
    let s = Scratch::new();
    s.block_with(&[], "[jobs]\nmax_log_bytes = 500000");
    let running = start_job(&s, "echo still here; sleep 600");
    let mut ids = Vec::new();
    for _ in 0..15 {
        ids.push(long_call(&s));
        assert!(stored(&s) <= 500_000 + 11);
    }
    assert_eq!(list(&s).len(), 16);
    assert_eq!(status(&s, &running)["stdout"], "still here\n");
    for id in &ids[11..] {
        assert_eq!(status(&s, id)["stdout_bytes"], 108_894);
    }
    let oldest = status(&s, &ids[0]);
    assert!(oldest["exit_code"] == 0 && text(&oldest, "message").contains("deleted"));
    (jobs(&s, &["output", &ids[0]]).output()).expect_stderr("max_log_bytes");
}

#[test]
fn a_log_is_held_only_to_the_budget_that_it_was_stored_under() {
    let s = Scratch::new();
    let (roomy, released) = (long_call(&s), long_call(&s));
    let record = format!("../state/jobs/{released}/record.json");
    let mut fields: Value = serde_json::from_str(&s.read(&record)).unwrap();
    fields
        .as_object_mut()
        .unwrap()
        .remove("log_budget")
        .unwrap();
    s.write(record, fields.to_string());

    s.block_with(&[], "[jobs]\nmax_log_bytes = 1");
    let (older, newest) = (long_call(&s), long_call(&s));
    for (id, bytes) in [
        (roomy, 108_894),
        (released, 108_894),
        (older, 0),
        (newest, 108_894),
    ] {
        assert_eq!(status(&s, &id)["stdout_bytes"], bytes);
    }
}

mod needs_namespaces {
    use execgate_tests::Output;

    use super::*;

    /// Runs `script` in `disk/work`, with the state folder beside it on a disk of that size.
    fn on_small_disk(s: &Scratch, size: &str, script: &str) -> Output {
        let script = format!(
            "mkdir disk; mount -t tmpfs -o size={size} none disk; mkdir disk/work; cd disk/work
            export EXECGATE_STATE_DIR=$PWD/../state\n{script}"
        );
        let call = s.command("unshare").args(["-rm", "bash", "-c", &script]);
        call.output()
    }

    #[test]
    fn a_job_that_ends_on_a_full_disk_has_its_status_and_its_last_lines() {
        let filler = "fill() { cat /dev/zero >> filler 2>&-; }";
        let command = format!(
            "{filler}; sleep 0.3; fill; seq 5000; sleep 0.2; fill; echo failed >&2; fill; exit 7"
        );
        for call in [
            format!("execgate exec --json -c '{command}'"),
            format!(
                "execgate exec --background-after 0 -c '{command}' >&- 2>&-
                execgate jobs wait --json $(execgate jobs list | cut -d' ' -f1)"
            ),
        ] {
            let reply = on_small_disk(&Scratch::new(), "4m", &call)
                .expect_code(7)
                .json();
            assert_eq!(reply["status"], "completed");
            assert!(
                text(&reply, "stdout").ends_with("\n4999\n5000\n"),
                "{reply}"
            );
            assert_eq!(reply["stderr"], "failed\n");
        }
    }

    #[test]
    fn logs_give_way_before_a_kept_version() {
        // The first has to be copied, with too little room. The second is kept, and the disk then fills.
        for (size, change) in [
            ("30M", "execgate exec -c 'echo x 1<> data'"),
            (
                "20M",
                "execgate exec -c 'rm data'; head -c 35M /dev/zero > other; execgate exec -c 'echo > new'",
            ),
        ] {
            let script = format!(
                "set -e; head -c {size} /dev/urandom > data; sum=$(cksum < data); sleep 0.05
                for n in 1 2 3 4; do execgate exec -c 'yes | head -c 10M' > /dev/null; done
                {change}; execgate undo data; test \"$(cksum < data)\" = \"$sum\"
                execgate jobs list --json"
            );
            let done = on_small_disk(
                &Scratch::outside_temp(
                    execgate_tests::Backend::Notify,
                    execgate_tests::User::Current,
                ),
                "100m",
                &script,
            );
            done.expect_code(0).expect_stdout("deleted to make room");
        }
    }
}
