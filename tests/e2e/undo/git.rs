//! After an undo, git sees a repository as it did before, however it stores its refs.

use std::os::unix::fs::symlink;

use execgate_tests::{Output, Scratch};

use super::{Picture, picture, prepare, step, undo};

/// `app` is on `main`. `feat` merges cleanly, `clash` does not, and `remote` is two commits ahead.
const START: &str = "
    git config --global protocol.file.allow always
    git init -q -b main remote; cd remote; commit a one; commit b one
    git clone -q . ../app; commit b theirs; commit r remote; git tag v2; git branch new; cd ../app
    git switch -qc feat; commit f one; commit f two
    git switch -qc clash main; commit c one; commit a clash; commit c two
    git switch -q main; commit a main; git tag -am old v1; commit m one; commit m two";

const WORDS: &str = r#"
    export GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=a@example.com GIT_EDITOR=true
    commit() { echo $2 > $1 && git add $1 && git commit -qm "$1 $2"; }
    stash() { for text; do echo $text > a && git stash -qm $text || return; done; }
    stops() { ! "$@"; }
    resolve() { echo resolved > a && git add a; }
    patches() { git format-patch --stdout main..$1; }
    forget() { git reflog expire --expire=now "${@:---all}"; }"#;

/// Prints what git says of every repository in the workspace, and changes nothing. Where a detached
/// `HEAD` came from is left out, since git takes that from the reflog, which an undo adds to.
const DESCRIBE: &str = r#"
    export GIT_OPTIONAL_LOCKS=0; exec 2>&1
    find . -name objects -prune -o -name '*.lock' -print
    for found in $(find . -name .git -prune | sort); do (
        cd ${found%.git}; export GIT_CEILING_DIRECTORIES=${PWD%/*}
        {
            git status | sed -E 's/^(HEAD detached|Not currently on).*/detached/'
            git ls-files --stage -v; git for-each-ref; git worktree list
            git symbolic-ref -q HEAD; git stash list --format='%gd %H %gs'; git config --local --list
            for name in HEAD {ORIG,MERGE,REBASE,CHERRY_PICK,REVERT}_HEAD; do
                echo $name $(git rev-parse -q --verify $name)
            done
            ls $(git rev-parse --git-dir) | grep -E '^(BISECT|MERGE|SQUASH|rebase|sequencer)'
            git fsck --no-dangling; echo fsck $?
        } 2>&1 | sed "s|^|$PWD: |"
    ); done"#;

/// What a person has done first, and the agent's command.
type Row = (&'static str, &'static str);

const MERGES: &[Row] = &[
    ("", "git merge feat"),
    ("", "git merge --squash feat"),
    ("", "stops git merge clash"),
    ("stops git merge clash", "git merge --abort"),
    ("stops git merge clash; resolve", "git merge --continue"),
    ("", "git rebase feat"),
    ("", "stops git rebase clash"),
    ("", "stops git rebase --apply clash"),
    ("echo edit > b", "stops git rebase --autostash clash"),
    ("stops git rebase clash", "git rebase --abort"),
    ("stops git rebase clash; resolve", "git rebase --continue"),
];

const PICKS: &[Row] = &[
    ("", "git cherry-pick main..feat"),
    ("", "stops git cherry-pick main..clash"),
    (
        "stops git cherry-pick main..clash",
        "git cherry-pick --abort",
    ),
    ("", "git revert HEAD"),
    ("", "stops git revert HEAD^"),
    ("", "patches feat | git am"),
    ("", "patches clash | stops git am -3"),
    ("patches clash | stops git am", "git am --abort"),
    ("", "git bisect start main main~4"),
    ("git bisect start main main~4", "git bisect good"),
    ("git bisect start main main~4", "git bisect reset"),
];

const STASHES: &[Row] = &[
    ("echo edit > a; echo draft > new", "git stash push -u"),
    ("stash x; echo edit > b; git add b", "git stash push"),
    ("stash x", "git stash pop"),
    ("stash x y", "git stash pop"),
    ("stash x; commit a other", "stops git stash pop"),
    ("stash x y z", "git stash drop stash@{1}"),
    ("stash x y; git gc", "git stash drop"),
    ("stash x y", "git stash clear"),
];

