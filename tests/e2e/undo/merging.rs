//! Later edits survive an undo, and what cannot be merged is a conflict that helps.

use execgate_tests::Scratch;

use super::{expect_as, id_of, paths_in, prepare, redo, step, step_in, undo};

const AGENT: &str = "sed -i s/2/agent/";
const PERSON: &str = "sed -i s/8/mine/";

#[test]
fn edits_of_other_lines_survive() {
    for (agent, person, expected) in [
        (
            "sed -i s/2/agent/ f",
            "sed -i s/8/mine/ f",
            "1 2 3 4 5 6 7 mine 9 ",
        ),
        ("sed -i 2,3d f", "echo mine >> f", "1 2 3 4 5 6 7 8 9 mine "),
        ("echo agent >> f", "sed -i 1d f", "2 3 4 5 6 7 8 9 "),
        ("seq 0 9 > f", "printf mine >> f", "1 2 3 4 5 6 7 8 9 mine"),
        (
            "sed -i s/2/agent/ f",
            "sed -i 's/8/&\\r/' f",
            "1 2 3 4 5 6 7 8\r 9 ",
        ),
    ] {
        let s = &Scratch::new();
        prepare(s, "seq 9 | tee f g");
        step(s, &format!("{agent}; rm g"));
        let edited = prepare(s, person);
        let result = undo(s, &["--json"]).expect_code(0).json();
        assert_eq!(paths_in(s, &result["merged"]), ["f"]);
        assert_eq!(paths_in(s, &result["restored"]), ["g"]);
        assert_eq!(s.read("f").replace('\n', " "), expected);
        redo(s).expect_code(0);
        expect_as(&edited, s);
    }
}

#[test]
fn an_older_step_is_taken_out_from_under_newer_ones() {
    let s = &Scratch::new();
    prepare(s, "seq 9 > f");
    let accident = step_in(s, "t", &format!("{AGENT} f"));
    prepare(s, &format!("{PERSON} f"));
    step_in(s, "t", "sed -i s/5/wanted/ f");
    undo(s, &["--step", id_of(&accident)]).expect_code(0);
    assert_eq!(s.read("f"), "1\n2\n3\n4\nwanted\n6\n7\nmine\n9\n");
    undo(s, &["--task", "t"]).expect_code(0);
    assert_eq!(s.read("f"), "1\n2\n3\n4\n5\n6\n7\nmine\n9\n");
}

#[test]
fn a_mode_that_only_the_person_changed_stays() {
    let s = &Scratch::new();
    prepare(s, "echo old > f");
    step(s, "echo new > f");
    prepare(s, "chmod 700 f");
    undo(s, &[]).expect_code(0);
    assert_eq!(s.bash("stat -c %a f; cat f").output().stdout, "700\nold\n");
}

#[test]
fn force_restores_the_exact_bytes_where_a_merge_would_do() {
    let s = &Scratch::new();
    let before = prepare(s, "seq 9 > f");
    step(s, &format!("{AGENT} f"));
    prepare(s, &format!("{PERSON} f"));
    undo(s, &["--force"]).expect_code(0);
    expect_as(&before, s);
}

#[test]
fn a_file_that_is_already_as_it_was_is_no_conflict() {
    let s = &Scratch::new();
    prepare(s, "echo old | tee changed deleted other");
    step(s, "echo new | tee changed created other; rm deleted");
    prepare(s, "echo old | tee changed deleted; rm created");
    undo(s, &[]).expect_code(0);
    assert_eq!(s.bash("cat *").output().stdout, "old\n".repeat(3));
}

#[test]
fn what_cannot_be_merged_stops_all_unless_it_is_skipped() {
    for (name, setup, person) in [
        ("overlap", "seq 9", "sed -i s/agent/mine/"),
        ("gone", "seq 9", "rm"),
        ("binary", "printf '\\0'; seq 9", PERSON),
        ("Cargo.lock", "seq 9", PERSON),
        ("package-lock.json", "seq 9", PERSON),
        ("terraform.tfstate", "seq 9", PERSON),
    ] {
        let s = &Scratch::new();
        prepare(s, &format!("({setup}) > {name}; echo old > rest"));
        step(s, &format!("{AGENT} {name}; rm rest"));
        let edited = prepare(s, &format!("{person} {name}"));
        let refused = undo(s, &["--json"]).expect_code(1).json();
        assert_eq!(paths_in(s, &refused["conflicts"]), [name]);
        expect_as(&edited, s);

        let skipped = undo(s, &["--skip-conflicts", "--json"])
            .expect_code(0)
            .json();
        assert_eq!(paths_in(s, &skipped["conflicts"]), [name]);
        assert_eq!(s.read("rest"), "old\n");
        prepare(s, "rm rest");
        expect_as(&edited, s);
    }
}

#[test]
fn a_dry_run_with_conflicts_lists_the_rest() {
    let s = &Scratch::new();
    prepare(s, "seq 9 | tee clashing mergeable plain");
    step(s, &format!("{AGENT} *; touch fresh"));
    let edited = prepare(s, &format!("echo mine > clashing; {PERSON} mergeable"));
    let plan = undo(s, &["--dry-run", "--json"]).expect_code(1).json();
    let shown = undo(s, &["--dry-run"]).expect_code(1);
    for (list, name) in [
        ("conflicts", "clashing"),
        ("merged", "mergeable"),
        ("restored", "plain"),
        ("removed", "fresh"),
    ] {
        assert_eq!(paths_in(s, &plan[list]), [name]);
        assert!(shown.stdout.contains(name), "{shown}");
    }
    expect_as(&edited, s);
}

#[test]
fn a_conflict_says_who_changed_the_file_and_when_and_gives_the_choices() {
    let s = &Scratch::new();
    prepare(s, "echo old | tee a b");
    let first = step(s, "echo new | tee a b");
    let second = step(s, "echo newer > a");
    prepare(s, "echo mine > b");
    let options = ["--step", id_of(&first), "--json"];
    undo(s, &options[..2])
        .expect_stdout("--skip-conflicts")
        .expect_stdout("--force");

    let refused = undo(s, &options).expect_code(1).json();
    assert_eq!(paths_in(s, &refused["conflicts"]), ["a", "b"]);
    for conflict in refused["conflicts"].as_array().unwrap() {
        let says = |fact| conflict["reason"].as_str().unwrap().contains(fact);
        let is_the_agents = conflict["path"] == s.path("a").to_str().unwrap();
        assert_eq!(
            says(id_of(&second)) || says("echo newer"),
            is_the_agents,
            "{conflict}"
        );
        assert!(says("just now") || says(" ago"), "{conflict}");
    }
}

#[test]
fn an_edit_of_every_line_of_a_large_file_is_a_conflict() {
    let s = &Scratch::new();
    prepare(s, "seq 100000 >table");
    step(s, "sed -i 's/$/,/' table");
    s.bash("echo mine >>table").output().expect_code(0);
    undo(s, &[])
        .expect_code(1)
        .expect_stdout("table: it has changed since");
}
