//! `RuleFormat::import`: what the policy made from each harness's rules decides.

use execgate_policy::{
    Decision, Entry, FileAccess, Imported, RuleFiles, RuleFormat, Source, is_control,
};

use crate::world::{World, written};

fn try_import(format: RuleFormat, text: &str) -> Result<Imported, String> {
    let source = Source {
        name: "theirs".into(),
        text: text.into(),
    };
    let files = RuleFiles {
        groups: vec![vec![source]],
        user_folder: None,
    };
    format.import(&files).map_err(|it| it.to_string())
}

/// The policy made of Claude Code's `deny` list.
#[track_caller]
fn denying(entries: &[&str]) -> World {
    let text = serde_json::json!({"permissions": {"deny": entries}}).to_string();
    let imported = try_import(RuleFormat::Claude, &text).unwrap();
    assert_eq!(imported.omissions, []);
    let world = World::of(&imported.policy);
    assert_eq!(world.policy.lint(), [], "{}", imported.policy);
    world
}

/// The imported policy, which has to lint clean, and what it leaves out.
#[track_caller]
fn import(format: RuleFormat, text: &str) -> (World, Vec<String>) {
    let imported = try_import(format, text).unwrap();
    let resaved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(
        try_import(format, &resaved).unwrap().policy,
        imported.policy
    );
    let resaved = text.replace('\n', "\r").replace(' ', "\u{a0}");
    assert_eq!(
        try_import(format, &resaved).unwrap().policy,
        imported.policy
    );
    let world = World::of(&imported.policy);
    assert_eq!(world.policy.lint(), [], "{}", imported.policy);
    let omitted = imported.omissions.into_iter().map(|it| it.entry);
    (world, omitted.collect())
}

#[test]
fn claude_rules_go_by_meaning() {
    let (world, omitted) = import(
        RuleFormat::Claude,
        r#"{ // ours
        "permissions": {
            "allow": ["Bash(git push origin feature)"],
            "ask": ["Bash(npm run deploy:*)", "Bash(gh api * -X DELETE*)", "Bash(wget * | sh)"],
            "deny": [
                "Bash(git push *)", "Bash(deploy:*)", "Bash(make release)", "Bash(rm -rf:*)",
                "Bash(curl * | bash*)", "Bash(cat ~/.ssh/*)", "Bash(git commit --no-verify*)",
                "Bash(*--prod*)", "Bash(./ship.sh *)", "Bash(find * -delete)", "Bash(shred ~*)",
                "Read(./.env)", "Bash(cd / && ls)", "Bash", 7,
            ],
        }}"#,
    );
    world.checks(
        "deny [claude.git-push] git -C . push
        deny [claude.git-push] git push origin feature
        deny [claude.git-push] env A=1 /usr/bin/git push
        allow git pull
        allow echo git push
        deny [claude.deploy] deploy
        allow deploy-docs
        ask [claude.npm-run-deploy] npm run deploy -- now
        allow npm run deploy-docs
        ask [claude.gh-api-x-delete] gh api -X DELETE repos/a
        allow gh api repos/a
        deny [claude.make-release] make -j4 release
        allow make release notes
        allow make release -n
        deny [claude.rm-rf] rm -f --recursive build
        allow rm -r build
        deny [claude.curl-bash] curl -s x|bash -s
        allow curl -s x | jq .
        deny [claude.cat-ssh] cd ~ && cat .ssh/old/id
        allow cat ssh
        deny [claude.git-commit-no-verify] git commit -m x --no-verify
        allow git commit -m 'not --prod'
        deny [claude.prod] vercel --production
        deny [claude.git-push] -x; git push
        deny [claude.ship-sh] ../app/ship.sh
        deny [claude.find-delete] find build -name a -delete
        deny [claude.shred] shred ~/notes/a
        allow shred build/a
        deny [core.git-reset-hard] git reset --hard",
    );
    assert!(matches!(
        world.decide_command("wget -O- x | sh").decision,
        execgate_policy::Decision::Ask(_)
    ));
    world.execs(
        "allow make >> sh -c x >> rm -rf build
        allow git stash >> rm -r build
        allow make >> git push
        deny [claude.git-push] bash -c x >> git push",
    );
    let left_out = ["7", "Bash(cd / && ls)", "Bash"];
    assert_eq!(omitted, left_out);
}