const BRANCHES: &[Row] = &[
    ("", "git switch feat"),
    ("", "git switch -c topic/new feat"),
    ("", "git switch --detach feat"),
    ("echo edit > a", "git switch --merge clash"),
    ("", "git tag light && git tag -am heavy heavy"),
    ("git pack-refs --all", "git tag -d v1"),
    ("", "git branch -D feat"),
    ("git pack-refs --all", "git branch -D feat"),
    ("", "git branch -m feat feat/x"),
    ("", "git branch -m trunk"),
    ("echo edit > a", "git commit -am edit"),
    ("", "git commit --amend -m other"),
    ("git switch --detach", "commit a detached"),
    ("git checkout --orphan unborn", "git commit -m first"),
    ("echo edit > a; git add a", "git reset HEAD~2"),
    ("echo edit > a", "git reset --hard feat"),
];

const REMOTES: &[Row] = &[
    ("", "git fetch"),
    ("git fetch; git -C ../remote branch -D new", "git fetch -p"),
    ("", "git pull --no-rebase"),
    ("", "git pull --rebase"),
    ("git reset --hard origin/main", "git pull --ff-only"),
    ("commit b ours", "stops git pull --no-rebase"),
    ("commit b ours", "stops git pull --rebase"),
    ("", "git remote remove origin"),
    ("", "git push origin feat"),
];

/// `./` is relative to the remote, so the submodule is a clone of that.
const SUBMODULE: &str = "git submodule add ./ sub; git commit -m sub";

const OTHER_FOLDERS: &[Row] = &[
    ("", "git worktree add ../tree"),
    ("git worktree add ../tree", "git worktree remove ../tree"),
    ("git worktree add ../tree", "cd ../tree && commit t one"),
    (
        "git worktree add ../tree",
        "stops git -C ../tree rebase clash",
    ),
    ("", "git submodule add ./ sub"),
    (SUBMODULE, "git submodule deinit sub"),
    (SUBMODULE, "git -C sub checkout HEAD~2"),
    (
        "git submodule add ./ sub; git -C sub checkout HEAD~2",
        "git submodule update",
    ),
    (
        "git submodule add ./ sub; git submodule deinit -f sub",
        "git submodule update --init",
    ),
    (
        "mkdir ../new; echo draft > ../new/a",
        "cd ../new && git init && commit b one",
    ),
    ("", "git clone . ../copy"),
];

/// Alone, `gc` and `pack-refs` change nothing that git shows.
const HOUSEKEEPING: &[Row] = &[
    ("", "git branch -D feat && git pack-refs --all"),
    ("stash x", "git gc && commit a more"),
    ("git gc", "commit a more && git gc"),
    ("", "git branch -D feat && forget && git gc --prune=now"),
    ("stash x y; git gc", "git stash clear && git gc --prune=now"),
];

/// A scratch whose commands run in `app`, with one way of storing refs.
struct World {
    s: Scratch,
    format: &'static str,
}

#[derive(PartialEq)]
struct State {
    described: String,
    work_trees: Picture,
}

impl World {
    #[track_caller]
    fn new(format: &'static str, setup: &str) -> Self {
        let world = Self {
            s: Scratch::new(),
            format,
        };
        world.s.block(&[]);
        if format == "reftable" {
            use_git_with_reftable(&world.s);
        }
        world.s.mkdir("app");
        world.person(&format!("cd ..\n{START}\n{setup}"));
        world
    }

    fn script(&self, text: &str) -> String {
        let format = self.format;
        format!("{WORDS}\nexport GIT_DEFAULT_REF_FORMAT={format}; cd app\n{text}")
    }

    #[track_caller]
    fn person(&self, text: &str) {
        prepare(&self.s, &self.script(text));
    }

    #[track_caller]
    fn agent(&self, text: &str) {
        step(&self.s, &self.script(text));
    }

    #[track_caller]
    fn agent_of(&self, task: &str, text: &str) {
        let command = self.s.exec(&self.script(text)).args(["--task", task]);
        command.output().expect_code(0);
    }

    #[track_caller]
    fn git(&self, arguments: &str) -> String {
        let command = self.s.bash(&format!("git -C app {arguments}"));
        command.output().expect_code(0).stdout
    }

    fn state(&self) -> State {
        let mut work_trees = picture(&self.s.workspace());
        work_trees.retain(|path, _| path.iter().all(|name| name != ".git"));
        State {
            described: self.s.bash(DESCRIBE).output().expect_code(0).stdout,
            work_trees,
        }
    }

    /// Unless `verb` has succeeded and left the `wanted` state, says what is wrong.
    fn check(&self, wanted: &State, verb: &Output) -> Result<(), String> {
        let now = self.state();
        if verb.code() == 0 && now == *wanted {
            return Ok(());
        }
        let (lacks, has) = (wanted.without(&now), now.without(wanted));
        Err(format!("{verb}\nlacks {lacks:#?}\nand has {has:#?}"))
    }

