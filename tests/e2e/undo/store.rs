//! The store: pruning, and what happens when it is full or damaged.

use std::fs;

use execgate_tests::Scratch;

use super::{
    changes, damage_kept_file, expect_as, folder_of, id_of, newest_files, on_small_disk, picture,
    prepare, step, undo, unprivileged, with_own_mounts,
};

fn commands(s: &Scratch) -> Vec<String> {
    changes(s)
        .iter()
        .map(|step| step["command"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn supervisors_at_once_share_one_store() {
    let s = Scratch::new();
    let before = prepare(&s, "echo x | tee {1..12}");
    s.bash("for n in {1..12}; do execgate exec --task t -c \"rm $n\" & done; wait")
        .output()
        .expect_code(0);
    assert_eq!(changes(&s).len(), 12);
    undo(&s, &["--task", "t"]).expect_code(0);
    expect_as(&before, &s);
}

#[test]
fn steps_go_by_age_and_on_request() {
    let s = Scratch::new();
    prepare(&s, "echo hunter2 | tee a b c d");
    step(&s, "rm a");
    s.block_with(&[], "[undo]\nkeep_days = 0");
    s.execgate(["changes", "prune"])
        .output()
        .expect_stdout("deleted 1 ");
    s.block(&[]);
    // Whatever the store keeps about all its steps is only a summary.
    prepare(
        &s,
        "for f in ../state/steps/*; do [ ! -f $f ] || echo damaged > $f; done",
    );
    for command in ["rm b", "rm c"] {
        step(&s, command);
    }
    assert_eq!(commands(&s), ["rm c", "rm b"]);
    s.exec("execgate changes prune --all")
        .output()
        .expect_stdout("execgate");
    s.execgate(["changes", "prune"])
        .output()
        .expect_stdout("deleted 0 ");
    s.execgate(["changes", "prune", "--older-than", "3600"])
        .output()
        .expect_stdout("deleted 0 ");
    let newest = changes(&s)[0]["step"].as_str().unwrap().to_owned();
    s.execgate(["changes", "prune", "--step", &newest])
        .output()
        .expect_stdout("deleted 1 ");
    assert_eq!(commands(&s), ["rm b"]);
    s.execgate(["changes", "prune", "--all"])
        .output()
        .expect_code(0);
    s.bash("grep -r hunter2 ../state").output().expect_code(1);
}

#[test]
fn a_store_that_cannot_be_written_stops_nothing() {
    let s = unprivileged();
    let before = prepare(
        &s,
        "mkdir -p ../state/steps; chmod 500 ../state/steps; echo x | tee a b",
    );
    let counts = step(&s, "rm a; echo new > b");
    assert_eq!(s.read("b"), "new\n");
    // The files are either in the spare store, or both said to be lost.
    if counts["unkept"] != 2 {
        undo(&s, &[]).expect_code(0);
        expect_as(&before, &s);
        s.execgate(["changes", "prune", "--all"])
            .output()
            .expect_code(0);
    }
}

#[test]
fn damage_is_reported_and_the_rest_is_restored() {
    let s = Scratch::new();
    prepare(&s, "echo x | tee older b last-file; echo old > a");
    step(&s, "rm older");
    let damaged = step(&s, "echo new > a; rm b; rm last-*");
    let folder = folder_of(&s, &damaged);
    let journal = fs::read(folder.join("journal")).unwrap();
    fs::write(folder.join("journal"), b"{\"version\":99}\n").unwrap();
    s.execgate(["changes"])
        .output()
        .expect_stdout("rm older")
        .expect_stderr("upgrade");
    undo(&s, &[]).expect_code(125).expect_stderr("version 99");

    let cut = journal
        .windows(9)
        .position(|part| part == b"last-file")
        .unwrap();
    fs::write(folder.join("journal"), &journal[..cut]).unwrap();
    damage_kept_file(&s, &damaged, "old\n", "");
    assert_eq!(changes(&s)[0]["complete"], false);
    assert_eq!(newest_files(&s), ["unkept modified a", "deleted b"]);
    undo(&s, &[])
        .expect_code(0)
        .expect_stdout("more may have changed");
    assert_eq!(s.read("a") + &s.read("b"), "new\nx\n");
}

#[test]
fn a_journal_that_a_power_cut_emptied_costs_no_file_and_no_other_step() {
    let s = &Scratch::new();
    prepare(s, "for f in older thesis.txt newer; do echo $f > $f; done");
    let [older, cut, _] = ["rm older", "rm thesis.txt", "rm newer"].map(|command| step(s, command));
    fs::write(folder_of(s, &cut).join("journal"), "").unwrap();

    undo(s, &[]).expect_code(0);
    undo(s, &["--step", id_of(&older)]).expect_code(0);
    assert_eq!(s.read("older") + &s.read("newer"), "older\nnewer\n");
    let listed = changes(s)
        .into_iter()
        .find(|step| id_of(step) == id_of(&cut));
    assert_eq!(listed.expect("the damaged step")["complete"], false);

    undo(s, &["--step", id_of(&cut), "--into", "found"]).expect_code(0);
    let found = picture(&s.path("found"));
    let thesis = found
        .iter()
        .find(|(path, _)| path.to_string_lossy().ends_with("thesis.txt"));
    assert_eq!(thesis.expect("the file").1.content, b"thesis.txt\n");
}

mod needs_namespaces {
    use super::*;

    #[test]
    fn a_store_on_another_file_system() {
        let s = Scratch::new();
        let before = prepare(
            &s,
            "mkdir d; seq 200000 > d/big; echo x > d/a; ln d/a d/b; ln -s a d/c; chmod 751 d/a",
        );
        on_small_disk(
            &s,
            "../state",
            "execgate exec -c 'rm -r d'; execgate undo; stat -c %h d/a",
        )
        .expect_stdout("\n2\n");
        expect_as(&before, &s);
    }

    /// The two ways to run a command that have no reply, and so only stderr to speak on.
    const WITHOUT_A_REPLY: [&str; 2] = ["execgate run -- rm a", "execgate-bash -c 'rm a'"];

    #[test]
    fn a_full_or_read_only_state_folder_never_turns_undo_on_an_earlier_step() {
        for fault in [
            "cat /dev/zero > ../state/filler 2>&- || true",
            "mount -o remount,ro none ../state",
        ] {
            for deletion in WITHOUT_A_REPLY {
                let s = &Scratch::new();
                prepare(s, "echo old | tee a wanted");
                let script = format!(
                    "execgate exec -c 'echo new > wanted'; {fault}
                    {deletion} 2> ../said; [ ! -e a ]
                    rm -f ../state/filler 2>&- || true; mount -o remount,rw none ../state
                    execgate undo >&2 && echo 0 || echo $?"
                );
                let undone = on_small_disk(s, "../state", &script);
                assert_eq!(s.read("wanted"), "new\n", "{undone}");
                if undone.stdout == "0\n" {
                    assert_eq!(s.read("a"), "old\n");
                } else {
                    assert_eq!(undone.stdout, "1\n", "{undone}");
                    assert!(s.read("../said").contains("kept"), "{undone}");
                }
            }
        }
    }

    #[test]
    fn with_no_home_and_no_state_folder_a_deletion_is_said_or_refused() {
        for home in ["-u HOME", "HOME=$HOME/missing"] {
            for deletion in WITHOUT_A_REPLY {
                let s = &Scratch::new();
                prepare(s, "echo old > a");
                // This user is not in /etc/passwd, so no home folder is found there either.
                let script = format!(
                    "mount -t tmpfs -o ro none ~
                    env -u EXECGATE_STATE_DIR {home} unshare --map-user=54321 {deletion} || [ -e a ]"
                );
                with_own_mounts(s, &script).expect_stderr("execgate: ");
            }
        }
    }

    #[test]
    fn a_file_whose_old_content_does_not_fit_is_left_whole() {
        let script = "cd disk; head -c 15M /dev/urandom > a; sleep 0.05
            execgate exec -c 'echo new > a'; head -c 15M /dev/zero > filler
            execgate undo || echo status $? $(head -c 9 a)
            rm filler; execgate undo; stat -c %s a";
        on_small_disk(&Scratch::new(), "disk", script)
            .expect_stdout("status 125 new\n")
            .expect_stdout("15728640");
    }
}