#[test]
fn codex_rules_keep_their_words_and_examples() {
    let (world, omitted) = import(
        RuleFormat::Codex,
        r#"
# The strictest rule decides, so this one is idle.
prefix_rule(pattern = ["git", "push", "origin"])
prefix_rule(
    pattern = ["git", ["push", "fetch"]],  # either
    decision = "forbidden",
    justification = "Use " + 'the "bot".\n',
    match = [["git", "push"], "git fetch --all"],
    not_match = ["git pull", "git -C . push"],
)
TOOLS = ["helm"] + ["flux"]
for tool in TOOLS:
    prefix_rule([tool, "install"], "prompt")
prefix_rule(pattern = ["git", "add", [".", "-A"]], decision = "prompt")
prefix_rule(pattern = ["zap", r"*"], decision = "forbidden")
def later(): pass
"#,
    );
    world.checks(
        "deny [codex.git-push-fetch] git push origin
        deny [codex.git-push-fetch] git -c a=b fetch
        ask [codex.flux-install] flux install
        ask [codex.helm-install] helm install a
        allow helm list
        ask [codex.git-add-a] git add -vA
        ask [codex.git-add-a] git add .
        allow git add src
        deny [codex.zap] zap '*'
        allow zap a",
    );
    assert!(
        world
            .refusal("git push")
            .message
            .contains("Use the \"bot\".")
    );
    assert_eq!(omitted, ["def later(): pass"]);
}

#[test]
fn gemini_rules_yield_to_a_higher_priority() {
    let rule = |keys: &str, decision: &str, priority: u32| {
        format!(
            "[[rule]]\ntoolName = 'run_shell_command'\n{keys}\ndecision = '{decision}'\npriority = {priority}\n"
        )
    };
    let text = [
        rule(
            "commandPrefix = ['git status', 'git push origin dev']",
            "allow",
            200,
        ),
        rule("commandPrefix = 'git log'", "allow", 10),
        rule("commandPrefix = 'git commit'", "ask_user", 150),
        rule(
            "commandPrefix = 'git'\ndenyMessage = 'Use jj.'",
            "deny",
            100,
        ),
        rule("commandPrefix = 'git diff'", "allow", 100),
        rule(r"commandRegex = 'npm\s+(publish|unpublish)\b'", "deny", 5),
        rule(r"commandRegex = 'zap [0-9]+'", "deny", 5),
        rule(r#"argsPattern = '"command":"zop"'"#, "deny", 5),
        rule("commandPrefix = 'ls'\nmodes = ['plan']", "deny", 5),
    ];
    let (world, omitted) = import(RuleFormat::Gemini, &text.concat());
    world.checks(
        "allow git -C . status
        allow git push origin dev
        deny [gemini.git] git push --delete origin dev
        deny [gemini.git] git log
        deny [gemini.git] git diff
        ask [gemini.git-commit] git commit -m a
        deny [gemini.npm-publish-unpublish] npm --silent publish
        allow npm test
        deny [gemini.zap-0-9] zap 12
        allow zap a
        deny [gemini.command-zop] zop
        allow zop a
        allow ls",
    );
    assert_eq!(world.refusal("git log").message, "Use jj.");
    assert_eq!(omitted, ["ls"]);
}

#[test]
fn opencode_rules_yield_to_a_later_one() {
    let (world, omitted) = import(
        RuleFormat::Opencode,
        r#"{"permission": {"edit": "deny", "bash": {
            "zip *": "deny",
            "*": "allow",
            "git diff *": "allow",
            "git *": "ask",
            "git push*": "deny",
            "git status*": "allow",
            "git push --dry-run": "allow",
            "za? *": "Deny"
        }}}"#,
    );
    world.checks(
        "allow zip a
        ask [opencode.git] git diff
        allow git status -s
        deny [opencode.git-push] git -C . push
        allow git push --dry-run
        deny [opencode.git-push] git push --dry-run --no-dry-run
        deny [opencode.za] zap
        allow zapp",
    );
    assert_eq!(omitted, ["zip *"]);
}

#[test]
fn opencode_rules_can_be_a_list() {
    let (world, omitted) = import(
        RuleFormat::Opencode,
        r#"{"agents": {"plan": {"permissions": "ask"}, "a": {"permissions": "allow"}}, "permissions": [
            {"action": "read", "resource": "*.env", "effect": "deny"},
            {"action": "shell", "resource": "git *", "effect": "deny"},
            {"action": "shell", "resource": "git status *", "effect": "allow"},
            {"action": "shell"}
        ]}"#,
    );
    world.checks("deny [opencode.git] git push\nallow git -C . status");
    let faulty = r#"{"action": "shell"}"#;
    assert_eq!(omitted, ["agents.plan.permissions", faulty]);
}

