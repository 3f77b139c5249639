//! `include`, `[[except]]` and a project's own file.

use execgate_policy::{Policy, Source};

use crate::world::{World, world};

const PROJECT: &str = "/app/.execgate.toml";

fn source(name: &str, text: &str) -> Source {
    Source {
        name: name.into(),
        text: format!("version = 1\n{text}"),
    }
}

/// The first file and what it includes of the others.
fn including(files: &[(&str, &str)]) -> Result<Policy, String> {
    let read = |_: &Source, entry: &str| {
        let found = files.iter().find(|(name, _)| *name == entry);
        let (name, text) = found.ok_or("no such file")?;
        Ok(source(name, text))
    };
    let sources = source(files[0].0, files[0].1).with_includes(read);
    (sources.and_then(|sources| Policy::from_sources(&sources))).map_err(|it| it.to_string())
}

fn with_project(own: &str, project: &str) -> Result<Policy, String> {
    Policy::from_sources(&[source("own", own), source(PROJECT, project)])
        .map_err(|error| error.to_string())
}

fn under(policy: Result<Policy, String>) -> World {
    let mut world = world("");
    world.policy = policy.unwrap();
    world
}

#[test]
fn an_exception_is_one_more_unless() {
    let world = world(
        "blocked_commands = ['zap']
        [[except]]
        rule = 'core.git-clean'
        parent = 'make'
        [[except]]
        rule = ['core.git-*', 'blocked_commands:zap']
        paths = 'build'",
    );
    world.execs(
        "allow make >> sh -c x >> git clean -fd
        deny [core.git-clean] ninja >> git clean -fd
        deny [core.git-reset-hard] make >> git reset --hard",
    );
    world.checks(
        "allow git clean -fd build
        deny [core.git-clean] git clean -fd build src
        deny [core.git-clean] git clean -fd
        allow zap build
        deny [blocked_commands:zap] zap src",
    );
    assert_eq!(world.policy.lint(), []);
}

#[test]
fn a_faulty_exception_is_an_error() {
    let rows = [
        ("parent = 'make'", "p:2: `[[except]]` has no `rule`"),
        ("rule = 'core'", "matches everything"),
        (
            "rule = 'core.git-clear'\nparent = 'a'",
            "did you mean `core.git-clean`?",
        ),
        (
            "rule = 'privilege'\nparent = 'a'",
            "no file loosens another",
        ),
        ("rule = 'core'\nparnet = 'a'", "did you mean `parent`?"),
    ];
    for (keys, expected) in rows {
        let error = including(&[("p", &format!("[[except]]\n{keys}"))]).unwrap_err();
        assert!(error.contains(expected), "{keys}: {error}");
    }
}

#[test]
fn an_included_file_holds_what_it_writes_and_nothing_loosens_that() {
    let team = (
        "team",
        "[shell]\nblocked_commands = ['zap']\nenv = { A = 'team', B = 'team' }",
    );
    let own = "include = ['team']\n[shell]\nenv = { A = 'own' }\n[actions]\n'*' = 'warn'";
    let world = under(including(&[("own", own), team]));
    world.checks("deny [blocked_commands:zap] zap\nwarn [core.git-clean] git clean -f");
    assert_eq!(
        Vec::from_iter(world.policy.settings().env.values()),
        ["own", "team"]
    );
    assert!(
        world.policy.lint()[0]
            .message
            .contains("only this file's rules")
    );
    let handed_on = Policy::from_sources(world.policy.sources()).unwrap();
    assert_eq!(handed_on.hash(), world.policy.hash());
    assert_ne!(
        including(&[("own", own), ("team", "")]).unwrap().hash(),
        handed_on.hash()
    );

    let except = |rule| format!("include = ['team']\n[[except]]\nrule = '{rule}'\nparent = 'make'");
    let error = including(&[("own", &except("blocked_commands:zap")), team]).unwrap_err();
    assert!(error.contains("no file loosens another"), "{error}");
    let own = except("core.git-clean");
    under(including(&[("own", &own), team])).execs("allow make >> git clean -f");
    let world = under(including(&[
        ("own", &own),
        ("team", "[shell]\npacks = ['core']"),
    ]));
    world.execs("deny [core.git-clean] make >> git clean -f");
    assert!(world.policy.lint()[0].message.contains("changes nothing"));
}

#[test]
fn a_file_that_is_included_twice_counts_once() {
    let zap = ("c", "[shell]\nblocked_commands = ['zap']");
    let policy = including(&[("a", "include = ['b', 'c']"), ("b", "include = ['c']"), zap]);
    let rules = policy.unwrap().rules();
    assert_eq!(rules.iter().filter(|rule| rule.file == "c").count(), 1);
}

#[test]
fn a_faulty_include_is_an_error() {
    let names =
        Vec::from_iter((0..12).map(|n| (n.to_string(), format!("include = ['{}']", n + 1))));
    let chain = Vec::from_iter(names.iter().map(|(name, text)| (&**name, &**text)));
    let wide = format!("include = {:?}", ["b"; 65]);
    let rows: [(&[(&str, &str)], &str); 5] = [
        (
            &[("a", "include = ['b']")],
            "a:2: cannot include `b`: no such file",
        ),
        (
            &[("a", "include = ['b']"), ("b", "include = ['a']")],
            "circular (a -> b -> a)",
        ),
        (&chain, "deeper than the limit of 8"),
        (&[("a", &wide), ("b", "")], "limit of 64"),
        (
            &[("a", "include = ['b']"), ("b", "zzz = 1")],
            "b:2: unknown key",
        ),
    ];
    for (files, expected) in rows {
        let error = including(files).unwrap_err();
        assert!(error.contains(expected), "{expected}: {error}");
    }
    let unread = Policy::from_sources(&[source("a", "include = ['b']"), source("system", "")]);
    assert!(unread.unwrap_err().message.contains("`b` was not read"));
}

