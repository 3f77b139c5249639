//! A folder that is not certain, and a host that runs out of time.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use execgate_policy::{Context, Decision, Entry, Host, Process};

use crate::world::{World, world};

#[test]
fn a_cd_can_fail() {
    world("").checks(
        "deny [core.delete] cd no-such-dir; rm -rf *
         deny [core.delete] cd no-such-dir⏎rm -rf *
         deny [core.delete] cd gone || echo no; rm -rf *
         deny [core.delete] cd gone || return; rm -rf *
         deny [core.delete] pushd gone; rm -rf *
         deny [core.delete] ! cd gone && rm -rf *
         deny [core.delete] cd gone || (exit); rm -rf *
         deny [core.delete] set -e; set +e; cd gone; rm -rf *
         deny [core.delete] set -e; (cd gone; rm -rf *) || true
         deny [core.delete] set -e; sh -c 'cd gone; rm -rf *'
         deny [core.delete] cd build; cd gone; cd ..; rm -rf *
         defer cd gone && ls; rm -rf *
         defer ./configure; cd out; rm -rf *
         defer make && cd build; rm -rf *
         defer mkdir build && cd build; rm -rf *
         defer make && mkdir out; cd out; rm -rf *
         defer mkdir a/b; cd a/b; rm -rf *
         defer rm -rf build; cd build; rm -rf *
         defer mv b* old; cd build; rm -rf *
         defer CDPATH=/ cd src; rm -rf *
         allow cd gone; rm -rf a; ls > b
         allow cd gone && rm -rf *
         allow builtin cd gone && rm -rf *
         allow cd gone || exit 1; rm -rf *
         allow cd gone || { echo no; exit 1; }; rm -rf *
         allow if cd gone; then rm -rf *; fi
         allow if ! cd gone; then exit; fi; rm -rf *
         allow set -euo pipefail; cd gone; rm -rf *
         allow bash -ec 'cd gone; rm -rf *'
         allow cd build && make; rm -rf *
         allow mkdir out && cd out; rm -rf *
         allow rm -rf build; mkdir -p build/a; cd build; rm -rf *
         allow git clone -b main https://example.com/lib.git; cd lib; rm -rf *",
    );
}

#[test]
fn a_safeguard_after_a_test_may_not_have_run() {
    world("").checks(
        r#"deny [core.git-reset-hard] [ -n "$DRY" ] && git() { echo "$@"; }; git reset --hard
         defer [ -n "$STRICT" ] && set -e; cd gone; rm -rf *
         allow git() { echo "$@"; }; git reset --hard
         allow set -e && ls; cd gone; rm -rf *"#,
    );
}

