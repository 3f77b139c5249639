//! The git rules are about what the agent decides, and not about an installed tool's own work.

use execgate_policy::{Entry, MemoryHost};

use crate::world::{World, world};

/// In a row, `RESET` is `git reset --hard` and `APP` is the workspace.
#[track_caller]
fn execs(world: &World, table: &str) {
    let table = table
        .replace("RESET", "git reset --hard")
        .replace("APP", "/home/me/app");
    world.execs(&table.replace("agent ", "deny [core.git-reset-hard] "));
}

fn with_tools(shell: &str) -> World {
    let scripts = [
        "/home/me/app/node_modules/lint-staged/bin/lint-staged.js",
        "/home/me/app/node_modules/jest/bin/jest.js",
        "/home/me/app/.venv/bin/pip",
        "/home/me/app/.venv/bin/pytest",
        "/home/me/app/scripts/own",
        "/home/me/.local/bin/release",
        "/home/me/.pyenv/shims/python",
        "/usr/lib/node_modules/npm/bin/npm-cli.js",
        "/usr/lib/git-core/git-filter-branch",
        "/usr/bin/parallel",
        "/tmp/own",
    ];
    let link = |target: &str| Entry::Symlink(target.into());
    world(shell).with(|host| {
        let add = |host: MemoryHost, script| host.with_script(script, "/bin/sh");
        scripts
            .into_iter()
            .fold(host, add)
            .with_file("/home/me/app/.venv/pyvenv.cfg", "")
            .with_file("/home/me/app/deploy.py", "")
            .with_file("/home/me/app/src/shop/__main__.py", "")
            .with_entry(
                "/home/me/app/node_modules/.bin/lint-staged",
                link("../lint-staged/bin/lint-staged.js"),
            )
            .with_entry(
                "/home/me/app/node_modules/.bin/own",
                link("../../scripts/own"),
            )
    })
}

#[test]
fn an_installed_tools_own_work_runs() {
    execs(
        &with_tools(""),
        r"
        allow bash -c x >> git commit >> node node_modules/.bin/lint-staged >> RESET HEAD
        allow @claude >> bash -c x >> node 'npm run x' >> sh -c x >> node APP/node_modules/.bin/lint-staged >> RESET
        allow APP/node_modules/lint-staged/bin/lint-staged.js >> 'lint staged=node' '' >> RESET
        allow python3.11 .venv/bin/pip install -e git+file:///lib >> RESET -q
        allow @python3.11 -W ignore -m pip install -c pins >> RESET -q
        allow python3.11 -m build >> git clean -fdx
        allow python3.11 -m ghp_import --push --force site >> git push origin gh-pages --force
        allow APP/.venv/bin/uv pip install x >> RESET
        allow /opt/cmake/bin/cmake -P build/update.cmake >> git --git-dir=.git reset --hard
        allow git filter-branch >> sh /usr/lib/git-core/git-filter-branch --tree-filter x >> git clean -dfx
        allow bash /home/me/.local/bin/release >> xargs git >> env git >> RESET
        allow node /home/me/.local/bin/release minor >> sh -c 'RESET HEAD~1'
        allow @claude >> bash -c x >> ruby3.1 /home/me/.local/bin/release >> bash -c x >> RESET
        allow @bash -c x >> @node /home/me/.local/bin/release >> sh -c x >> RESET
        allow @bash -c x >> php8.2 /home/me/.local/bin/release >> sh -c x >> RESET
        ",
    );
}

#[test]
fn the_agents_own_code_is_refused() {
    execs(
        &with_tools(""),
        r"
        agent bash -c x >> RESET
        agent bash >> RESET
        agent python3.11 -c code /home/me/.local/bin/release >> RESET
        agent python3.11 - >> RESET
        agent /home/me/.pyenv/shims/python >> python3.11 >> RESET
        agent /home/me/.pyenv/shims/python deploy.py >> python3.11 deploy.py >> RESET
        agent node -e code >> sh -c x >> RESET
        agent awk 'BEGIN { system(x) }' >> sh -c x >> RESET
        agent python3.11 -m deploy >> RESET
        agent python3.11 -m shop >> RESET
        agent python3.11 gone.py >> RESET
        agent node node_modules/.bin/own >> RESET
        agent 'lint-staged=node' '' >> RESET
        agent sh /tmp/own >> RESET
        agent /tmp/bin/tool >> RESET
        agent APP/target/debug/tool >> RESET
        agent cargo run >> /home/me/.cache/target/debug/tool >> RESET
        agent node node_modules/.bin/lint-staged >> sh scripts/own >> RESET
        agent @claude >> RESET
        agent /bin/sh -c 'RESET'
        agent /bin/sh -c '$x' >> RESET
        agent /bin/sh -c 'RESET' >> RESET
        agent @node /usr/lib/node_modules/npm/bin/npm-cli.js >> sh -c x >> node /home/me/.local/bin/release >> sh -c x >> RESET
        agent @bash /home/me/.pyenv/shims/python >> @python3.11 /home/me/.local/bin/release >> sh -c x >> RESET
        agent @python3.11 /home/me/.local/bin/release >> sh -c x >> RESET
        agent @uv run release >> python3.11 /home/me/.local/bin/release >> sh -c x >> RESET
        agent @sh -c x >> python3.11 /home/me/.local/bin/release >> bash -c x >> RESET
        ",
    );
}

