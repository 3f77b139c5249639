//! SQL statements and Redis commands.

use crate::world::world;

#[track_caller]
fn checks(table: &str) {
    let table = table
        .replace("[drop]", "[database.drop]")
        .replace("[rows]", "[database.every-row]");
    world("packs = ['database']").checks(&table);
}

#[test]
fn statements_are_found_wherever_a_client_takes_them() {
    checks(
        r#"
        deny [rows] psql -c 'DELETE FROM users' shop
        deny [drop] mysql shop -e'drop table t'
        deny [drop] mysql -Ne'drop table t'
        deny [drop] mariadb --execute='select 1; DROP DATABASE shop'
        deny [drop] psql -Atc 'select 1' -c 'truncate only "T"'
        deny [drop] clickhouse-client -q 'ALTER TABLE e DROP PARTITION 1'
        deny [drop] clickhouse client --query='alter table d.e on cluster c drop part 1'
        deny [drop] sqlcmd -S h -Q'select 1 if 1=1 drop table t'
        deny [rows] sqlcmd -Q 'delete t select 1 where a = 1'
        deny [drop] sqlite3 -cmd 'drop table t' app.db
        deny [drop] sqlite3 app.db <<E⏎.mode csv⏎drop table t;⏎E
        deny [drop] psql <<'E'⏎\echo don't⏎\c shop⏎drop schema s cascade;⏎E
        deny [drop] mysql <<'E'⏎use shop⏎select 1\G drop table t;⏎E
        deny [drop] docker exec -i db psql -U app <<< 'drop table t'
        deny [drop] psql -c "drop table $t"
        defer psql -c "$sql"
        defer psql -c "delete from t $filter"
        allow psql -d truncate -U drop; echo 'drop table t' > a.sql
        "#,
    );
}

#[test]
fn a_file_name_that_starts_like_a_statement_is_none() {
    checks(
        "allow psql -f delete-old-sessions.sql
        allow psql --file=truncate/logs.sql
        allow psql -d delete-me -c 'select 1'
        allow sqlite3 delete.db .tables
        deny [rows] psql -c 'delete/**/from/**/t'",
    );
}

#[test]
fn each_arm_of_a_branch_may_reach_the_client() {
    checks(
        "deny [drop] if a; then echo 'DROP TABLE t'; else echo 'select 1'; fi | psql
        deny [drop] if a; then echo 'select 1'; else echo 'DROP TABLE t'; fi | psql
        deny [rows] case $a in 1) echo 'delete from t';; 2) echo 'select 1 where a';; esac | psql
        allow if a; then echo 'delete from t where a'; else echo 'select 1'; fi | psql",
    );
}

#[test]
fn strings_names_and_comments_are_not_statements() {
    checks(
        r#"
        allow psql -c "SELECT * FROM audit WHERE q LIKE '%DROP TABLE%'"
        allow psql -c "INSERT INTO notes VALUES ('truncate long titles')"
        allow psql -c 'select $a$; drop table t$a$, "; drop table t" /* /* */ ; drop table t */ -- ; drop table t'
        allow mysql -e "select 'a\\'; drop table t', \"; drop table t\" # ; drop table t"
        allow sqlite3 db 'select [; drop table t] from a'
        allow psql -c 'grant delete, truncate on t to app; explain delete from t; select 1 for update'
        allow psql -c 'alter table a add foreign key (b) references c on delete cascade on update set null'
        allow psql -c 'insert into t values (1) on conflict (a) do update set b = 1'
        allow psql -c 'create function f() returns void as $$ delete from t $$ language sql'
        allow psql <<'E'⏎copy t from stdin;⏎a; drop table t⏎\.⏎E
        deny [drop] psql -c "select 'a\\'; drop table t; --'"
        deny [drop] psql -c '-- tidy⏎DROP/**/TABLE t'
        deny [drop] mysql -e 'select 1--1; drop table t'
        deny [drop] mysql -e '/*!50000 drop table t */'
        deny [drop] psql -c "drop table t; select 'open"
        "#,
    );
}

#[test]
fn statements_inside_others_count() {
    checks(
        r#"
        deny [rows] psql -c 'with gone as (delete from t returning *) select * from gone where a = 1'
        deny [rows] psql -c 'with a as (select 1 where b) delete from t'
        deny [rows] psql -c 'explain analyze delete from t'
        deny [rows] psql -c 'explain (analyze, buffers) update t set a = 1'
        deny [drop] psql -c 'do $$ begin if true then drop table t; end if; end $$'
        deny [drop] psql -c "do \$\$ begin execute 'drop table ' || name; end \$\$"
        deny [drop] psql <<'E'⏎select 'drop table ' || name from t \gexec⏎E
        deny [drop] sqlcmd -Q "exec('drop table t')"
        "#,
    );
}

#[test]
fn a_condition_has_to_pick_rows() {
    checks(
        r#"
        deny [rows] psql -c 'DELETE FROM users u RETURNING id'
        deny [rows] psql -c 'delete from t where true returning id'
        deny [rows] psql -c 'delete from t where (1=1) and not false'
        deny [rows] psql -c "delete from t where id = 1 or 'a' = 'a'"
        deny [rows] psql -c 'delete from t -- where id = 1'
        deny [rows] psql -c "update t set a = 'where', b = (select 1 where c)"
        deny [rows] mysql -e 'update low_priority `t` set a = 1 where 1'
        deny [rows] psql -c 'update boxes set top = 0'
        deny [rows] sqlcmd -Q 'use shop delete from t'
        deny [rows] clickhouse-client -q 'alter table t delete where 1'
        allow psql -c 'delete from t where 1=1 and id = 2; delete from t where false; update t set a = 1 where b'
        allow mysql -e 'delete from t limit 10; delete a from a join b on a.id = b.id'
        "#,
    );
}