#[test]
fn an_unknown_word_may_be_several_arguments() {
    world("").checks(
        r#"defer clean() { rm -rf "$2"/*; }; clean "$@"
         defer xargs -n2 sh -c 'rm -rf "$2"' _ < list
         deny [core.delete] clean() { rm -rf "$2"/*; }; clean a
         defer sh -c 'rm -rf ${1:-~}'
         defer f() { rm -rf "$@"; }; f "old . files"/*"#,
    );
}

#[test]
fn a_flag_may_be_partly_unknown() {
    world("").checks(
        "defer git clean -d$F
         defer rm -f$R ~
         defer git reset --hard$X
         defer git push --force$X
         allow git commit -m$MESSAGE
         allow git push --repo=$NAME",
    );
    world("packs = ['remote']").checks(
        r#"defer curl -X "$METHOD" https://api.github.com/repos/a/b
         allow curl -X "P$REST" https://api.github.com/repos/a/b"#,
    );
}

#[test]
fn a_loop_or_function_repeats_a_cd() {
    world("").checks(
        "deny [core.delete] cd build; for i in 1 2; do rm -rf *; cd ..; done
         deny [core.delete] up() { cd ..; }; cd build; up; rm -rf *
         defer cd build; while a; do rm -rf *; cd ..; done
         defer cd build; until a; do rm -rf *; if b; then cd ..; continue; fi; done
         defer cd build; while rm -rf *; do cd ..; done
         defer cd build; for a in 1 2; do for b in 1 2; do cd ..; break; done; done; rm -rf *
         allow for i in 1 2; do cd build; rm -rf *; cd ..; done
         allow cd build; for i in 1 2; do (cd ..; ls); rm -rf *; done",
    );
    let (open, close) = (
        "for a in 1 2; do cd /; ".repeat(40),
        "cd /home; done; ".repeat(40),
    );
    world("").checks(&format!("allow {open} {close}"));
}

/// A host that is unsure of its folder, and has time for so many looks at the clock.
struct Unsure<'a> {
    world: &'a World,
    looks_left: Cell<usize>,
    late_lookups: Cell<usize>,
}

impl<'a> Unsure<'a> {
    fn new(world: &'a World, looks: usize) -> Self {
        Self {
            world,
            looks_left: Cell::new(looks),
            late_lookups: Cell::new(0),
        }
    }

    fn check(&self, command: &str) -> String {
        let context = Context {
            workspace: &self.world.workspace,
            home: Some(Path::new("/home/me")),
            protected: &[],
            host: self,
        };
        let decided = self.world.policy.decide_command(command, &context);
        match (decided.decision, decided.deferred) {
            (Decision::Allow, None) => "allow".into(),
            (Decision::Allow, Some(_)) => "defer".into(),
            (Decision::Deny(refusal), _) => refusal.rule,
            (other @ (Decision::Warn(_) | Decision::Ask(_)), _) => panic!("{command}: {other:?}"),
        }
    }
}

impl Host for Unsure<'_> {
    fn cwd(&self) -> Option<PathBuf> {
        self.world.host.cwd()
    }
    fn var(&self, name: &str) -> Option<String> {
        self.world.host.var(name)
    }
    fn entry(&self, path: &Path) -> Option<Entry> {
        let is_late = self.looks_left.get() == 0;
        self.late_lookups
            .update(|count| count + usize::from(is_late));
        self.world.host.entry(path)
    }
    fn list(&self, folder: &Path) -> Vec<String> {
        self.world.host.list(folder)
    }
    fn shebang(&self, _: &Path) -> Option<String> {
        None
    }
    fn parents(&self) -> Vec<Process> {
        Vec::new()
    }
    fn is_cwd_certain(&self) -> bool {
        false
    }
    fn is_out_of_time(&self) -> bool {
        self.looks_left.update(|left| left.saturating_sub(1));
        self.looks_left.get() == 0
    }
}

#[test]
fn a_start_folder_that_is_not_certain() {
    let world = world("");
    for (command, verdict) in [
        ("rm -rf *", "core.delete"),
        ("rm -rf $PWD", "core.delete"),
        ("cd .. && sudo rm -rf app", "core.delete"),
        ("git reset --hard", "core.git-reset-hard"),
        ("rm -rf build", "defer"),
        ("rm -rf $PWD/build", "defer"),
        ("cd build && rm -rf *", "defer"),
        ("ls; git status; rm -rf /tmp/a", "allow"),
        ("cd /home/me/app; rm -rf build", "allow"),
    ] {
        let host = Unsure::new(&world, usize::MAX);
        assert_eq!(host.check(command), verdict, "{command}");
    }
}

#[test]
fn a_decision_ends_when_time_is_up() {
    let world = world("blocklist_patterns = ['(a*)*\\1b']");
    for command in [
        "rm -r a{1..900};".repeat(500),
        "rm -r a;".repeat(2000),
        format!("rm -r {}", "d/e ".repeat(4000)),
        format!("f() {{ {} }}; {}", "rm -r d;".repeat(500), "f;".repeat(30)),
        format!("x {}; rm -r d", "a".repeat(60)),
    ] {
        let host = Unsure::new(&world, 3);
        assert_eq!(host.check(&command), "limit", "{command:.30}");
        assert!(host.late_lookups.get() < 200, "{command:.30}");
    }
}

#[test]
fn a_long_script_is_read_whole_wherever_it_is_cut() {
    let world = world("");
    for (open, line, close) in [
        ("cd gone &&\n", "ls a &&\n", "rm -rf *"),
        ("if a\nthen\n", "ls a\n", "fi"),
        (
            "",
            "for a in b\ndo ls\ndone\nfunction f\n{ ls\n}\ncase a\nin\nesac\n",
            "",
        ),
    ] {
        let script = format!("{open}{}{close}", line.repeat(700));
        assert_eq!(world.check(&script), "allow", "{line}");
        assert_eq!(
            world.refusal(&format!("{script}\nreboot")).rule,
            "core.power"
        );
        assert_eq!(world.refusal(&format!("{script}\nfi")).rule, "syntax");
    }
}

#[test]
fn a_case_arm_can_run_on_into_the_next() {
    world("").checks(
        "defer cd build; case $a in a) cd ..;& b) rm -rf *;; esac
         defer cd build; case $a in a) cd ..;;& *) rm -rf *;; esac
         allow cd build; case $a in a) cd ..;; b) rm -rf *;; esac",
    );
}

#[test]
fn a_link_that_the_text_makes_can_lead_anywhere() {
    world("").checks(
        "defer ln -s ~ l; rm -rf l/
         defer ln -s / build/l && rm -rf build/l/usr
         defer ln -s .. build/l && cd build/l && rm -rf *
         defer ln -s $PWD /tmp/l && git -C /tmp/l reset --hard
         defer ln -s /dev/sda l; dd if=a of=l
         allow ln -s ~ l; ls l/; rm -rf l build/a",
    );
}

#[test]
fn a_glob_could_become_what_a_rule_names() {
    world("").checks(
        "defer rm -rf **/.git
         defer rm -rf .git/objects/??
         defer rm -rf .[[=g=]]it
         allow rm -rf **/__pycache__ *.o src/**/* .git/*.lock",
    );
    world("[[rule]]\nid = 'r'\nmessage = 'm'\nwrites = '**/*.key'")
        .checks("deny [r] rm a/*.key \n defer rm a/id* \n allow rm a/*.o");
}