#[test]
fn a_projects_key_that_could_loosen_is_an_error_that_names_it() {
    let rows = "include = ['a']
        shell.env = { PATH = '.' }
        shell.enabled = true
        shell.use_shell = true
        shell.use_shell = false
        shell.mode = 'blocklist'
        shell.packs = []
        shell.disabled_rules = ['core.git-clean']
        shell.allowed_commands = ['zap']
        shell.allowlist_patterns = ['.']
        shell.max_retries = 0
        shell.max_retries = 50
        shell.refuse_deferred = false
        shell.background_threshold_seconds = 1
        allow = [{ program = 'zap' }]
        actions = { '*' = 'warn' }
        actions = { core = 'ask' }
        except = [{ rule = 'core.git-clean', parent = 'make' }]
        gate.backend = 'ptrace'
        gate.keep_setuid = true
        gate.keep_ptrace_capability = true
        confine.writable = ['~']
        confine.keep_caps = ['chown']
        confine.limit_writes = false
        jobs.on_finish = ['zap']
        jobs.reply_bytes = 1
        alerts.on_refusal = ['zap']
        alerts.on_task_end = ['zap']
        audit.file = 'log'
        audit.keep = 0
        undo.enabled = false
        undo.skip = ['**']
        undo.max_bytes = 1
        undo.max_copy_bytes = 1
        undo.keep_days = 0
        undo.unkept = 'proceed'
        approvals.command = ['true']
        approvals.unattended = 'allow'
        approvals.timeout_seconds = 9999";
    for line in rows.lines() {
        let key = line.split_whitespace().next().unwrap();
        let error = with_project("", line).expect_err(line);
        let (place, message) = error.split_once(": ").unwrap();
        assert_eq!(place, format!("{PROJECT}:2"));
        assert!(message.contains(key.rsplit('.').next().unwrap()), "{error}");
    }
}

#[test]
fn a_projects_file_adds_only_what_it_writes() {
    let project = "[shell]\npacks = ['cloud']\ndisabled_rules = ['cloud.helm']
        blocked_commands = ['zap', 'zop']
        [actions]\n'blocked_commands:zop' = 'ask'
        [undo]\nunkept = 'refuse'\n[confine]";
    let own = "[shell]\npacks = []\nmax_retries = 0\n[gate]\nkeep_setuid = true";
    let world = under(with_project(own, project));
    world.checks(
        "deny [blocked_commands:zap] zap
        ask [blocked_commands:zop] zop
        deny [cloud.terraform] terraform destroy
        allow git reset --hard",
    );
    let settings = world.policy.settings();
    assert!(settings.gate.keep_setuid && settings.max_retries == 0 && settings.confine.len() == 1);
    let empty = Source {
        name: PROJECT.into(),
        text: String::new(),
    };
    let policy = Policy::from_sources(&[source("own", ""), empty]);
    under(policy.map_err(|it| it.to_string())).checks("allow rm a");
}

#[test]
fn a_projects_file_raises_the_undo_budget_and_sets_no_limit() {
    const GIB: u64 = 1 << 30;
    let limits = |gib| format!("[undo]\nmax_bytes = {0}\nmax_copy_bytes = {0}", gib * GIB);
    let budget = |policy: Result<Policy, String>| {
        let undo = policy.unwrap().settings().undo.clone();
        assert_eq!(undo.max_bytes, undo.max_copy_bytes);
        (
            undo.max_bytes.map(|bytes| bytes / GIB),
            undo.least_copy_budget / GIB,
        )
    };
    assert_eq!(budget(with_project("", &limits(8))), (None, 8));
    assert_eq!(budget(with_project(&limits(1), "")), (Some(1), 5));
    assert_eq!(budget(with_project(&limits(1), &limits(8))), (Some(8), 8));
    assert_eq!(budget(with_project(&limits(9), &limits(8))), (Some(9), 8));
    let included = including(&[("own", "include = ['team']"), ("team", &limits(2))]);
    assert_eq!(budget(included), (Some(2), 5));
}

#[test]
fn a_glob_meets_a_projects_file_only_where_there_is_one() {
    let core = || world("packs = ['core']");
    core().checks(
        "allow chmod g+w .[^.]* ..?*
        allow mv build/.* .
        deny [core.execgate] echo > .execgate.toml",
    );
    (core().with(|host| host.with_file("/home/me/app/.execgate.toml", "")))
        .checks("deny [core.execgate] chmod g+w .[^.]*");
}

#[test]
fn a_limit_that_a_file_leaves_out_does_not_count() {
    let own = "include = ['team']\n[jobs]\nmax_output_bytes = 9000000000\n[audit]\nkeep = 1";
    let team = "[jobs]\nreply_bytes = 100\n[audit]\nallowed = true";
    let policy = including(&[("own", own), ("team", team)]).unwrap();
    let (jobs, audit) = (&policy.settings().jobs, &policy.settings().audit);
    assert_eq!(
        (jobs.max_output_bytes, jobs.reply_bytes, audit.keep),
        (9_000_000_000, 100, 1)
    );
}