#[test]
fn redis_commands_go_by_position() {
    checks(
        r#"
        allow redis-cli ACL SETUSER app -flushall; redis-cli --tls get flushall; redis-cli -a flushdb ping
        allow echo flushall | redis-cli -x set a; echo 'set a flushall' | redis-cli
        deny [database.flush] redis-cli -n 2 --new-option x FlushDb async
        deny [database.flush] redis-cli --cluster call host:6379 flushall
        deny [database.flush] printf 'select 1\nflushdb\n' | valkey-cli
        deny [database.flush] redis-cli eval "return redis.call('flushall')" 0
        "#,
    );
}

#[test]
fn a_policy_can_name_statements() {
    let rule = |keys: &str| {
        world(&format!(
            "packs = []\n[[rule]]\nid = 'r'\nmessage = 'm'\n{keys}"
        ))
    };
    rule("statement = ['GRANT', 'delete from *users']").checks(
        "deny [r] psql -c 'grant a to b' \n deny [r] mysql -e 'delete from s.`Users` where a' \n allow psql -c 'delete from users2'; echo grant",
    );
    rule("program = 'db'\nstatement = 'update'\nevery_row = true")
        .checks("deny [r] db 'update t set a = 1' \n allow db 'delete from t'");
}

#[test]
fn deep_and_long_sql_is_read_to_its_end() {
    let nested = format!("select {}1{}", "(select 1, ".repeat(5000), ")".repeat(5000));
    for filler in [
        nested,
        "not ".repeat(20_000),
        "begin select 1 ".repeat(5000),
    ] {
        checks(&format!("deny [drop] psql -c '{filler}; drop table t'"));
    }
}

#[test]
fn each_client_has_its_own_comments_and_commands() {
    checks(
        r#"
        deny [drop] mariadb -e '/*M!100100 drop table t */'
        deny [drop] mysql <<'E'⏎source setup.sql⏎drop table t;⏎E
        deny [drop] mysql <<'E'⏎warnings⏎drop table t;⏎E
        deny [drop] mysql <<'E'⏎DELIMITER //⏎select 1//⏎drop table t//⏎E
        deny [rows] mysql <<'E'⏎delimiter $$⏎select 1$$⏎delete from t$$⏎E
        deny [drop] mycli -e 'create or replace table t (a int)'
        deny [drop] sqlite3 app.db <<'E'⏎# start again⏎drop table t;⏎E
        deny [drop] clickhouse-client <<'E'⏎// don't keep it⏎drop table t;⏎E
        deny [drop] clickhouse-client <<'E'⏎select $$it's$$; drop table t;⏎E
        deny [drop] clickhouse-client -q 'select 1\G drop table t'
        deny [drop] clickhouse-client -q 'alter table a replace partition 1 from b'
        deny [drop] cqlsh <<'E'⏎// start again⏎drop keyspace k;⏎E
        deny [drop] cqlsh -e 'drop columnfamily t'
        deny [drop] snowsql <<'E'⏎// start again⏎select 'it\'s'; drop table t;⏎E
        deny [drop] sqlplus app <<'E'⏎set echo on⏎drop table t;⏎E
        deny [rows] sqlplus app <<< 'begin if a then delete from t; end if; end;'
        deny [drop] sqlcmd -Q 'SET NOCOUNT ON DROP TABLE t'
        deny [rows] sqlcmd <<'E'⏎SET XACT_ABORT ON⏎DELETE FROM t⏎E
        allow sqlcmd -Q 'merge t using s on t.a = s.a when matched then delete;'
        allow sqlplus app <<< 'create trigger a before update or delete on t for each row call b()'
        allow cqlsh -e 'select 1 // ; drop table t'; mysql -e "select '/*M! drop table t */'"
        allow sqlplus app <<'E'⏎create table a (b int references c on delete cascade);⏎select * from a for update;⏎E
        deny [drop] mongosh --eval 'db.runCommand({ dropDatabase: 1 })'
        deny [drop] mongosh --eval 'db.runCommand({"drop": "users"})'
        deny [drop] mongosh --eval 'db.a.deleteMany({}, { w: 1 })'
        deny [drop] mongosh --eval 'db.a.bulkWrite([{ deleteMany: { filter: {} } }])'
        deny [rows] mongosh --eval 'db.a.update({}, { $set: { b: 1 } }, { multi: true })'
        allow mongosh --eval 'db.runCommand({ dropIndexes: "a" }); db.a.update({}, { b: 1 }); db.a.deleteMany({ b: {} })'
        deny [drop] cypher-shell 'MATCH (n) DELETE n'
        deny [drop] cypher-shell 'MATCH (n:User) DETACH DELETE n'
        deny [drop] cypher-shell 'MATCH (n) OPTIONAL MATCH (n)-[r]-() DELETE n, r'
        deny [drop] cypher-shell 'MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS'
        deny [drop] cypher-shell 'CREATE OR REPLACE DATABASE shop'
        deny [drop] cypher-shell 'DROP COMPOSITE DATABASE shop'
        allow cypher-shell 'MATCH (n:User {id: 1}) DETACH DELETE n'; cypher-shell 'MATCH (n) WHERE n.id = 1 DELETE n'
        "#,
    );
}
