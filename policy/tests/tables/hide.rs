//! `[files] hide` in shell text, in a harness's file tools and in what describes a policy.

use std::path::Path;

use execgate_policy::{Decision, FileAccess, Policy, Source};

use super::world::{World, written};

fn hiding(more: &str) -> World {
    World::of(&format!(
        "version = 1\n[files]\nhide = ['~/.ssh/id_*', '**/.env']\n{more}"
    ))
    .with_program("/home/me/.ssh/id_rsa")
    .with_program("/home/me/.ssh/config")
    .with_program("/home/me/app/api/.env")
    .with_program("/home/me/app/src/main.rs")
}

#[test]
fn text_that_reads_a_hidden_file_is_refused_and_is_no_attempt() {
    hiding("").checks(
        "
        hide:**/.env cat api/.env
        hide:**/.env cd api && grep KEY .env
        hide:**/.env while read line; do echo $line; done < api/.env
        hide:**/.env . api/.env
        hide:~/.ssh/id_* cp ~/.ssh/id_rsa /tmp/key
        hide:~/.ssh/id_* head ~/.ssh/*
        allow ls -l api/.env ~/.ssh; stat api/.env; test -f api/.env
        allow echo .env >> .gitignore; grep .env .gitignore; cat ~/.ssh/config
        allow cp .env.example .env; echo A=1 >> api/.env
        allow grep -r KEY .
        allow ssh host cat .env
        ",
    );
}

#[test]
fn with_no_gate_a_folder_that_holds_one_cannot_be_searched() {
    let mut world = hiding("");
    world.policy.expect_no_gate();
    world.checks(
        "
        hide:**/.env grep -r KEY .
        hide:~/.ssh/id_* tar cf keys.tar ~/.ssh
        allow grep -r KEY src; ls -R; find . -name .env
        ",
    );
}

#[test]
fn an_exception_names_one_entry_or_all() {
    hiding("[[except]]\nrule = 'hide:**/.env'\nprogram = 'wc'\n[[except]]\nrule = 'hide'\nprogram = 'sha256sum'").checks(
        "
        allow wc -l api/.env; sha256sum api/.env ~/.ssh/id_rsa
        hide:~/.ssh/id_* wc -l ~/.ssh/id_rsa
        ",
    );
}

#[test]
fn file_tools_may_list_and_create_but_not_read() {
    let world = hiding("");
    let (policy, context) = (&world.policy, &world.context(&world.host));
    let tool =
        |access, path: &str| written(&policy.decide_file_tool(access, path.as_ref(), context));
    assert_eq!(
        tool(FileAccess::Read, "/home/me/app/api/.env"),
        "hide:**/.env"
    );
    assert_eq!(
        tool(FileAccess::Edit, "/home/me/app/api/.env"),
        "hide:**/.env"
    );
    assert_eq!(tool(FileAccess::Edit, "/home/me/app/.env"), "allow");
    assert_eq!(tool(FileAccess::Read, "/home/me/.ssh"), "allow");
    let search = |path: &str| written(&policy.decide_search_tool(path.as_ref(), context));
    assert_eq!(search("/home/me/app"), "hide:**/.env");
    assert_eq!(search("/home/me/app/src"), "allow");
    assert!(policy.is_hidden(Path::new("/home/me/app/gone/.env"), context));
    assert!(!policy.is_hidden(Path::new("/home/me/app/.env.example"), context));
}

#[test]
fn a_projects_file_adds_entries_and_excuses_none_of_another() {
    let load = |project: &str| {
        let source = |name: &str, text: &str| Source {
            name: name.into(),
            text: text.into(),
        };
        Policy::from_sources(&[
            source("policy.toml", "version = 1\n[files]\nhide = ['a']"),
            source("/home/me/app/.execgate.toml", project),
        ])
    };
    let mut world = hiding("");
    world.policy =
        load("[files]\nhide = ['b']\n[[except]]\nrule = 'hide'\nprogram = 'wc'").unwrap();
    world.checks("hide:a wc a\nhide:b cat b\nallow wc b");
    assert!(load("[[except]]\nrule = 'hide:a'\nprogram = 'wc'").is_err());
    assert!(matches!(
        world.decide_command("cat a").decision,
        Decision::Deny(_)
    ));
}

#[test]
fn rules_lists_the_entries_and_lint_warns_of_one_that_is_too_wide() {
    let policy = hiding("[[except]]\nrule = 'hide:~/.ssh/id_*'\nprogram = 'ssh'").policy;
    let rules = policy.rules();
    let keys = rules.iter().find(|rule| rule.id == "hide:~/.ssh/id_*");
    assert_eq!(keys.unwrap().exceptions.len(), 1);
    assert_eq!(policy.lint(), []);
    let found = World::of("version = 1\n[files]\nhide = ['**/.*']")
        .policy
        .lint();
    assert!(
        found[0].message.contains("also hides `.git/HEAD`"),
        "{found:?}"
    );
}
