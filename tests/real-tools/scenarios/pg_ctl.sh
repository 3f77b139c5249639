# shellcheck shell=bash
PATH=$PATH:$(printf '%s:' /usr/lib/postgresql/*/bin)
export PGDATA=$ROOT/pg PGHOST=$ROOT PGDATABASE=postgres PGUSER=test
# PostgreSQL will not run as root.
as=
((EUID)) || as='unshare --map-user=1000'
$as initdb --no-sync --auth trust --username test
trap '$as pg_ctl stop --mode immediate || true' EXIT
write "$PGDATA/postgresql.auto.conf" "listen_addresses = ''" "unix_socket_directories = '$ROOT'" 'fsync = off'
start="$as pg_ctl start --log $ROOT/pg.log"

try 0 "$start"
try 0 "$as pg_ctl reload"
try 1 "psql -c 'set statement_timeout = 100' -c 'select pg_sleep(60)'"
try 0 "$as pg_ctl restart --log $ROOT/pg.log"
try 0 "psql -Atc 'select 6 * 7' > answer"
holds 42 answer
try 0 "$as pg_ctl stop"
try 1 "$as pg_ctl stop"

# The person's own server.
$start
try 0 "$as pg_ctl reload"
try 0 "$as pg_ctl stop --mode fast"
try 3 "$as pg_ctl status"
