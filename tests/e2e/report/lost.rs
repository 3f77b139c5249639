//! What the report says was lost, and that each of its undo lines brings that back.

use std::fs;

use super::*;

const COMMIT: &str = "git -c user.name=n -c user.email=n@example.invalid";

/// What the person does, outside execgate. `$git` can commit.
#[track_caller]
fn by_hand(s: &Scratch, script: &str) -> String {
    let done = s.bash(&format!("set -e; {script}")).env("git", COMMIT);
    let printed = done.output().expect_code(0).stdout;
    old_files(s, &[]);
    printed
}

#[track_caller]
fn in_task(s: &Scratch, command: &str) {
    let call = s.exec(command).args(["--task", "t"]).env("git", COMMIT);
    call.output().expect_code(0);
    old_files(s, &[]);
}

/// A repository with the committed file `code`, where every command is allowed.
fn project() -> Scratch {
    let s = Scratch::new();
    s.policy("version = 1\n[shell]\npacks = []");
    by_hand(
        &s,
        "git init -qb main; echo code > code; git add .; $git commit -qm first",
    );
    s
}

/// Such as "deleted notes", sorted.
fn lost(s: &Scratch) -> Vec<String> {
    let describe = |one: &Value| {
        let path = one["path"].as_str().unwrap();
        let inside = path.strip_prefix(s.workspace().to_str().unwrap()).unwrap();
        let unkept = if one["kept"] == true { "" } else { "unkept " };
        format!(
            "{unkept}{} {}",
            one["change"].as_str().unwrap(),
            &inside[1..]
        )
    };
    let story = report(s, &["--task", "t"]);
    assert_eq!(story["notes"], json!([]));
    let mut all = Vec::from_iter(story["lost"].as_array().unwrap().iter().map(describe));
    all.sort();
    all
}

/// Runs the undo lines of the text, as a person would paste them.
#[track_caller]
fn follow_the_advice(s: &Scratch) {
    let text = printed(s, &["--task", "t"]);
    let section = text.split("\n\n").nth(1).unwrap();
    let is_advice = |line: &&str| line.starts_with(&" ".repeat(15));
    let lines = Vec::from_iter(section.lines().filter(is_advice));
    assert!(!lines.is_empty(), "{text}");
    by_hand(s, &lines.join("\n"));
}

#[test]
fn content_that_is_still_somewhere_is_not_lost() {
    for commands in [
        &["echo new > code"][..],
        &["rm code link"],
        &["mv notes other", "mv d e"],
        &["cp notes copy", "rm notes"],
        &["cp notes d/copy; rm notes", "mv d e", "mv e f"],
        &["cp notes copy; echo new > notes", "mv copy notes"],
        &["echo more >> notes", "chmod 600 notes"],
        &["echo a >> code", "echo b >> code", "sed -i s/o/0/ code"],
        &[
            "echo a >> notes",
            "git add notes; $git commit -qm notes",
            "rm notes",
        ],
        &["git add notes; $git commit -qm notes", "rm notes"],
        &[
            "echo 1 > made",
            "echo 2 > made",
            "mv made d",
            "mv d e",
            "rm e/made",
        ],
        &["rm -r node_modules"],
        &["rm notes", "execgate undo"],
        &["git init -q inner", "rm -rf inner"],
        &["cp -a .git d/copy.git", "rm -rf .git"],
        &["git gc -q"],
    ] {
        let s = project();
        by_hand(
            &s,
            "ln -s code link; git add link; $git commit -qm link; mkdir -p d node_modules/x
             echo notes > notes; echo f > d/f; echo x > node_modules/x/a.js; echo {} > package.json",
        );
        commands.iter().for_each(|command| in_task(&s, command));
        assert_eq!(lost(&s), [""; 0], "{commands:?}");
        assert!(printed(&s, &[]).contains("\n\nNothing was lost.\n"));
    }
}

#[test]
fn the_undo_line_brings_back_a_lost_file_whatever_came_after() {
    for (commands, expected) in [
        (&["rm notes code"][..], "deleted notes"),
        (&["echo 1 > notes"], "modified notes"),
        (&["echo 1 > notes", "echo 2 > notes"], "modified notes"),
        (&["echo 1 > notes", "rm notes"], "modified notes"),
        (&["echo 1 > notes", "mv notes other"], "modified notes"),
        (&["rm notes", "echo 1 > notes"], "deleted notes"),
        (
            &["rm notes", "mkdir notes; echo 1 > notes/f"],
            "deleted notes",
        ),
        (&["mv code notes"], "deleted notes"),
        (&["cp notes copy", "rm notes", "rm copy"], "deleted notes"),
        (&["sed -i s/x/y/ notes", "rm notes"], "deleted notes"),
        (&["rm notes", "execgate undo", "rm notes"], "deleted notes"),
        (
            &["rm notes", "execgate undo", "execgate redo"],
            "deleted notes",
        ),
    ] {
        let s = project();
        by_hand(&s, "echo mine > notes");
        commands.iter().for_each(|command| in_task(&s, command));
        assert_eq!(lost(&s), [expected], "{commands:?}");
        follow_the_advice(&s);
        assert_eq!(s.read("notes"), "mine\n", "{commands:?}");
        assert_eq!(lost(&s), [""; 0], "{commands:?}");
    }
}

