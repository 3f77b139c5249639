//! The variables that a question is bound to, as shell text foretells them.

use execgate_policy::Decision;

use crate::world::{World, world};

const DOTENV: &str = "# PGPORT=0\r\nexport PGHOST='p q' # far\r\nPGPORT=1\nPGUSER=you\n";

fn machine() -> World {
    world("").with(|host| {
        let host = host.with_var("PGUSER", "me").with_var("PGAPPNAME", "idle");
        host.with_var("SPARE", "far")
            .with_file("/home/me/app/p.env", DOTENV)
    })
}

/// How sure the last invocation's variables are, and then those.
fn target(decision: &Decision) -> String {
    let asked = decision.rule().unwrap().asked.last().unwrap();
    let variables = asked.variables.iter();
    let variables = variables.map(|(name, value)| format!(" {name}={}", value.display()));
    format!("{:?}{}", asked.foresight, String::from_iter(variables))
}

#[test]
fn every_way_to_set_one_is_followed_or_left_to_the_exec() {
    let table = "
        Sure PGUSER=me | dropdb a
        Sure PGUSER=me | OTHER=1; if x; then MORE=2; fi; PAGER=cat dropdb a
        Sure PGHOST=p PGUSER=me | PGHOST=p dropdb a
        Sure PGUSER=you | PGUSER=you nice sh -c 'timeout 5 dropdb a'
        Sure PGHOST=p PGUSER=me | PGHOST=o env PGHOST=p dropdb a
        Sure PGHOST=p | env -i PGHOST=p dropdb a
        Sure | env -u PGUSER dropdb a
        Sure PGUSER=me | PGHOST=p true; (export PGPORT=1); sh -c 'export PGPORT=2'; dropdb a
        Sure PGHOST=p PGUSER=me | f() { dropdb a; }; PGHOST=p f
        Sure PGUSER=me | ssh far 'export PGHOST=p; dropdb a'
        Sure PGUSER=me | source /h/.claude/shell-snapshots/snapshot-bash-1.sh && eval 'dropdb a'
        Sure PGHOST=p PGUSER=me | echo 'drop table t' | PGHOST=p psql
        Sure PGUSER=me SPARE=far | echo 'drop table t' | psql -h $SPARE
        Sure | PGHOST=p GIT_PAGER=cat env -u PGHOST -u PGUSER dropdb a
        Likely PGHOST=p PGUSER=me | export PGHOST=p && dropdb a
        Likely PGHOST=p PGUSER=me | PGHOST=o eval 'export PGHOST=p; dropdb a'
        Likely | unset PGUSER; dropdb a
        Likely PGUSER=me | npx prisma migrate reset
        Likely NODE_ENV=p PGUSER=me | cross-env NODE_ENV=p prisma migrate reset
        Likely PGUSER=me | . venv/bin/activate; python -m alembic downgrade base
        Likely | unset PGUSER; sudo dropdb a
        Open PGUSER=me | sudo dropdb a
        Open PGUSER=me | source .env && npx prisma migrate reset
        Open PGUSER=me | eval \"$(direnv export bash)\"; dropdb a
        Open PGUSER=me | export $(cat .env); dropdb a
        Open PGUSER=me | dotenv -e prod -- dropdb a
        Open PGHOST=p q PGUSER=you | . ./p.env; dropdb a
        Open PGHOST=p q PGPORT=1 PGUSER=you | set -a; source p.env; dropdb a
        Open PGUSER=me | read PGHOST; dropdb a
        Open PGHOST=p PGUSER=me | PGHOST=p; dropdb a
        Open PGHOST=p PGUSER=me | declare -x PGHOST=p; dropdb a
        Open PGHOST=p PGUSER=me | if x; then export PGHOST=p; fi; dropdb a
        Open PGHOST=$SPARE PGUSER=me SPARE=far | PGHOST=$SPARE dropdb a";
    let world = machine();
    let rows = table.lines().filter_map(|row| row.trim().split_once(" | "));
    let wrong = rows.filter_map(|(expected, command)| {
        let found = target(&world.decide_command(command).decision);
        (found != expected).then(|| format!("{expected} | {command}\n    got {found}\n"))
    });
    assert_eq!(String::from_iter(wrong), "");
}

#[test]
fn piped_text_is_bound_to_the_whole_of_a_sourced_file() {
    let decided = machine().decide_command("source p.env; echo 'drop table t' | psql");
    assert_eq!(
        target(&decided.decision),
        format!("Sure PGHOST=p q PGUSER=you p.env:(contents)={DOTENV} p.env:PGPORT=1")
    );
}

#[test]
fn an_exec_has_its_own_and_a_local_rule_has_none() {
    assert_eq!(target(&machine().exec("dropdb a")), "Sure PGUSER=me");
    let mut world = machine();
    world.policy.expect_nothing_kept();
    assert_eq!(target(&world.exec("git stash drop")), "Sure");
}

#[test]
fn a_flood_of_assignments_hides_none() {
    let command = "A=1; ".repeat(1000) + "PGHOST=p dropdb a";
    let found = target(&machine().decide_command(&command).decision);
    assert_eq!(found, "Open PGUSER=me");
}

#[test]
fn the_clients_own_variables_count() {
    let names = "AWS_CREDENTIAL_FILE AWS_IGNORE_CONFIGURED_ENDPOINT_URLS AWS_CONTAINER_CREDENTIALS_FULL_URI
        CLOUDSDK_COMPOSER_LOCATION CLOUDSDK_RUN_CLUSTER CLOUDSDK_RUN_NAMESPACE CLOUDSDK_SPANNER_INSTANCE
        CLOUDSDK_ARTIFACTS_REPOSITORY CLOUDSDK_CORE_UNIVERSE_DOMAIN CLOUDSDK_API_ENDPOINT_OVERRIDES_SQL
        CLOUDSDK_AUTH_ACCESS_TOKEN CLOUDSDK_AUTH_ACCESS_TOKEN_FILE AZURE_CLOUD_NAME AZURE_DEFAULTS_LOCATION
        ARM_CLOUD_METADATA_URL PGSYSCONFDIR DSN MARIADB_HOME MARIADB_UNIX_PORT MARIADB_GROUP_SUFFIX
        MYSQL_TEST_LOGIN_FILE REDIS_PORT REDIS_DB LINODE_CLI_CONFIG LINODE_CLI_API_HOST LINODE_CLI_OBJ_ACCESS_KEY";
    let world = world("");
    for name in names.split_whitespace() {
        let decided = world.decide_command(&format!("{name}=a dropdb a"));
        assert_eq!(target(&decided.decision), format!("Sure {name}=a"));
    }
}