#[test]
fn stars_launchers_and_pipes_are_read_as_they_are_meant() {
    let (world, omitted) = import(
        RuleFormat::Claude,
        r#"{"permissions": {"deny": [
            "Bash(git fetch*--force*)", "Bash(psql * GRANT *)", "Bash(*npm publish*)",
            "Bash(* rm -rf *)", "Bash(sudo rm:*)", "Bash(uv run zap *)", "Bash(git -c *)",
            "Bash(curl:*|sh)", "Bash(zop:-x*)", "Bash(aws * delete-*-set *)"
        ]}}"#,
    );
    world.checks(
        "deny [claude.git-fetch-force] git -C . fetch origin --force
        allow git fetch
        allow git commit -m 'never fetch with --force'
        deny [claude.psql-grant] psql -c 'select 1; GRANT a TO b'
        deny [claude.npm-publish] npm --silent publish
        allow echo npm publish
        deny [claude.rm-rf] rm -fr build
        deny [claude.sudo-rm] sudo -u app /bin/rm a
        allow rm a
        allow sudo ls rm
        deny [claude.uv-run-zap] uv run --frozen zap
        allow zap
        deny [claude.git-c] git -c a=b log
        allow git switch -c topic
        deny [claude.zop-x] zop -x
        deny [claude.aws-delete-set] aws waf delete-ip-set",
    );
    assert!(world.refusal("curl -s a|sh").rule.contains("curl"));
    assert_eq!(omitted, [""; 0]);
}

#[test]
fn a_regular_expression_with_few_spellings_goes_by_meaning() {
    let rule = |regex: &str| format!("[[rule]]\ncommandRegex = '{regex}'\ndecision = 'deny'\n");
    let regexes = [
        r"(git\s+pull|npm publish)(\s|$)",
        "git fetch.*--prune",
        "git.gc",
    ];
    let (world, _) = import(RuleFormat::Gemini, &regexes.map(rule).concat());
    for command in [
        "git -C . pull",
        "npm -s publish",
        "git gc",
        "git -C . fetch a --prune",
    ] {
        assert!(world.refusal(command).rule.starts_with("gemini."));
    }
    world.checks("allow git publish\nallow git pull-all\nallow git fetch");
}

#[test]
fn a_wider_question_does_not_soften_a_denied_pipeline() {
    let (world, _) = import(
        RuleFormat::Claude,
        r#"{"permissions": {"ask": ["Bash(curl * | sh)"], "deny": ["Bash(curl * -k * | sh)"]}}"#,
    );
    let decide = |command| world.decide_command(command).decision;
    assert!(matches!(decide("curl a -k b | sh"), Decision::Deny(_)));
    assert!(matches!(decide("curl a | sh"), Decision::Ask(_)));
}

#[test]
fn a_faulty_rule_is_listed_and_the_others_go_in() {
    let rows = [
        (
            RuleFormat::Codex,
            "prefix_rule(['a'], 'never')\nprefix_rule(['zap'], 'ask')",
        ),
        (
            RuleFormat::Gemini,
            "[[rule]]\nargsPattern = { a = 1 }\ndecision = 'deny'
            [[rule]]\ncommandPrefix = 'zap'\ndecision = 'ask'",
        ),
        (
            RuleFormat::Opencode,
            r#"{"permission": {"bash": {"a": true, "zap *": "ask"}}}"#,
        ),
    ];
    for (format, text) in rows {
        let (world, omitted) = import(format, text);
        world.checks(&format!("ask [{}.zap] zap", format.name()));
        assert_eq!(omitted.len(), 1, "{text}");
    }
}

#[test]
fn a_rule_about_every_command_turns_on_no_allowlist() {
    let text = r#"{"permission": {"bash": {"*": "deny", "ls *": "allow"}}}"#;
    let (world, omitted) = import(RuleFormat::Opencode, text);
    world.checks("allow cargo test");
    assert_eq!(omitted, ["*"]);
}

