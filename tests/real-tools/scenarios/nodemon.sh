# shellcheck shell=bash
write app.js 'require("fs").appendFileSync("events", "start\n");' 'setInterval(() => {}, 1000);'
: >events
started() { eventually "[ \$(grep -c start events) = $1 ]"; }
trap '[[ ! -s $ROOT/pid ]] || kill "$(<"$ROOT/pid")"' EXIT

try 0 "nodemon --no-update-notifier --no-stdin --verbose app.js &>$ROOT/log & echo \$! >$ROOT/pid
    $(started 1); $(eventually "grep -q 'watching [0-9]' $ROOT/log")"
try 0 "echo >>app.js; $(started 2)"
try 0 "kill -HUP \$(cat $ROOT/pid) && $(started 3)"
try 0 "kill \$(cat $ROOT/pid) && $(eventually "! pgrep --pidfile $ROOT/pid --runstates R,S,D,t"); rm $ROOT/pid"
holds start events
