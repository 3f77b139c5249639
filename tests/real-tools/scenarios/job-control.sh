# shellcheck shell=bash disable=SC2016
stopped=$(eventually 'ps -o state= $! | grep -q T')
try 143 'sleep 600 & kill %1; wait $!'
try 137 'set -m; sleep 600 | sleep 600 & kill -9 %1; wait $!'
try 143 "set -m; sleep 600 & kill -STOP %1; $stopped; bg; kill -- -\$!; wait -f \$!"
try 0 "setsid --wait bash -c 'trap \"echo told > mark\" TERM; kill 0'"
holds told mark
try 0 "sleep 600 &>/dev/null & echo \$! >$ROOT/pid"
try 0 "kill \$(cat $ROOT/pid)"
