# shellcheck shell=bash
PATH=$PATH:/usr/sbin
site=$ROOT/site
write "$site/nginx.conf" "user $(id -un);" 'pid pid;' 'worker_processes 2;' 'error_log log notice;' 'events {}'
nginx="nginx -p $site -c nginx.conf -e log"
trap '$nginx -s stop || true' EXIT
gone=$(eventually "[ ! -e $site/pid ]")

try 0 "$nginx; $(eventually "[ -s $site/pid ]")"
try 0 "$nginx -s reload; $(eventually "grep -q 'exited with code 0' $site/log")"
try 0 "$nginx -s reopen"
try 0 "$nginx -s quit && $gone"
try 1 "$nginx -s stop"
try 0 "$nginx; $(eventually "[ -s $site/pid ]")"
try 0 "kill \$(cat $site/pid) && $gone"

# The person's own server.
$nginx
eval "$(eventually "[ -s $site/pid ]")"
try 0 "$nginx -s reload"
try 0 "$nginx -s stop && $gone"