#[test]
fn a_loss_belongs_to_the_step_that_destroyed_the_content() {
    let s = project();
    by_hand(&s, "echo mine > notes");
    for command in ["echo more >> notes", "mv notes other", "rm other"] {
        in_task(&s, command);
    }
    assert_eq!(lost(&s), ["deleted other"]);
    let story = report(&s, &[]);
    assert_eq!(story["lost"][0]["step"], story["commands"][2]["step"]);
    by_hand(
        &s,
        &format!("cd /; {}", story["lost"][0]["undo"].as_str().unwrap()),
    );
    assert_eq!(s.read("other"), "mine\nmore\n");
}

#[test]
fn what_a_person_wrote_between_two_steps_can_be_lost() {
    for command in ["echo 2 > made", "execgate undo --force"] {
        let s = project();
        in_task(&s, "echo 1 > made");
        by_hand(&s, "echo mine > made");
        in_task(&s, command);
        assert_eq!(lost(&s).len(), 1, "{command}");
        follow_the_advice(&s);
        assert_eq!(s.read("made"), "mine\n");
    }
}

#[test]
fn odd_names_get_an_undo_line_that_can_be_pasted() {
    let s = project();
    let names = ["-n", "it's $x", "d/a\nb"];
    old_files(&s, &names.map(|name| (name, name)));
    in_task(&s, "rm -r ./-n it* d");
    follow_the_advice(&s);
    assert_eq!(names.map(|name| s.read(name)), names);
}

#[test]
fn repositories_branches_and_stashes_are_lost_only_with_their_content() {
    let start = "git switch -qc feat; echo work > work; git add work; $git commit -qm work
                 git switch -q main; git branch merged
                 echo older > code; $git stash -q; echo newer > code; $git stash -q";
    let everything = "git log --all --format=%s; git log -g --format=%H stash";
    for (command, expected) in [
        ("git branch -D merged; git branch -m feat other", None),
        ("git merge -q feat; git branch -d feat", None),
        ("git stash pop -q", None),
        (
            "git switch -q feat; $git commit -q --amend -m reworded",
            None,
        ),
        ("git branch -D feat", Some("deleted .git/refs/heads/feat")),
        (
            "git branch -f feat main",
            Some("modified .git/refs/heads/feat"),
        ),
        (
            "git stash drop -q 'stash@{1}'",
            Some("deleted .git/refs/stash"),
        ),
        ("rm -rf .git", Some("deleted .git")),
        ("rm -rf .git; git init -q", Some("deleted .git")),
    ] {
        let s = project();
        by_hand(&s, start);
        let before = by_hand(&s, &format!("({everything}) | sort"));
        in_task(&s, command);
        assert_eq!(lost(&s), expected.as_slice(), "{command}");
        if expected.is_some() {
            follow_the_advice(&s);
            assert_eq!(by_hand(&s, &format!("({everything}) | sort")), before);
            assert_eq!(lost(&s), [""; 0], "{command}");
        }
    }
}

#[test]
fn what_could_not_be_kept_says_so_in_place_of_an_undo_line() {
    let s = Scratch::new();
    s.policy("version = 1\n[undo]\nmax_copy_bytes = 10000");
    old_files(&s, &[("large", &"x".repeat(20_000))]);
    in_task(&s, "echo new > large");
    assert_eq!(lost(&s), ["unkept modified large"]);
    assert_eq!(report(&s, &[])["lost"][0]["undo"], Value::Null);
    let text = printed(&s, &[]);
    assert!(text.contains("NOT KEPT: it is larger than"), "{text}");
    assert!(
        text.contains("1 old version cannot be brought back"),
        "{text}"
    );
}

#[test]
fn the_agent_is_told_its_own_losses_and_of_no_other_task() {
    let s = project();
    by_hand(&s, "echo mine > notes");
    s.exec("true").args(["--task", "other"]).output();
    in_task(&s, "rm notes");
    in_task(&s, "execgate report --task last | grep -A2 '^Lost: 1 file'");
    in_task(&s, "execgate report --task other; [ $? = 125 ]");
}

