# shellcheck shell=bash
export PM2_HOME=$ROOT/pm2 PM2_DISCRETE_MODE=true PM2_DISABLE_VERSION_CHECK=true
# Without this file, its first start asks the network for a newer version.
write "$PM2_HOME/touch" 0
trap 'pm2 kill' EXIT
write app.js 'const note = (line) => require("fs").appendFileSync("events", line + "\n");' \
    'process.on("SIGINT", () => { note("stop"); process.exit(); });' 'note("start");' 'setInterval(() => {}, 1000);'
: >events
started() { eventually "[ \$(grep -c start events) = $1 ]"; }

try 0 "pm2 start app.js --kill-timeout 30000 && $(started 1)"
try 0 "pm2 restart app && $(started 2)"
try 0 "kill -9 \$(cat $PM2_HOME/pids/app-0.pid) && $(started 3)"
try 0 'pm2 stop app'
holds stop events
try 1 'pm2 stop absent'
try 0 'pm2 kill'