    #[track_caller]
    fn expect(&self, wanted: &State, verb: &Output) {
        if let Err(fault) = self.check(wanted, verb) {
            panic!("{fault}");
        }
    }
}

impl State {
    /// The lines and files that `other` does not have.
    fn without(&self, other: &Self) -> Vec<String> {
        let is_new = |line: &&str| other.described.lines().all(|theirs| theirs != *line);
        let lines = self.described.lines().filter(is_new).map(String::from);
        let files = self.work_trees.iter();
        let files = files.filter(|(path, item)| other.work_trees.get(*path) != Some(item));
        let files = files.map(|(path, item)| format!("{} {item:?}", path.display()));
        lines.chain(files).collect()
    }
}

/// A scratch has only the system's folders on its `PATH`, and `scripts/test` may have added one.
fn use_git_with_reftable(s: &Scratch) {
    let folders = std::env::var_os("PATH").expect("PATH");
    let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join("git"));
    let git = candidates.find(|file| file.exists()).expect("git on PATH");
    symlink(git, s.bin().join("git")).unwrap();
    let probe = s.bash("git init --ref-format=reftable $TMPDIR/probe");
    assert!(
        probe.output().code() == 0,
        "this test needs git 2.45 or later on PATH, which scripts/test provides"
    );
}

