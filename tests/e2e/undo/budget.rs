//! What gives way when the store or the disk is full. Steps stay, and single versions go.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use execgate_tests::Scratch;
use serde_json::Value;

use super::{
    all_files, changes_with, expect_as, id_of, let_the_clock_move, picture, prepare, redo,
    sharing_a_small_disk, step, undo,
};

/// The names of the files that are listed as not kept, oldest first. Each must have a reason.
#[track_caller]
fn dropped_in(steps: &[Value]) -> Vec<String> {
    let files = steps
        .iter()
        .rev()
        .flat_map(|step| step["files"].as_array().unwrap());
    let name = |file: &Value| {
        assert!(file["reason"].is_string(), "{file}");
        file["path"]
            .as_str()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap()
            .to_owned()
    };
    files
        .filter(|file| file["kept"] == false)
        .map(name)
        .collect()
}

fn all_steps(s: &Scratch) -> Vec<Value> {
    changes_with(s, &["--limit", "100"])
}

/// A scratch whose store may hold 1,000 kB, with files of these sizes in kB.
fn with_files(files: &[(&str, usize)]) -> Scratch {
    let s = Scratch::new();
    s.block_with(&[], "[undo]\nmax_bytes = 1000000");
    for (name, size) in files {
        s.write(
            name,
            Vec::from_iter((0..size * 1000).map(|_| fastrand::u8(..))),
        );
    }
    let_the_clock_move(&s);
    s
}

#[test]
fn the_largest_version_goes_first_and_the_newest_step_may_pass_the_budget() {
    let s = &with_files(&[("a", 300), ("b", 500), ("c", 300), ("large", 1200)]);
    for command in ["rm a", ": > b", "rm c"] {
        step(s, command);
    }
    assert_eq!(
        all_files(s, &all_steps(s)),
        ["deleted c", "unkept modified b", "deleted a"]
    );
    let before = picture(&s.workspace());
    step(s, "rm large");
    assert_eq!(dropped_in(&all_steps(s)), ["a", "b", "c"]);
    undo(s, &[]).expect_code(0);
    expect_as(&before, s);
    let store = fs::metadata(s.state().join("steps")).unwrap();
    assert_eq!(store.permissions().mode() & 0o777, 0o700);
}

#[test]
fn what_a_tool_can_make_again_goes_before_a_larger_and_older_file() {
    let s = &with_files(&[("work", 500), ("node_modules/made", 300), ("last", 300)]);
    for command in ["rm work", "rm node_modules/made", "rm last"] {
        step(s, command);
    }
    assert_eq!(dropped_in(&all_steps(s)), ["made"]);
}

#[test]
fn middle_versions_of_a_rewritten_file_go_before_any_only_copy() {
    let s = &with_files(&[("larger", 300), ("data", 150)]);
    let before = prepare(s, "echo 123456789 > thesis.txt");
    let first = step(s, "rm thesis.txt larger");
    for number in 0..8 {
        step(s, &format!("echo {number} | dd of=data conv=notrunc"));
    }
    let steps = all_steps(s);
    let dropped = dropped_in(&steps);
    assert_eq!(steps.len(), 9);
    assert!(
        !dropped.is_empty() && dropped.iter().all(|name| name == "data"),
        "{dropped:?}"
    );
    undo(s, &["--to", id_of(&first)]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_file_that_an_undo_took_away_outlasts_smaller_ones() {
    let s = &with_files(&[("a", 300), ("b", 300)]);
    step(s, "head -c 500000 /dev/urandom > made");
    undo(s, &[]).expect_code(0);
    for command in ["rm a", "rm b"] {
        step(s, command);
    }
    assert_eq!(dropped_in(&all_steps(s)), ["a"]);
    redo(s).expect_code(0);
    assert_eq!(fs::metadata(s.path("made")).unwrap().len(), 500_000);
}

#[test]
fn a_tiny_file_is_never_dropped_for_space() {
    let s = &with_files(&[("tiny", 4), ("large", 1200)]);
    for command in ["rm tiny", "rm large"] {
        step(s, command);
    }
    undo(s, &["tiny"]).expect_code(0);
    assert_eq!(fs::metadata(s.path("tiny")).unwrap().len(), 4000);
}

mod needs_namespaces {
    use super::*;

    #[test]
    fn an_allocation_that_fits_or_never_could_drops_nothing() {
        for size in ["2M", "100G"] {
            let script = format!(
                "head -c 4M /dev/zero > a; execgate exec -c 'rm a'
                execgate exec -c 'fallocate -l {size} b; true'"
            );
            assert_eq!(dropped_by(&script), [""; 0]);
        }
    }

    #[track_caller]
    fn dropped_by(script: &str) -> Vec<String> {
        let script = format!("{{ {script}\n}} >&2; execgate changes --json");
        let steps = sharing_a_small_disk(&Scratch::new(), &script).json();
        dropped_in(steps.as_array().unwrap())
    }

    #[test]
    fn on_a_nearly_full_disk_deleting_frees_space_and_the_listing_says_so() {
        let script = "head -c 4M /dev/zero | tee a > b; sleep 0.05
            execgate exec -c 'rm a'
            cat /dev/zero > filler || true; sleep 0.05
            execgate run -- sh -c 'rm b'
            cat /dev/zero >> filler || true; truncate -s -100K filler; sleep 0.05
            execgate run -- sh -c 'rm filler; head -c 15M /dev/zero > new'";
        let dropped = dropped_by(script);
        assert!(
            ["a", "filler"]
                .iter()
                .all(|name| dropped.contains(&(*name).into())),
            "{dropped:?}"
        );
    }

    #[test]
    fn kept_files_give_way_to_a_command_that_only_creates() {
        let script = "head -c 15M /dev/zero > a; sleep 0.05
            execgate exec -c 'rm a'
            execgate run -- sh -c 'head -c 15M /dev/zero > new' || true
            head -c 15M /dev/zero > new";
        assert_eq!(dropped_by(script), ["a"]);
    }

    #[test]
    fn a_command_can_use_the_room_that_a_deletion_has_freed() {
        // Free space can only be watched, so the writer is slowed to give this small disk a
        // large one's time to fill.
        let write = "for _ in {1..48}; do head -c 256K /dev/zero || exit; sleep 0.05; done > new";
        for commands in [
            format!("execgate exec -c 'rm a; {write}'"),
            format!("execgate exec -c 'rm a'; execgate exec -c '{write}'"),
        ] {
            let script = format!("head -c 12M /dev/zero > a; sleep 0.05; {commands}");
            assert_eq!(dropped_by(&script), ["a"]);
        }
    }

    #[test]
    fn a_log_that_fills_the_disk_does_not_cost_a_tiny_file() {
        let script = "echo precious > p; echo old > notes; sleep 0.05
            execgate exec -c 'rm p'
            execgate exec -c 'yes | head -c 30M' > /dev/null
            execgate exec -c 'echo new > notes'
            execgate undo p >&2; cat p notes";
        assert_eq!(
            sharing_a_small_disk(&Scratch::new(), script).stdout,
            "precious\nnew\n"
        );
    }
}

#[test]
fn a_step_is_the_newest_while_the_next_one_has_only_begun() {
    let s = &with_files(&[]);
    let before = prepare(
        s,
        "mkdir data; head -c 18000000 /dev/zero | split -a4 -b6000 - data/",
    );
    let agent = "sh -c 'rm -r data'; sh -c 'touch lock; sleep 1; rm lock'";
    s.run(["sh", "-c", agent]).output().expect_code(0);
    undo(s, &[]).expect_code(0);
    expect_as(&before, s);
}