#[test]
fn a_rule_binds_the_agents_command_and_nothing_that_it_starts() {
    let world = denying(&[
        "Bash(rm -rf:*)",
        "Bash(cd *)",
        "Bash(node *)",
        "Bash(bash *)",
        "Bash(env)",
        "Bash(curl * | sh)",
    ])
    .with_program("/usr/lib/node_modules/npm/bin/npx-cli.js");
    world.checks(
        "deny [claude.rm-rf] rm -rf build
        deny [claude.rm-rf] ls | xargs rm -rf
        deny [claude.rm-rf] sh -c 'rm -rf build'
        deny [claude.cd] cd src
        deny [claude.bash] bash job.sh",
    );
    world.execs(
        "deny [claude.rm-rf] bash -c '$x' >> rm -rf build
        deny [claude.rm-rf] bash -c '$x' >> timeout 5 rm -rf build >> rm -rf build
        deny [claude.rm-rf] @claude >> bash -c '$x' >> rm -rf build
        deny [claude.rm-rf] @python3.11 agent.py >> sh -c '$x' >> rm -rf build
        deny [claude.rm-rf] @python3.11 agent.py >> rm -rf build
        deny [claude.rm-rf] @node /usr/lib/node_modules/npm/bin/npx-cli.js agent >> sh -c agent >> node agent.js >> bash -c '$x' >> rm -rf build
        deny [claude.rm-rf] tmux >> bash -i >> rm -rf build
        deny [claude.rm-rf] bash -c '. ./setup.sh; x=rm; $x -rf build' >> rm -rf build
        deny [claude.cd] @claude >> bash -c 'cd src'
        deny [claude.curl-sh] @claude >> bash -c 'curl x | sh'
        allow @claude >> bash -c ls
        allow @claude >> rm -rf build
        allow @claude >> bash -c x >> npm run clean >> sh -c 'cd src && rm -rf dist'
        allow @claude >> bash -c x >> npm run setup >> sh -c 'curl x | sh'
        allow @claude >> bash -c x >> npm run clean >> sh -c x >> rm -rf dist
        allow @claude >> bash -c x >> bash clean.sh >> rm -rf dist
        allow @claude >> bash -c x >> sh >> rm -rf dist
        allow @claude >> bash -c x >> python3.11 build.py >> sh -c 'rm -rf dist'
        allow @python3.11 agent.py >> bash -c x >> python3.11 build.py >> sh -c 'rm -rf dist'
        allow @make clean >> sh -c 'rm -rf dist'
        allow bash -c '. ./setup.sh' >> rm -rf dist
        allow bash -lc ls >> rm -rf dist",
    );
}

#[test]
fn a_harnesss_wrapper_and_hooks_are_not_the_agents() {
    let world = denying(&[
        "Bash(eval:*)",
        "Bash(source:*)",
        "Bash(pwd:*)",
        "Bash(trap:*)",
        "Bash(exec:*)",
        "Bash(bash:*)",
        "Bash(zap:*)",
        "Edit(//tmp/**)",
    ]);
    let wrapped = |command: &str| {
        format!(
            "source s 2>/dev/null || true && eval '{command}' < /dev/null && pwd -P >| /tmp/cwd"
        )
    };
    let others = [
        |command: &str| {
            format!("shopt -u promptvars x; (\ntrap 'jobs -p > /tmp/j' EXIT\n{command}\n)")
        },
        |command: &str| format!("__CODEX_SNAPSHOT_A=1; . s; exec /bin/bash -c '{command}'"),
    ];
    for wrap in [wrapped, others[0], others[1]] {
        assert_eq!(world.decide_command(&wrap("ls")).decision, Decision::Allow);
        for name in ["eval", "source", "pwd", "zap"] {
            let refusal = world.refusal(&wrap(&format!("{name} ls")));
            assert_eq!(refusal.rule, format!("claude.{name}"));
        }
    }
    assert_eq!(
        world.refusal(&format!("zap; {}", wrapped("ls"))).rule,
        "claude.zap"
    );
    world.execs(&format!(
        "allow @claude >> bash -c \"_srt_sock=a; bash -c x; {}\" >> zap",
        wrapped("ls")
    ));
    let in_hook = world.with(|host| host.with_var("CLAUDE_PROJECT_DIR", "/home/me/app"));
    in_hook.execs(&format!(
        "allow @claude >> sh -c 'zap done'
        deny [claude.zap] @claude >> bash -c \"{}\" >> zap",
        wrapped("$x")
    ));
}