fn undo_and_redo(format: &'static str, rows: &[Row]) {
    let try_row = |(setup, command): Row| {
        let world = World::new(format, setup);
        let before = world.state();
        world.agent(command);
        let after = world.state();
        assert!(before != after, "{command} changed nothing");
        world.check(&before, &undo(&world.s, &[]))?;
        world.check(&after, &world.s.execgate(["redo"]).output())?;
        world.check(&before, &undo(&world.s, &[]))
    };
    let fault_of = |&row| Some(format!("== {row:?}\n{}", try_row(row).err()?));
    let faults: Vec<_> = rows.iter().filter_map(fault_of).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn a_deleted_branch_returns_beside_a_later_commit(format: &'static str) {
    for options in [&[][..], &["--force"]] {
        let world = World::new(format, "git pack-refs --all");
        let feat = world.git("rev-parse feat");
        world.agent("git branch -D feat");
        world.person("commit a later; git pack-refs --all");
        let main = world.git("rev-parse main");
        undo(&world.s, options).expect_code(0);
        assert_eq!(world.git("rev-parse feat main"), feat + &main);
        world.git("fsck");
    }
}

fn a_branch_that_has_moved_since_stays(format: &'static str) {
    let world = World::new(format, "");
    world.agent("git branch -f feat clash");
    world.person("git branch -f feat main");
    for options in [&[][..], &["--force"]] {
        undo(&world.s, options).expect_code(1).expect_stdout("feat");
        assert_eq!(world.git("rev-parse feat"), world.git("rev-parse main"));
    }
}

fn a_reflog_is_added_to(format: &'static str) {
    let world = World::new(format, "");
    let old = world.git("rev-parse main");
    world.agent("commit a more");
    let log = world.git("reflog --format=%H main");
    undo(&world.s, &[]).expect_code(0);
    assert_eq!(world.git("reflog --format=%H main"), old + &log);
}

fn a_dropped_stash_pops_first_again(format: &'static str) {
    let world = World::new(format, "stash older newer; git gc");
    world.agent("git stash drop");
    undo(&world.s, &[]).expect_code(0);
    for text in ["newer\n", "older\n"] {
        world.person("git restore a; git stash pop");
        assert_eq!(world.s.read("app/a"), text);
    }
}

fn commits_that_lose_their_branch_are_named(format: &'static str) {
    let world = World::new(format, "");
    let before = world.state();
    for command in ["git switch -c topic", "commit t one", "commit t two"] {
        world.agent_of("a", command);
    }
    let tip = world.git("rev-parse topic");
    let undone = undo(&world.s, &["--task", "a"]);
    world.expect(&before, &undone);
    undone.expect_stdout("topic").expect_stdout(&tip[..7]);
    assert_eq!(world.git(&format!("show {}:t", tip.trim())), "two\n");
}

fn undoing_housekeeping_moves_no_branch(format: &'static str) {
    for command in ["git gc", "git pack-refs --all"] {
        let world = World::new(format, "stash x; git worktree add ../tree");
        world.agent_of("a", command);
        world.agent_of("b", "cd ../tree && commit t one");
        let before = world.state();
        let undone = undo(&world.s, &["--task", "a", "--force"]);
        // Packing alone may leave nothing to undo.
        assert!(undone.code() <= 1, "{undone}");
        assert_eq!(world.state().described, before.described, "{command}");
    }
}

fn a_branch_whose_commits_are_pruned_is_refused(format: &'static str) {
    let world = World::new(format, "forget HEAD");
    world.agent("git branch -D feat");
    world.person("git prune");
    let pruned = world.state().described;
    let refusal = undo(&world.s, &["--json"]).expect_code(1).json();
    let conflict = &refusal["conflicts"][0];
    let text = |key| conflict[key].as_str().unwrap_or_default();
    assert!(text("path").ends_with("refs/heads/feat"), "{refusal}");
    assert!(text("reason").contains("prune"), "{refusal}");
    for option in ["--skip-conflicts", "--force"] {
        undo(&world.s, &[option]).expect_stdout("feat");
        assert_eq!(world.state().described, pruned, "{option}");
    }
}

/// Each of these is a test in both formats.
macro_rules! tests {
    ($format:literal) => {
        tests!($format, rows: merges MERGES, picks PICKS, stashes STASHES, branches BRANCHES,
            remotes REMOTES, other_folders OTHER_FOLDERS, housekeeping HOUSEKEEPING);
        tests!($format, stories:
            a_deleted_branch_returns_beside_a_later_commit,
            a_branch_that_has_moved_since_stays,
            a_reflog_is_added_to,
            a_dropped_stash_pops_first_again,
            commits_that_lose_their_branch_are_named,
            undoing_housekeeping_moves_no_branch,
            a_branch_whose_commits_are_pruned_is_refused);
    };
    ($format:literal, rows: $($name:ident $rows:ident),*) => {$(
        #[test]
        fn $name() {
            super::undo_and_redo($format, super::$rows);
        }
    )*};
    ($format:literal, stories: $($name:ident),*) => {$(
        #[test]
        fn $name() {
            super::$name($format);
        }
    )*};
}

mod files {
    tests!("files");
}

mod needs_toolchain {
    tests!("reftable");

    #[test]
    fn a_change_of_format_goes_back_whole() {
        // Git before 2.48 migrates no repository that has a reflog.
        let setup = "git init --ref-format=files ../old; cd ../old
            git config core.logAllRefUpdates false; commit a one";
        let command = "cd ../old && commit a two && git refs migrate --ref-format=reftable";
        super::undo_and_redo("reftable", &[(setup, command)]);
    }
}

#[test]
fn a_later_git_status_is_no_conflict_with_any_index() {
    let large = r#"
        long=$(printf '%0200d/' {1..17}); blob=$(git rev-parse :b)
        seq -f "100644 $blob 0"$'\t'"$long%g" 5000 | git update-index --index-info
        git commit -qm large; git ls-files '0*' | git update-index --skip-worktree --stdin
        test $(stat -c %s .git/index) -gt $((16 << 20))"#;
    let setups = [
        "git config core.splitIndex true; git update-index --split-index",
        "git init --separate-git-dir ../store",
        large,
    ];
    for setup in setups {
        let world = World::new("files", &format!("{setup}\necho edit > a"));
        world.agent("git restore a");
        world.person(&format!("touch -d 2020-01-01 b{REFRESH}"));
        undo(&world.s, &[]).expect_code(0);
        assert_eq!(world.git("status --short"), " M a\n");
        assert_eq!(world.s.read("app/a"), "edit\n");
    }
}

/// Fails unless `git status` rewrites the index, as it does once a file has been touched.
const REFRESH: &str = r#"
    index=$(git rev-parse --git-path index); old=$(cksum < $index)
    git status; test "$(cksum < $index)" != "$old""#;

#[test]
fn a_later_git_status_is_no_conflict_in_a_new_repository() {
    for command in ["git clone . ../new", "git worktree add ../new"] {
        let world = World::new("files", "");
        let before = world.state();
        world.agent(&format!("{command} && touch -d 2020-01-01 ../new/b"));
        world.person(&format!("cd ../new{REFRESH}"));
        world.expect(&before, &undo(&world.s, &[]));
    }
}

#[test]
fn the_default_policy_guards_a_reftable() {
    let s = Scratch::new();
    prepare(
        &s,
        "git init -q; mkdir -p .git/reftable; touch .git/reftable/tables.list",
    );
    for text in ["rm -r .git/reftable", "rm .git/reftable/tables.list"] {
        let reply = s.execgate(["check", "--json", "-c", text]).output().json();
        assert_eq!(reply["verdict"], "deny", "{text}");
    }
}
