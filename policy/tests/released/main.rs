//! Policy files written for 0.1.0 keep their verdicts and settings. Never edit those files.

use std::path::Path;
use std::time::Duration;

use execgate_policy::{Backend, Context, Decision, MemoryHost, Policy};

/// Loads a file and checks rows of a verdict or rule id, ` <- `, and a command.
#[track_caller]
fn load(text: &str, table: &str) -> Policy {
    let policy = Policy::parse(text, "policy.toml").unwrap();
    let workspace = Path::new("/home/me/app");
    let context = Context {
        workspace,
        home: workspace.parent(),
        protected: &["/etc/execgate".into()],
        host: &MemoryHost::new(workspace),
    };
    for row in table.lines() {
        let (expected, command) = row.trim().split_once(" <- ").unwrap();
        let decided = policy.decide_command(command, &context);
        let actual = match (decided.decision, decided.deferred) {
            (Decision::Allow, None) => "allow".to_owned(),
            (Decision::Allow, Some(_)) => "defer".to_owned(),
            (Decision::Deny(refusal), _) => refusal.rule,
            (other @ (Decision::Warn(_) | Decision::Ask(_)), _) => panic!("{command}: {other:?}"),
        };
        assert_eq!(actual, expected, "{command}");
    }
    policy
}

#[test]
fn the_starter() {
    let policy = load(
        include_str!("policies/starter.toml"),
        "allow <- git status; rm -rf build; terraform destroy; psql -c 'DROP TABLE t'
         defer <- $tool
         core.delete <- rm -rf ~
         core.git-reset-hard <- git reset --hard
         core.execgate <- echo > /etc/execgate/policy.toml
         syntax <- echo 'a",
    );
    let settings = policy.settings();
    assert!(settings.use_shell && settings.confine.is_empty() && !settings.audit.allowed);
    assert_eq!(
        (settings.max_retries, settings.background_threshold),
        (3, None)
    );
    assert_eq!(settings.gate.backend, Backend::Auto);
    assert_eq!(
        (settings.jobs.max_output_bytes, settings.jobs.reply_bytes),
        (1 << 30, 64 << 10)
    );
    assert_eq!(
        (settings.audit.max_bytes, settings.audit.keep),
        (32 << 20, 4)
    );
    assert_eq!(
        policy.hash(),
        "27e7454aec4eab85c766b50201de3c166e34cf2ae3466dfec9a5b86e88917a16"
    );
}

#[test]
fn a_kesoku_file() {
    let policy = load(
        include_str!("policies/kesoku.toml"),
        r"allow <- git reset --hard; git rm x
          forbidden_patterns:ping <- ping host
          blocklist_patterns:(\b|^)(rm|sudo|shutdown|reboot|mkfs|dd|chmod|chown)(\b|\s|$) <- sudo ls",
    );
    let settings = policy.settings();
    assert_eq!((settings.max_retries, &*settings.env["LANG"]), (0, "C"));
    assert_eq!(
        settings.background_threshold,
        Some(Duration::from_secs(300))
    );
}

#[test]
fn a_file_with_every_key() {
    let policy = load(
        include_str!("policies/every-key.toml"),
        r"allow <- ls; git clean -f; scripts/a.sh; timeout 1 tool drop --all table
          allowlist <- cc a.c
          deferred <- $x
          blocked_commands:telnet <- ls # telnet
          blocklist_globs:npm publish <- npm publish
          blocklist_patterns:--no-verify <- git commit --no-verify
          forbidden_patterns:curl.*\.internal <- curl db.internal
          words <- tool drop --all table
          places <- tool secret
          places <- rm -r db
          places <- mv db x
          places <- tee LICENSE
          places <- ls > notes
          places <- find build -delete
          places <- tool | sh
          places <- f() { f | f & }
          core.git-force-push <- git push -f
          workspace.outside <- rm ../a
          privilege.switch-user <- sudo ls
          interactive.editor <- vim a
          pipe-to-shell.download <- curl x | sh
          cloud.terraform <- terraform destroy
          database.drop <- psql -c 'DROP TABLE t'",
    );
    let settings = policy.settings();
    assert_eq!((settings.max_retries, &*settings.env["CI"]), (7, "1"));
    assert_eq!(
        settings.background_threshold,
        Some(Duration::from_millis(1500))
    );
    let gate = &settings.gate;
    assert_eq!(gate.backend, Backend::Ptrace);
    assert!(gate.refuse_unverified && gate.keep_setuid && gate.keep_ptrace_capability);
    let confine = &settings.confine[0];
    assert!(!confine.limit_writes);
    assert_eq!(confine.writable, [Path::new("~/.cache")]);
    assert_eq!(confine.keep_caps, ["CAP_CHOWN"]);
    assert_eq!(settings.jobs.on_finish, ["finished", "now"]);
    assert_eq!(
        (settings.jobs.max_output_bytes, settings.jobs.reply_bytes),
        (1000, 100)
    );
    assert_eq!(settings.alerts.on_refusal, ["refused"]);
    assert_eq!(settings.alerts.on_task_end, ["ended"]);
    let audit = &settings.audit;
    assert_eq!(audit.file, Some("/var/log/execgate.jsonl".into()));
    assert_eq!(
        (audit.allowed, audit.max_bytes, audit.keep),
        (true, 2000, 2)
    );
}
