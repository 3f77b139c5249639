//! `[files] protect`, `[undo]` and `[approvals]`.

use std::path::Path;
use std::time::Duration;

use execgate_policy::{Action, Entry, FileChange, PathGlobs, Policy, Source, Unattended, Unkept};

use crate::world::{World, compare, world, written};

const FILE: Entry = Entry::File { executable: false };

/// Each row is a decision and a path. A final `/` renames a folder with all that is in it.
#[track_caller]
fn changes(world: &World, table: &str) {
    compare(table, |path| {
        let whole = Path::new("/home/me/app").join(path.trim_end_matches('/'));
        let change = FileChange::new(&whole, path.ends_with('/'));
        written(&world.decide(Action::FileChange(&change)))
    });
}

fn layers(files: &[&str]) -> Policy {
    let source = |text: &&str| Source {
        name: "layer".into(),
        text: format!("version = 1\n{text}"),
    };
    Policy::from_sources(&Vec::from_iter(files.iter().map(source))).unwrap()
}

#[test]
fn each_protected_path_is_a_rule() {
    let world = world(
        "[files]\nprotect = ['~/.ssh/**', '**/.env', 'docs', 'db/prod/main.db', 'keys/*.pem', '*.lock']
        [actions]\n'protect:docs' = 'ask'\n'protect:*.lock' = 'warn'",
    )
    .with(|host| host.with_entry("/home/me/app/src/api/.env", FILE));
    changes(
        &world,
        "
        deny [protect:~/.ssh/**] /home/me/.ssh/id
        deny [protect:~/.ssh/**] /home/me/.ssh
        deny [protect:**/.env] .env
        deny [protect:**/.env] a/b/.env
        deny [protect:**/.env] docs/.env
        deny [protect:**/.env] src/
        deny [protect:db/prod/main.db] db/
        deny [protect:keys/*.pem] keys/a.pem
        ask [protect:docs] docs/a/b.md
        warn [protect:*.lock] Cargo.lock
        allow /home/me/.sshx
        allow /home/me/notes/.env
        allow .env.example
        allow docs2
        allow src
        allow build/
        allow keys/
        allow keys/a.pub
        allow src/Cargo.lock
        ",
    );
}

#[test]
fn a_protected_symlink_covers_its_file() {
    let link = |target: &str| Entry::Symlink(target.into());
    let world = world("[files]\nprotect = ['.env', '~/.ssh', 'conf/a', '**/*.key']").with(|host| {
        host.with_entry("/home/me/app/.env", link("../notes/env"))
            .with_entry("/home/me/.ssh/config", link("../notes/ssh"))
            .with_entry("/home/me/.ssh/known_hosts", link("/dev/null"))
            .with_entry("/home/me/app/conf", link("/etc/app"))
            .with_entry("/home/me/app/src/a.key", link("/srv/a"))
    });
    changes(
        &world,
        "
        deny [protect:.env] .env
        deny [protect:.env] /home/me/notes/env
        deny [protect:~/.ssh] /home/me/notes/ssh
        deny [protect:conf/a] /etc/app/a
        deny [protect:**/*.key] /srv/a
        allow /home/me/notes/other
        allow /dev/null
        ",
    );
}

#[test]
fn the_static_check_refuses_what_plainly_changes_a_protected_path() {
    world("[files]\nprotect = ['.env']").checks(
        "deny [protect:.env] echo a >> .env \n deny [protect:.env] cp src/.env . \n allow cat .env; cp .env src",
    );
}

#[test]
fn path_globs_match_as_in_rules() {
    let world = world("");
    let written = ["out", "~/.cache/*/tmp", "**/*.o"].map(String::from);
    let globs = PathGlobs::new(&written, &world.context(&world.host));
    let covers = |path: &str| globs.covers(&Path::new("/home/me").join(path));
    assert!(covers("app/out/a") && covers(".cache/x/tmp/y") && covers("app/a/b.o"));
    assert!(!covers("app/outer") && !covers(".cache/tmp") && !covers("b.o"));
}

#[test]
fn undo_and_approvals_have_defaults_in_every_policy() {
    for text in ["version = 1", "[shell]"] {
        let policy = Policy::parse(text, "k").unwrap();
        let (undo, approvals) = (&policy.settings().undo, &policy.settings().approvals);
        assert!(undo.enabled && undo.skip.is_empty() && approvals.command.is_empty());
        assert_eq!(
            (undo.max_bytes, undo.max_copy_bytes, undo.keep_days),
            (None, None, 7)
        );
        assert_eq!(undo.least_copy_budget, 5 << 30);
        assert_eq!(
            (undo.unkept, approvals.timeout),
            (Unkept::Proceed, Duration::from_mins(2))
        );
    }
}

#[test]
fn files_merge_toward_keeping_more_and_approving_less() {
    let loose = "[undo]\nenabled = false\nmax_bytes = 5\nkeep_days = 1\nskip = ['a', 'b']
        [approvals]\nunattended = 'allow'\ntimeout_seconds = 900\ncommand = ['x']";
    let strict = "[undo]\nenabled = true\nmax_bytes = 9\nskip = ['b']\nunkept = 'refuse'
        [approvals]\nunattended = 'refuse'\ntimeout_seconds = 1.5";
    let alone = layers(&[loose, "[undo]"]);
    let undo = &alone.settings().undo;
    assert_eq!(
        (undo.enabled, undo.max_bytes, undo.skip.len()),
        (false, Some(5), 2)
    );
    for policy in [layers(&[loose, strict]), layers(&[strict, loose])] {
        let (undo, approvals) = (&policy.settings().undo, &policy.settings().approvals);
        assert_eq!(
            (undo.enabled, undo.max_bytes, undo.keep_days),
            (true, Some(9), 1)
        );
        assert_eq!(
            (&undo.skip[..], undo.unkept),
            (&["b".into()][..], Unkept::Refuse)
        );
        assert_eq!(approvals.timeout, Duration::from_millis(1500));
        assert_eq!(approvals.command, ["x"]);
    }
}

#[test]
fn a_file_lets_only_its_own_questions_run_unattended_and_any_file_can_forbid_that() {
    let silent = "[actions]\ncore = 'ask'";
    let loose = &format!("{silent}\n[approvals]\nunattended = 'allow'");
    let strict = &format!("{silent}\n[approvals]\nunattended = 'refuse'");
    for (files, expected) in [
        ([loose, silent], [Unattended::Allow, Unattended::Refuse]),
        ([loose, strict], [Unattended::Refuse; 2]),
        ([strict, loose], [Unattended::Refuse; 2]),
    ] {
        let mut world = world("");
        world.policy = layers(&files);
        let decision = world.exec("git push --force");
        let asked = decision.rule().unwrap().asked.iter();
        assert_eq!(
            Vec::from_iter(asked.map(|it| it.terms.unattended)),
            expected
        );
    }
}

#[test]
fn the_last_file_can_keep_setuid_unless_another_forbids_it() {
    let keeps = |files: &[&str]| layers(files).settings().gate.keep_setuid;
    let (yes, no) = ("[gate]\nkeep_setuid = true", "[gate]\nkeep_setuid = false");
    assert!(keeps(&[yes]) && keeps(&["", yes]) && keeps(&[yes, yes]));
    assert!(!keeps(&[""]) && !keeps(&[yes, ""]) && !keeps(&[no, yes]));
}

#[test]
fn a_faulty_table_is_an_error() {
    let rows = [
        ("version = 1\n[files]\nprotect = ['']", "a path is empty"),
        (
            "version = 1\n[files]\nprotect = ['$DEVICE']",
            "names no files",
        ),
        (
            "version = 1\n[undo]\nskip = ['$HOM/x']",
            "did you mean `$HOME`",
        ),
        (
            "version = 1\n[approvals]\ntimeout_seconds = 0",
            "out of range",
        ),
        (
            "version = 1\n[approvals]\ncommand = ['']",
            "names no program",
        ),
        ("[files]\nprotect = ['a']", "add `version = 1`"),
    ];
    for (text, expected) in rows {
        let error = Policy::parse(text, "p").unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
    assert!(Policy::parse("[files]\nroot = 'a'", "kesoku").is_ok());
}

#[test]
fn an_absurd_temp_folder_counts_for_nothing() {
    for folder in [
        "/",
        "/home",
        "/home/me",
        "/tmp/../home/me/",
        "/etc",
        "/home/me/app/build/home",
    ] {
        world("packs = ['workspace']")
            .with(|host| host.with_var("TMPDIR", folder))
            .checks(
                "deny [workspace.outside] rm ~/notes/a \n deny [workspace.outside] rm /etc/a/b",
            );
    }
    world("packs = ['workspace']").checks("deny [workspace.outside] TMPDIR=/srv/a rm /srv/a/b");
}
