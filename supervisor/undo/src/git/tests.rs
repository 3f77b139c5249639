//! Against real git, in folders that the tests make.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{io, thread};

use execgate_gate::proc::rights::{Credentials, Rights};
use rustix::process::{WaitOptions, wait};
use tempfile::TempDir;

use super::process::Git;
use super::program::{GIT, first_trusted};
use super::*;
use crate::model::RefValue;

type Refs = BTreeMap<String, RefValue>;

const FULL: Rights = Rights {
    user: None,
    writable: Vec::new(),
};

/// A repository with two commits on `main`, a branch `feat`, and a decoy that leaves a mark.
struct Repository {
    root: PathBuf,
    _folder: TempDir,
}

impl Repository {
    fn new(options: &str) -> Self {
        let _folder = TempDir::new().unwrap();
        let root = _folder.path().canonicalize().unwrap();
        let repository = Self { root, _folder };
        repository.sh(&format!(
            "chmod 755 .; git init -q -b main {options}; mkdir d e; echo 1 | tee a d/b e/c
            git add .; git commit -qm one; git branch feat; echo 2 > a; git commit -qam two
            printf '#!/bin/sh\\ntouch %s/mark\\n' $PWD > decoy; chmod +x decoy"
        ));
        repository
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let start = "export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=a@example.com
            stash() { for text; do echo $text > a; git stash -qm \"$text\"; done; }";
        let path = format!("{}:/usr/bin:/bin", GIT.parent().unwrap().display());
        let mut bash = Command::new("bash");
        bash.env_clear().env("PATH", path).env("HOME", &self.root);
        bash.args(["-ec", &format!("{start}\n{script}")]);
        let output = bash.current_dir(&self.root).output().unwrap();
        assert!(output.status.success(), "{script}\n{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn git(&self) -> PathBuf {
        self.root.join(".git")
    }

    fn refs(&self) -> Refs {
        read_refs(&self.git(), &FULL).unwrap()
    }

    fn object(&self, name: &str) -> RefValue {
        RefValue::Object(self.sh(&format!("git rev-parse {name}")).trim().into())
    }

    /// Runs the script, and returns the updates that take it back.
    fn step(&self, script: &str) -> Vec<RefUpdate> {
        let before = self.refs();
        self.sh(script);
        updates(&self.refs(), &before)
    }

    fn staged(&self) -> Option<u64> {
        staged(&self.git().join("index"), &FULL)
    }

    fn holds(&self, text: &str) -> bool {
        let path = self.root.join("probe");
        fs::write(&path, format!("{text}appended")).unwrap();
        let mut contents = [(File::open(path).unwrap(), text.len() as u64)].into_iter();
        holds(&self.root.join("gone/too"), &FULL, &mut contents) == [true]
    }
}

fn updates(from: &Refs, to: &Refs) -> Vec<RefUpdate> {
    let new = to.keys().filter(|name| !from.contains_key(*name));
    let update = |name: &String| RefUpdate {
        name: name.clone(),
        from: from.get(name).cloned(),
        to: to.get(name).cloned(),
    };
    let all = from.keys().chain(new).map(update);
    all.filter(|one| one.from != one.to).collect()
}

#[test]
fn each_name_has_its_part() {
    let table = [
        (Part::Refs, "HEAD refs refs/heads/gc.pid packed-refs.new"),
        (Part::Refs, "reftable/tables.list logs/refs/stash"),
        (Part::RefLock, "HEAD.lock refs/tags/v.lock packed-refs.lock"),
        (
            Part::RefLock,
            "reftable/tables.list.lock logs/refs/stash.lock",
        ),
        (Part::Reflog, "logs logs/HEAD logs/refs/heads/stash"),
        (Part::Objects, "objects/ab/cd sharedindex.ab lfs/x rr-cache"),
        (Part::Index, "index"),
        (
            Part::Lock,
            "index.lock ORIG_HEAD.lock gc.pid logs/HEAD.lock",
        ),
        (
            Part::State,
            "ORIG_HEAD config rebase-merge/HEAD refsx locked",
        ),
    ];
    for (part, names) in table {
        for name in names.split(' ') {
            assert_eq!(part_of(Path::new(name)), part, "{name}");
        }
    }
    let marks = |name| marks_operation(Path::new(name));
    assert!(marks("rebase-merge/done") && marks("MERGE_HEAD") && !marks("ORIG_HEAD"));
}

#[test]
fn git_folders_are_known_by_what_is_in_them() {
    let repository = Repository::new("");
    let all = repository.sh("git worktree add -q w; git clone -q --bare . odd
        git -c protocol.file.allow=always submodule -q add ./odd sub; find . -type d | sort");
    let is_git = |folder: &&str| is_git_folder(&repository.root.join(folder));
    let expected = "./.git ./.git/modules/sub ./.git/worktrees/w ./odd";
    assert_eq!(
        all.lines().filter(is_git).collect::<Vec<_>>().join(" "),
        expected
    );
    repository.sh("mv sub elsewhere");
    assert!(read_refs(&repository.git().join("modules/sub"), &FULL).is_ok());
}

fn refs_go_back_and_forth(options: &str) {
    let origin = "git update-ref refs/remotes/o/x feat";
    let origin_head = "git symbolic-ref refs/remotes/o/HEAD refs/remotes/o/x";
    let table = [
        ("", "git commit -qm three --allow-empty; git tag -am v v"),
        ("git pack-refs --all", "git branch -D feat"),
        ("", "git branch -m feat feat/x"),
        ("", "git branch -m main main/x"),
        ("", "git switch -qc new feat"),
        ("", "git switch -q --detach feat"),
        ("git switch -q --detach", "git reset -q --hard feat"),
        ("", "git checkout -q --orphan unborn"),
        (
            "git checkout -q --orphan x",
            "git commit -qm x --allow-empty",
        ),
        ("", &format!("{origin}; {origin_head}")),
        ("", "git bisect start main feat"),
        ("", "stash first 'the second'"),
        ("stash x y z; git gc -q", "git stash drop -q stash@{1}"),
        ("stash x y", "git stash drop -q stash@{1}; stash z"),
        ("stash x y", "git reflog expire --expire=now refs/stash"),
    ];
    let seen_by_git = "git for-each-ref; git stash list --format='%H %gs'; git fsck --no-dangling
        git symbolic-ref -q HEAD || git rev-parse HEAD";
    for (setup, command) in table {
        let repository = Repository::new(options);
        repository.sh(setup);
        let before = (repository.sh(seen_by_git), repository.refs());
        repository.sh(command);
        let after = (repository.sh(seen_by_git), repository.refs());
        assert_ne!(before.1, after.1, "{command}");
        // The second time, all is already as it should be.
        for (from, to) in [(&after, &before), (&after, &before), (&before, &after)] {
            write_refs(&repository.git(), &FULL, &updates(&from.1, &to.1)).expect(command);
            let now = (repository.sh(seen_by_git), repository.refs());
            assert_eq!(now, *to, "{command}");
        }
    }
}

fn a_worktree_has_only_its_own_refs(options: &str, root_refs: &[&str]) {
    let repository = Repository::new(options);
    repository.sh(
        "stash x; git update-ref refs/worktree/main main; git worktree add -q w feat
        git -C w update-ref refs/bisect/bad main; git -C w update-ref ORIG_HEAD main",
    );
    let linked = repository.git().join("worktrees/w");
    let own = read_refs(&linked, &FULL).unwrap();
    let names: Vec<_> = own.keys().collect();
    assert_eq!(names, [&["HEAD"], root_refs, &["refs/bisect/bad"]].concat());
    assert_eq!(own["HEAD"], RefValue::Symbolic("refs/heads/feat".into()));
    assert!(!repository.refs().contains_key("refs/bisect/bad"));
    repository.sh("git -C w switch -qd main; git -C w update-ref -d refs/bisect/bad");
    let later = read_refs(&linked, &FULL).unwrap();
    write_refs(&linked, &FULL, &updates(&later, &own)).unwrap();
    assert_eq!(read_refs(&linked, &FULL).unwrap(), own);
}

#[test]
fn refs_in_files() {
    refs_go_back_and_forth("");
    a_worktree_has_only_its_own_refs("", &[]);
}

#[test]
fn a_write_is_logged_and_a_moved_ref_stops_it() {
    let repository = Repository::new("");
    let back = repository.step("git branch -D feat; git commit -qm three --allow-empty");
    repository.sh("git commit -qm four --allow-empty");
    let moved = repository.refs();
    assert!(write_refs(&repository.git(), &FULL, &back).is_err());
    assert_eq!(repository.refs(), moved);
    repository.sh("git reset -q HEAD^; touch .git/refs/heads/main.lock");
    let locked = write_refs(&repository.git(), &FULL, &back).unwrap_err();
    assert!(locked.to_string().contains("main.lock"), "{locked}");
    repository.sh("mv .git/refs/heads/main.lock .");
    write_refs(&repository.git(), &FULL, &back).unwrap();
    let log = repository.sh("git reflog --format=%gs main");
    assert!(log.starts_with("execgate undo\n") && log.contains("three"));
}

#[test]
fn a_value_is_whole_until_anything_below_it_goes() {
    let repository = Repository::new("");
    repository.sh("echo 3 > a; git commit -qam three; git commit -qm four --allow-empty");
    let tip = repository.object("HEAD");
    repository.sh(
        "git commit-graph write --reachable; git reset -q --hard feat
        echo 1234567890123456789012345678901234567890 > .git/refs/heads/broken",
    );
    assert!(is_whole(&repository.git(), &FULL, &tip));
    for gone in ["ORIG_HEAD:a", "ORIG_HEAD^", "ORIG_HEAD"] {
        let find = format!("git rev-parse {gone} | sed 's|..|.git/objects/&/|'");
        let file = repository.root.join(repository.sh(&find).trim());
        fs::rename(&file, repository.root.join("aside")).unwrap();
        assert!(!is_whole(&repository.git(), &FULL, &tip), "{gone}");
        fs::rename(repository.root.join("aside"), &file).unwrap();
    }
}

#[test]
fn what_a_partial_clone_was_promised_is_not_missing() {
    let repository = Repository::new("");
    repository.sh("git config uploadpack.allowFilter true
        git clone -q --bare --filter=blob:none file://$PWD part; git -C part branch -f main feat");
    let (clone, tip) = (repository.root.join("part"), repository.object("main"));
    assert!(is_whole(&clone, &FULL, &tip));
}

#[test]
fn only_staging_changes_the_digest() {
    let table = [
        ("", ""),
        (
            "",
            "git config core.splitIndex true; git update-index --split-index",
        ),
        ("", "git update-index --index-version 4"),
        ("", "git sparse-checkout set --sparse-index d"),
        ("--object-format=sha256", ""),
    ];
    let stagings = [
        "touch new; git add -N new",
        "git add new",
        "echo 3 > a; git add a",
        "git update-index --chmod=+x a",
        "git update-index --assume-unchanged new",
        "git update-index --skip-worktree d/b",
        "git mv a 'b\tflags: 0\n'",
    ];
    for (options, setup) in table {
        let repository = Repository::new(options);
        repository.sh(setup);
        let index = || fs::read(repository.git().join("index")).unwrap();
        let (old, mut seen) = (index(), vec![repository.staged().unwrap()]);
        repository.sh("touch -d 2020-01-01 a; git status");
        assert_ne!(index(), old);
        assert_eq!(repository.staged(), Some(seen[0]), "{setup}");
        for staging in stagings {
            repository.sh(staging);
            let digest = repository.staged().unwrap();
            assert!(!seen.contains(&digest), "{setup}; {staging}");
            seen.push(digest);
        }
        repository.sh("echo garbage > .git/index");
        assert_eq!(repository.staged(), None);
        repository.sh("mv .git/index aside");
        assert_eq!(repository.staged(), None);
    }
}

#[test]
fn git_holds_what_a_ref_or_the_index_reaches() {
    for options in ["", "--object-format=sha256"] {
        let repository = Repository::new(options);
        repository
            .sh("stash stashed; for text in unreached staged; do echo $text > a; git add a; done");
        let texts = ["1\n", "2\n", "stashed\n", "staged\n", "unreached\n", "no\n"];
        let expected = [true, true, true, true, false, false];
        assert_eq!(texts.map(|text| repository.holds(text)), expected);
    }
}

#[test]
fn nothing_that_the_repository_names_is_run() {
    let repository = Repository::new("");
    let back = repository.step(
        "git branch -D feat; stash x
        git cat-file commit stash | sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----' > signed
        git stash store $(git hash-object -wt commit signed)",
    );
    repository.sh(
        "mkdir -p .git/hooks; cp decoy .git/hooks/reference-transaction
        for key in core.fsmonitor core.pager gpg.program hook.x.command remote.o.uploadpack; do
            git config $key $PWD/decoy
        done
        git config hook.x.event reference-transaction; git config log.showSignature true
        git config remote.o.url $PWD; git config remote.o.promisor true",
    );
    let absent = "1234567890123456789012345678901234567890";
    let fetch = format!("cat-file -e {absent}");
    for bare in ["ls-files", "log -g stash", "update-ref refs/x main", &fetch] {
        repository.sh(&format!("git {bare} || true; mv mark marked"));
    }
    assert!(repository.staged().is_some() && repository.holds("1\n"));
    assert!(!is_whole(
        &repository.git(),
        &FULL,
        &RefValue::Object(absent.into())
    ));
    write_refs(&repository.git(), &FULL, &back).unwrap();
    assert!(!repository.root.join("mark").exists());
}

#[test]
fn a_planted_git_is_passed_over() {
    let repository = Repository::new("");
    repository.sh("cp decoy d/git; ln -s /bin/sh e/git");
    let planted = ["d", "e"].map(|folder| repository.root.join(folder));
    assert_eq!(
        first_trusted(planted.into_iter()),
        Path::new("/usr/bin/git")
    );
}

#[test]
fn a_git_that_waits_is_ended() {
    let repository = Repository::new("");
    repository.sh("mv .git/config aside; mkfifo .git/config");
    let (folder, rights) = (repository.git(), FULL);
    let git = Git::new(&folder, &rights).with_time_limit(Duration::from_millis(100));
    let error = git.output(&["for-each-ref"], "").unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::TimedOut);
}

#[test]
fn another_thread_may_reap_git() {
    const FOLDER: &str = "EXECGATE_TEST_GIT_FOLDER";
    // A reaper would take the other tests' children, so this test starts itself again alone.
    let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) else {
        let repository = Repository::new("");
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone.arg("another_thread_may_reap_git");
        let output = alone.env(FOLDER, repository.git()).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    };
    thread::spawn(|| {
        loop {
            wait(WaitOptions::empty()).ok();
        }
    });
    for _ in 0..20 {
        assert_eq!(read_refs(&folder, &FULL).unwrap().len(), 3);
        assert!(read_refs(&folder.join("refs"), &FULL).is_err());
    }
}

mod needs_toolchain {
    use super::*;

    #[test]
    fn refs_in_a_reftable() {
        Repository::new("").sh("git init -q --ref-format=reftable probe ||
            { echo this test needs git 2.45 or later, which scripts/test provides; false; }");
        refs_go_back_and_forth("--ref-format=reftable");
        a_worktree_has_only_its_own_refs("--ref-format=reftable", &["ORIG_HEAD"]);
    }
}

mod needs_landlock {
    use super::*;

    #[test]
    fn git_writes_only_where_the_agent_may() {
        let repository = Repository::new("");
        let back = repository.step("git reset -q feat");
        let within = |folder: &str| Rights {
            user: None,
            writable: vec![vec![repository.root.join(folder)]],
        };
        assert!(write_refs(&repository.git(), &within("d"), &back).is_err());
        repository.sh("mv .git/logs d; ln -s ../d/logs .git/logs");
        assert!(write_refs(&repository.git(), &within(".git"), &back).is_err());
        assert!(!repository.sh("cat d/logs/HEAD").contains("execgate"));
        write_refs(&repository.git(), &within(""), &back).unwrap();
        assert!(repository.sh("cat d/logs/HEAD").contains("execgate"));
    }
}

mod needs_root {
    use super::*;

    const NOBODY: u32 = 65534;

    #[test]
    fn git_runs_as_the_agents_user_or_else_as_the_owner() {
        let repository = Repository::new("");
        let back = repository.step("git branch -D feat");
        let mut nobodys = FULL;
        nobodys.user = Some(Credentials {
            uid: NOBODY,
            gid: NOBODY,
            groups: Vec::new(),
        });
        assert!(nobodys.act(|| read_refs(&repository.git(), &nobodys).is_ok()));
        assert!(write_refs(&repository.git(), &nobodys, &back).is_err());
        repository.sh(&format!("chown -R {NOBODY} .git"));
        write_refs(&repository.git(), &FULL, &back).unwrap();
        let made = repository.git().join("refs/heads/feat").metadata().unwrap();
        assert_eq!(made.uid(), NOBODY);
    }
}
