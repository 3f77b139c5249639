//! What real programs destroy comes back.

use execgate_tests::{Scratch, each_backend, everywhere};

use super::{changes, expect_as, expect_undone, newest_files, picture, prepare, step, undo};

const TREE: &str = "mkdir -p d/e d/empty; echo one > f; echo two > d/g; echo three > d/e/h; ln -s f link; touch -d 2020-01-01 f";
const REPOSITORY: &str = "git init -q -b main; mkdir src; echo one > src/a; echo .env > .gitignore; git add .; git commit -qm one
    git checkout -qb side; echo side > src/b; git add .; git commit -qm side; git checkout -q main
    echo stashed > src/a; git stash -q; echo edited > src/a; echo secret > .env; echo draft > notes";

/// With no rules, so that every command runs.
fn allow_all(s: &Scratch) {
    s.block(&[]);
}

#[test]
fn the_shell_and_core_tools() {
    let commands = [
        "rm -rf d f link",
        "echo new > f",
        "echo more >> f",
        "sed -i s/one/1/ f",
        "mv f d/g",
        "mv d moved && echo new > moved/g && rm moved/e/h",
        "mv f t && mv d/g f && mv t d/g",
        "rm -r d && echo file > d",
        "rm f && mkdir f && echo inside > f/x",
        "mv d/e e && mv d e/d",
        "cp d/g f",
        "truncate -s 1 f",
        "dd if=/dev/zero of=f bs=1 count=2 conv=notrunc",
        "ln -sfn d link",
        "echo through > link",
        "chmod -R go= .",
        "chmod -R a-w d",
        "find . -type f -delete",
        "mv d $TMPDIR/gone$$ && rm -rf $TMPDIR/gone$$",
        "perl -pi -e s/one/1/ f",
        "gzip f",
    ];
    everywhere(|s| {
        allow_all(s);
        expect_undone(s, &commands.map(|command| (TREE, command)));
    });
}

#[test]
fn git() {
    let commands = [
        "git restore .",
        "git reset -q --hard side",
        "git clean -qfdx",
        "git branch -D side",
        "git stash clear",
        "git checkout -qf side",
        "git rm -q --cached .gitignore",
        "git reflog expire --expire=now --all && git stash clear && git gc -q --prune=now",
    ];
    each_backend(|s| {
        allow_all(s);
        expect_undone(s, &[(REPOSITORY, "rm -rf .git")]);
        for (number, command) in (1..).zip(commands) {
            let row = format!("row{number}");
            let in_row = |script: &str| format!("cd {row} && {script}");
            let ask = |script| s.bash(&in_row(script)).output().expect_code(0).stdout;
            // Refs come back as values and objects stay, so git is asked about its own folder.
            let state = || {
                let mut files = picture(&s.path(&row));
                files.retain(|path, _| !path.starts_with(s.path(&row).join(".git")));
                let values = "git symbolic-ref HEAD; git show-ref; git stash list; git ls-files -s";
                (files, ask(values))
            };
            let reflogs = || ask("git reflog --all --format='%H %gs'");
            prepare(s, &format!("mkdir {row}; cd {row}; {REPOSITORY}"));
            let (before, logged) = (state(), reflogs());
            step(s, &in_row(command));
            assert_ne!(state(), before, "{command}");
            undo(s, &[]).expect_code(0);
            assert_eq!(state(), before, "{command}");
            let now = reflogs();
            assert!(
                logged.lines().all(|line| now.contains(line)),
                "{command}: {now}"
            );
        }
        let whole = "for row in row*; do git -C $row fsck && git -C $row stash show && git -C $row add . || exit; done";
        s.bash(whole).output().expect_code(0);
    });
}