#[test]
fn a_launcher_lends_no_standing() {
    execs(
        &with_tools(""),
        r"
        agent /usr/lib/node_modules/npm/bin/npm-cli.js >> 'npm run x=node' '' >> sh -c 'RESET'
        agent node /usr/lib/node_modules/npm/bin/npm-cli.js exec >> sh -c x >> RESET
        agent uv run git >> RESET
        agent bash -c x >> xargs git >> RESET
        agent git x >> RESET
        agent node node_modules/.bin/lint-staged >> git x >> sh -c x >> RESET
        agent python3.11 -m pip install . >> make >> RESET
        agent python3.11 .venv/bin/pytest >> RESET
        agent python3.11 -m unittest >> RESET
        agent node APP/node_modules/jest/bin/jest.js >> RESET
        agent perl /usr/bin/parallel >> sh -c x >> RESET
        agent sqlite3 db >> sh -c x >> RESET
        agent /opt/unheard-of --each 'cd a && RESET $x' >> sh -c x >> RESET HEAD
        agent /opt/wrapper reset --hard >> RESET
        ",
    );
}

#[test]
fn a_command_in_a_tools_settings_is_the_agents() {
    let world = with_tools("").with(|host| {
        host.with_file("/home/me/app/.lintstagedrc", r#"{"*": "git reset --hard"}"#)
            .with_file("/home/me/app/steps.yml", "run: [git, reset, --hard]")
            .with_file(
                "/home/me/app/pyproject.toml",
                "# pip\n[tool.poe.tasks]\na = 'git reset --hard'",
            )
    });
    execs(
        &world,
        r"
        agent node node_modules/.bin/lint-staged >> RESET a.js
        agent /opt/runner --file=steps.yml >> RESET
        agent /opt/poe a >> RESET
        allow node node_modules/.bin/lint-staged >> git -c submodule.recurse=false reset --hard HEAD
        allow python3.11 -m pip install x >> RESET -q abc
        allow /opt/runner >> RESET
        ",
    );
}

#[test]
fn a_policys_own_rules_hold_for_tools() {
    let rule = "[[rule]]\nid = 'r'\nmessage = 'm'\nprogram = 'git'\nsubcommand = 'reset'";
    execs(&with_tools(rule), "deny [r] python3.11 -m pip >> RESET");
    execs(
        &with_tools(""),
        "deny [core.delete] python3.11 -m pip >> rm -rf .git",
    );
}

#[test]
fn a_clone_in_a_temp_folder_may_be_reset() {
    let world = world("").with(|host| {
        host.with_entry("/tmp/clone/.git", Entry::Folder)
            .with_entry("/tmp/clone/src", Entry::Folder)
            .with_entry("/tmp/link", Entry::Symlink("/home/me/app".into()))
    });
    world.checks(
        r#"
        allow git -C /tmp/clone reset --hard origin/main; git -C /tmp -C clone/src clean -fdx
        allow cd /tmp/clone && git reset --hard && git clean -fd
        allow git --git-dir=/tmp/clone/.git --work-tree /tmp/clone reset --hard
        allow GIT_DIR=/tmp/clone/.git GIT_WORK_TREE=/tmp/clone git reset --hard
        defer d=$(mktemp -d); git clone . "$d"; git -C "$d" reset --hard
        deny [core.git-reset-hard] git -C "$d" reset --hard
        deny [core.git-reset-hard] git submodule foreach git reset --hard > /tmp/log
        deny [core.git-reset-hard] git -C /tmp/link reset --hard
        deny [core.git-reset-hard] git -C /tmp/clone/../../home/me/app reset --hard
        deny [core.git-reset-hard] git -C ~/notes reset --hard
        deny [core.git-reset-hard] git --git-dir=/tmp/clone/.git reset --hard
        deny [core.git-reset-hard] git -C /tmp/clone --work-tree ~/app reset --hard
        deny [core.git-reset-hard] git -C /tmp/clone -c core.worktree=/home/me/app reset --hard
        deny [core.git-reset-hard] GIT_WORK_TREE=~/app git -C /tmp/clone reset --hard
        deny [core.git-reset-hard] env GIT_DIR=/home/me/app/.git nice git -C /tmp/clone reset --hard
        deny [core.git-reset-hard] (cd /tmp/clone); git reset --hard
        deny [core.git-reset-hard] ssh host git -C /tmp/clone reset --hard
        deny [core.git-force-push] git -C /tmp/clone push -f
        "#,
    );
    let mut world = world.with(|host| host.with_cwd("/tmp/clone"));
    world.execs("allow git reset --hard");
    world.workspace = "/tmp/clone/src".into();
    world.execs("deny [core.git-reset-hard] git reset --hard");
    world.workspace = "/home/me/app".into();
    let world = world.with(|host| host.with_var("GIT_WORK_TREE", "/home/me/app"));
    world.execs("deny [core.git-reset-hard] git reset --hard");
}