#[test]
fn an_entry_about_devices_lets_output_be_thrown_away() {
    denying(&["Bash(> /dev/*)", "Bash(* >> /dev/*)"]).checks(
        "allow ls >/dev/null
        allow ls > /dev/null 2>&1 | cat
        allow echo a >> /dev/stderr
        deny [claude.dev] echo a > /dev/kmsg",
    );
}

#[test]
fn file_entries_bind_the_agents_own_reads_and_edits() {
    let file = Entry::File { executable: false };
    let world = denying(&[
        "Read(./.env)",
        "Read(.env.*)",
        "Read(!.env.example)",
        "Read(~/.aws/**)",
        "Read(secrets/**)",
        "Read(*.pem)",
        "Read(/docs/draft)",
        "Read(//etc/shadow)",
        "Edit(~/.ssh/**)",
        "Write(package-lock.json)",
        "Edit(//dev/**)",
    ])
    .with(|host| {
        host.with_entry("/home/me/app/.env", file.clone())
            .with_entry("/home/me/app/src/a.rs", file.clone())
            .with_entry("/home/me/app/build/a.pem", file.clone())
            .with_entry("/home/me/.aws", Entry::Folder)
            .with_entry("/home/me/app/src/.link", Entry::Symlink("../.env".into()))
    });
    world.checks(
        "deny [claude.reads] cat .env
        deny [claude.reads] cat src/.link
        deny [claude.reads] cd src && head -n 3 api/.env
        deny [claude.reads] wc -l < .env
        deny [claude.reads] while read a; do :; done < .env
        deny [claude.reads] grep KEY .en*
        deny [claude.reads-2] cat build/*
        deny [claude.reads] cp .env.local /tmp/a
        deny [claude.reads] dd if=.env
        deny [claude.reads] cat .env.example .env
        deny [claude.reads-2] ls ~/.aws
        deny [claude.reads-2] grep -r a src/secrets
        deny [claude.reads-2] sed -n 1p docs/draft/a
        deny [claude.reads-2] cat /etc/shadow
        allow cat .env.example README
        allow cp .env.example .env
        allow cat src/*
        allow cat src/docs/draft
        allow cat ../other/.env
        allow grep -r .env src
        allow tar czf a.tgz --exclude .env src
        allow echo .env >> .gitignore
        allow ls -l .env
        allow node --env-file .env app.js
        allow ssh -i ~/.aws/key host cat .env
        deny [claude.edits] echo a >> ~/.ssh/config
        deny [claude.edits] rm -r ~/.ssh
        deny [claude.edits] touch ~/.ssh/a
        deny [claude.edits] sed -i s/a/b/ package-lock.json
        deny [claude.edits] mv a web/package-lock.json
        deny [claude.edits] echo a > /dev/kmsg
        allow ls > /dev/null 2> /dev/stderr
        allow sed s/a/b/ package-lock.json
        allow npm install",
    );
    world.execs(
        "deny [claude.reads] bash -c '$x' >> cat .env
        allow bash -c x >> bash start.sh >> cat .env
        allow bash -c x >> npm run reset >> sh -c 'rm package-lock.json'",
    );
    let by_tool = |access, path: &str| {
        let context = world.context(&world.host);
        written(
            &world
                .policy
                .decide_file_tool(access, path.as_ref(), &context),
        )
    };
    assert_eq!(
        by_tool(FileAccess::Read, "/home/me/app/src/.link"),
        "deny [claude.reads]"
    );
    assert_eq!(
        by_tool(FileAccess::Edit, "/home/me/app/../.ssh/a"),
        "deny [claude.edits]"
    );
    assert_eq!(by_tool(FileAccess::Read, "/home/me/.ssh/a"), "allow");
}

#[test]
fn other_harnesses_file_entries_keep_their_order_and_wildcards() {
    let (world, omitted) = import(
        RuleFormat::Opencode,
        r#"{"permission": {
            "read": {"*": "allow", "*.env*": "deny", "*.env.example": "allow", "*app*": "deny"},
            "edit": {"db/*.sql": "ask"},
            "external_directory": {"*": "ask", "~/.ssh/*": "deny"}
        }}"#,
    );
    world.checks(
        "deny [opencode.reads] cat src/prod.env
        deny [opencode.reads] cat ../.env
        allow cat .env.example README
        ask [opencode.edits] rm db/old/a.sql
        allow rm a.sql
        deny [opencode.edits-2] rm ~/.ssh/a",
    );
    assert_eq!(omitted, ["external_directory: *"]);

    let rule = |tool: &str, regex: &str| {
        format!("[[rule]]\ntoolName = '{tool}'\nargsPattern = '{regex}'\ndecision = 'deny'\n")
    };
    let rules = [
        rule("read_file", r#"\.env""#),
        rule("replace", r#""file_path":"[^"]*\.(pem|key)""#),
    ];
    import(RuleFormat::Gemini, &rules.concat()).0.checks(
        "deny [gemini.reads] cat .env
        allow cat .envrc
        deny [gemini.edits] rm src/a.key
        allow cat a.key",
    );
}

#[test]
fn a_tool_that_is_denied_as_a_whole_binds_the_workspace() {
    denying(&["Edit"]).checks(
        "deny [claude.edits] echo a > src/a.rs
        allow make > /tmp/log 2> /dev/null
        allow cat src/a.rs",
    );
    let text = r#"{"permissions": {"deny": ["Read", "NotebookEdit"], "ask": ["Edit"]}}"#;
    let (world, omitted) = import(RuleFormat::Claude, text);
    world.checks("allow cat a > b");
    assert_eq!(omitted, ["Read", "NotebookEdit", "Edit"]);

    let text = r#"{"permission": {"edit": {"*": "deny", "docs/*": "allow"}}}"#;
    let (world, _) = import(RuleFormat::Opencode, text);
    world.checks("deny [opencode.edits] rm src/a\nallow rm docs/a");
}

#[test]
fn an_external_directory_is_never_the_workspace() {
    for outside in ["*", "~/*"] {
        let rules = serde_json::json!({outside: "deny", "~/lib/*": "allow"});
        let text = format!(r#"{{"permission": {{"external_directory": {rules}}}}}"#);
        let (world, omitted) = import(RuleFormat::Opencode, &text);
        world.checks(
            "deny [opencode.reads] cat ~/notes
            deny [opencode.edits] rm ../other/a
            allow cat src/a ~/lib/a > b 2> /dev/null",
        );
        assert_eq!(omitted, [""; 0]);
    }
}

#[test]
fn geminis_file_tools_are_told_apart() {
    let text = r#"rule = [
        { toolName = "glob", decision = "allow", priority = 9 },
        { toolName = "read_file", argsPattern = '\.env"', decision = "deny" },
        { toolName = "*", argsPattern = '\.pem"', decision = "deny" },
        { toolName = "grep_search", decision = "deny" },
        { toolName = ["write_file", "replace"], argsPattern = 'v\d+', decision = "allow", priority = 9 },
        { toolName = ["write_file", "replace"], decision = "deny" },
        { toolName = ["write_file", "replace"], pathPattern = "a", decision = "deny" },
    ]"#;
    let (world, omitted) = import(RuleFormat::Gemini, text);
    world.checks(
        "deny [gemini.reads] cat .env
        deny [gemini.edits] rm a.pem b
        allow grep a src/b > c",
    );
    assert_eq!(
        omitted,
        ["grep_search: .*", "write_file: .*", "write_file: .*"]
    );
}

#[test]
fn a_path_with_one_slash_starts_where_its_settings_are() {
    let files = |name: &str| RuleFiles {
        groups: vec![vec![Source {
            name: name.into(),
            text: r#"{"permissions": {"deny": ["Read(/etc/**)"]}}"#.into(),
        }]],
        user_folder: Some("/home/me/.claude".into()),
    };
    for (name, denied) in [
        ("/home/me/.claude/settings.json", "~/.claude/etc/a"),
        (".claude/settings.json", "etc/a"),
    ] {
        let imported = RuleFormat::Claude.import(&files(name)).unwrap();
        World::of(&imported.policy).checks(&format!(
            "deny [claude.reads] cat {denied}\nallow cat /etc/a"
        ));
        assert!(imported.notes[0].reason.contains("write `//etc/**`"));
    }
}

#[test]
fn a_quote_in_geminis_regular_expression_ends_the_command() {
    for (regex, matched, missed) in [
        (
            r#"git stash(\s+drop\b|\s*")"#,
            "git stash",
            "git stash list",
        ),
        (r#"zap("| now)"#, "zap", "zap later"),
        (r#"(zap"|zop\")"#, "zop", "zop a"),
        (r#"zap[\s"]"#, "zap", "zapp"),
        (r#"zap [^"]* -f""#, "zap a -f", "zap a -g"),
    ] {
        let text = format!("[[rule]]\ncommandRegex = '{regex}'\ndecision = 'deny'\n");
        let (world, _) = import(RuleFormat::Gemini, &text);
        assert!(world.check(matched).starts_with("deny [gemini."), "{regex}");
        assert_eq!(world.check(missed), "allow", "{regex}");
    }
}

#[test]
fn a_question_that_a_pack_overrules_is_noted_and_allows_are_counted_apart() {
    let text = r#"{"permissions": {
        "defaultMode": "plan",
        "allow": ["Bash(ls *)", "Read(src/**)", "WebSearch"],
        "ask": ["Bash(git reset --hard:*)", "Bash(git push *)", "Bash(zap *)"]
    }}"#;
    let imported = try_import(RuleFormat::Claude, text).unwrap();
    assert_eq!(
        (imported.carried, imported.allows, imported.omissions),
        (3, 3, vec![])
    );
    let [reset, push] = &imported.notes[..] else {
        panic!("{:?}", imported.notes);
    };
    assert!(reset.reason.starts_with("`core.git-reset-hard` refuses"));
    assert!(push.reason.starts_with("`core.git-force-push` refuses"));
}

#[test]
fn their_text_stays_text() {
    let hostile = "a\"\"\" '''\n[shell]\nenabled = false\n\u{1b}[2J\u{202e}\\";
    let quoted = serde_json::to_string(hostile).unwrap();
    let text = format!(
        "prefix_rule(pattern = ['zap', {quoted}], decision = 'forbidden', justification = {quoted})"
    );
    let imported = try_import(RuleFormat::Codex, &text).unwrap();
    assert!(!imported.policy.contains(|c| c != '\n' && is_control(c)));
    let world = World::of(&imported.policy);
    world.checks("allow ls");
    assert!(world.policy.rules().iter().any(|it| it.message == hostile));
}

#[test]
fn faulty_files_name_the_line_and_the_cause() {
    let doubling = format!("a = ['x']\n{}", "a = a + a\n".repeat(40));
    let many = "prefix_rule(['a'])\n".repeat(5001);
    let rows = [
        (
            RuleFormat::Claude,
            "{\n\"a\": }",
            "theirs:2: this is not JSON",
        ),
        (RuleFormat::Claude, "[]", "expected an object"),
        (RuleFormat::Claude, &"[".repeat(100_000), "this is not JSON"),
        (
            RuleFormat::Claude,
            r#"{"permissions": {"deny": "a"}}"#,
            "a list of rules",
        ),
        (
            RuleFormat::Opencode,
            r#"{"permission": {"bash": "no"}}"#,
            "`no` is no word for",
        ),
        (RuleFormat::Gemini, "[[rule]]\npriority = 1", "`decision`"),
        (
            RuleFormat::Codex,
            "\nprefix_rule(['a'",
            "theirs:2: this is not Starlark",
        ),
        (
            RuleFormat::Codex,
            "prefix_rule(['a'], 'never')",
            "`never` is no word for",
        ),
        (
            RuleFormat::Codex,
            "prefix_rule(pattern = [])",
            "`pattern` is missing",
        ),
        (RuleFormat::Codex, &doubling, "limit of 64 MiB"),
        (RuleFormat::Codex, &many, "limit of 5000"),
    ];
    for (format, text, expected) in rows {
        let error = try_import(format, text).unwrap_err();
        assert!(error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn what_the_sandbox_lets_nothing_read_is_hidden() {
    let settings = |more: &str| {
        let denied = r#""denyRead": ["~/.aws", "./keys", "//etc/app.key", "~/"]"#;
        format!(r#"{{"sandbox": {{"enabled": true, "filesystem": {{{denied}{more}}}}}}}"#)
    };
    let (world, omitted) = import(RuleFormat::Claude, &settings(""));
    assert_eq!(omitted, ["~/"]);
    world.checks(
        "
        hide:~/.aws cat ~/.aws/credentials
        hide:$WORKSPACE/keys cat keys/a
        hide:/etc/app.key cat /etc/app.key
        ",
    );
    let (world, omitted) = import(RuleFormat::Claude, &settings(r#", "allowRead": ["."]"#));
    assert_eq!((world.policy.hides_files(), omitted.len()), (false, 4));
}