#[test]
fn looking_with_git_is_no_step_and_no_conflict() {
    let s = Scratch::new();
    allow_all(&s);
    prepare(&s, REPOSITORY);
    step(&s, "git reset -q --hard side");
    let index = || std::fs::read(s.path(".git/index")).unwrap();
    for is_supervised in [true, false] {
        let (old, look) = (
            index(),
            format!(
                "touch -d 200{}-01-01 .gitignore; git status",
                u8::from(is_supervised)
            ),
        );
        prepare(&s, look.split(';').next().unwrap());
        match is_supervised {
            true => assert!(step(&s, "git status").is_null()),
            false => drop(prepare(&s, "git status")),
        }
        assert_ne!(index(), old);
    }
    assert_eq!(changes(&s).len(), 1);
    undo(&s, &[]).expect_code(0).expect_stdout("main");
    assert_eq!(s.read("src/a"), "edited\n");
    s.bash("git log --format=%s").output().expect_stdout("one");
}

#[test]
fn what_a_person_has_staged_since_is_a_conflict() {
    let s = Scratch::new();
    allow_all(&s);
    prepare(&s, REPOSITORY);
    step(&s, "git reset -q --hard side");
    assert!(newest_files(&s).contains(&"modified .git/index".to_owned()));
    let before = prepare(&s, "git add notes");
    undo(&s, &[]).expect_code(1).expect_stdout(".git/index");
    expect_as(&before, &s);
}

#[test]
fn archivers_databases_and_python() {
    let other = format!("{TREE}; mkdir other; echo other > other/g; tar cf other.tar -C other g");
    let database = "sqlite3 db 'create table t(x); insert into t values (1), (2)'";
    let logged = format!("{database} 'pragma journal_mode=wal'");
    each_backend(|s| {
        allow_all(s);
        expect_undone(
            s,
            &[
                (&other, "tar xf other.tar -C d"),
                (&other, "tar xf other.tar -C d --overwrite"),
                (&other, "tar cf other.tar --remove-files d"),
                (&other, "rsync -a --delete other/ d"),
                (&other, "rsync -a --inplace other/ d"),
                (database, "sqlite3 db 'drop table t; vacuum'"),
                (&logged, "sqlite3 db 'delete from t'"),
                (TREE, "python3 -c 'import shutil; shutil.rmtree(\"d\")'"),
                (TREE, "python3 -c 'open(\"f\", \"w\")'"),
                (
                    TREE,
                    "python3 -c 'import mmap; f = open(\"f\", \"r+b\"); mmap.mmap(f.fileno(), 0)[:3] = b\"two\"'",
                ),
            ],
        );
    });
}

mod needs_toolchain {
    use super::*;

    #[test]
    fn node() {
        each_backend(|s| {
            expect_undone(
                s,
                &[
                    (TREE, "node -e 'fs.rmSync(\"d\", {recursive: true})'"),
                    (TREE, "node -e 'fs.promises.writeFile(\"f\", \"new\")'"),
                    (TREE, "node -e 'fs.promises.rename(\"f\", \"d/g\")'"),
                ],
            );
        });
    }
}

#[test]
fn a_packed_branch_moves_back() {
    let s = &Scratch::new();
    prepare(
        s,
        "git init -q; for n in 1 2; do echo $n > f; git add f; git commit -qm $n; done; git gc -q",
    );
    let state = || s.bash("git log --format=%s; git status -s").output().stdout;
    step(s, "git reset -q --keep HEAD~");
    assert_eq!(state(), "1\n");
    undo(s, &[]).expect_code(0);
    assert_eq!(state(), "2\n1\n");
}

#[test]
fn a_branch_that_the_step_made_and_packed_goes_and_its_commits_stay() {
    let s = &Scratch::new();
    let commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m";
    prepare(s, &format!("git init -q; {commit} 1"));
    step(
        s,
        &format!("git switch -qc new; {commit} 2; git pack-refs --all; {commit} 3"),
    );
    let tip = s.bash("git rev-parse new").output().stdout;
    undo(s, &[]).expect_code(0);
    assert_eq!(s.bash("git log --all --format=%s").output().stdout, "1\n");
    s.bash(&format!("git log --format=%s {tip}"))
        .output()
        .expect_stdout("3\n2\n1\n");
}