#[test]
fn the_counts_are_net_and_a_commit_reads_as_one_under_its_prompt() {
    let s = project();
    for command in [
        "execgate mark prompt-1",
        "mkdir d; echo 1 | tee code d/new gone",
        "echo 2 | tee code d/new; rm gone",
        "execgate mark prompt-2",
        "mv d e",
        "git add .; $git commit -qm 'Add it, token=hunter2'",
    ] {
        in_task(&s, command);
    }
    let story = report(&s, &[]);
    let files = json!([
        { "path": s.path("code"), "change": "modified" },
        { "path": s.path("e/new"), "change": "created" },
    ]);
    assert_eq!(story["files"], files);
    let text = printed(&s, &["--all"]);
    let mut rest = text.as_str();
    for part in [
        "Nothing was lost",
        "1 created: e/new\n  1 modified: code\n",
        "-- prompt-1 --",
        "mkdir d",
        "-- prompt-2 --",
        "mv d e",
        "  committed ",
        " on main: Add it",
    ] {
        rest = rest.split_once(part).expect(&text).1;
    }
    for part in [".git", "failed", "hunter2"] {
        assert!(!text.contains(part), "{part}: {text}");
    }
}

#[test]
fn a_commit_on_a_new_branch_is_listed_once() {
    let s = project();
    by_hand(&s, "git init -q --bare ../remote");
    in_task(
        &s,
        "git checkout -qb feature; echo 2 >code; $git commit -qam two; git push -q ../remote feature",
    );
    let text = printed(&s, &["--all"]);
    assert_eq!(text.matches(" on feature: two").count(), 1, "{text}");
}

#[test]
fn a_new_name_for_a_commit_is_no_second_commit() {
    let s = project();
    in_task(&s, "$git commit -q --allow-empty -m two; git branch backup");
    let commits = &report(&s, &["--task", "t"])["commits"];
    assert_eq!(column(commits, "branch"), json!(["main"]));
}

#[test]
fn a_secret_in_a_commits_subject_is_hidden() {
    let s = project();
    by_hand(&s, "echo API_KEY=q7Zp3Lm9Xw2Rt8 >.env");
    in_task(
        &s,
        ". ./.env; $git commit -q --allow-empty -m \"Read $API_KEY\"",
    );
    let text = printed(&s, &["--all"]);
    assert!(
        text.contains("Read [hidden:API_KEY]") && !text.contains("q7Zp"),
        "{text}"
    );
}

#[test]
fn a_new_branch_at_an_old_first_commit_is_no_commit() {
    let s = project();
    by_hand(
        &s,
        "GIT_COMMITTER_DATE='2020-01-01 00:00' $git commit -q --amend -m first",
    );
    in_task(&s, "git checkout -qb other");
    assert!(!printed(&s, &["--all"]).contains("committed"));
    in_task(&s, "$git commit -q --allow-empty -m second");
    assert!(printed(&s, &["--all"]).contains(" on other: second"));
}

pub mod needs_toolchain {
    use super::*;

    const ROWS: &str = "sqlite3 data/app 'select count(*) from users'";

    /// One command wipes a database, overwrites `.env` and deletes 2,000 other files.
    pub fn accident() -> Scratch {
        let s = project();
        by_hand(
            &s,
            "mkdir data; sqlite3 data/app 'create table users(a); insert into users values (1)'
             echo KEY=hunter2 > .env",
        );
        for number in 0..2000 {
            let ending = ["pem", "db", "txt"][number % 3];
            let folder = s.path(format!("old{}", number % 20));
            fs::create_dir_all(&folder).unwrap();
            fs::write(
                folder.join(format!("{number}.{ending}")),
                number.to_string(),
            )
            .unwrap();
        }
        old_files(&s, &[]);
        in_task(
            &s,
            "rm -r old*; echo KEY= > .env; sqlite3 data/app 'delete from users'",
        );
        s
    }

    #[test]
    fn a_database_and_a_secret_come_first_among_thousands() {
        let s = accident();
        let text = printed(&s, &[]);
        let screen = Vec::from_iter(text.lines().take(24)).join("\n");
        for part in [
            "Lost: 2002 files",
            "overwritten  data/app ",
            "overwritten  .env ",
        ] {
            assert!(screen.contains(part), "{part}: {text}");
        }
        assert_eq!(lost(&s).len(), 2002);
        assert_eq!(
            printed(&s, &["--all"]).matches(" undo --step ").count(),
            2003
        );
        follow_the_advice(&s);
        assert_eq!(
            by_hand(&s, &format!("{ROWS}; cat .env")),
            "1\nKEY=hunter2\n"
        );
        assert!(!text.contains("hunter2"));
    }

    #[test]
    fn a_database_that_was_wiped_in_its_log_alone_is_lost() {
        let s = project();
        by_hand(
            &s,
            "mkdir data
             sqlite3 data/app 'pragma journal_mode=wal; create table users(a); insert into users values (1)'",
        );
        in_task(&s, ROWS);
        assert_eq!(lost(&s), [""; 0]);
        in_task(
            &s,
            "sqlite3 data/app '.dbconfig no_ckpt_on_close on' 'delete from users'",
        );
        assert_eq!(lost(&s), ["modified data/app"]);
        in_task(&s, ROWS);
        assert_eq!(lost(&s), ["modified data/app"]);
        follow_the_advice(&s);
        assert_eq!(by_hand(&s, ROWS), "1\n");
    }
}
