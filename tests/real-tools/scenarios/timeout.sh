# shellcheck shell=bash
try 0 'timeout 60 true'
try 124 'timeout 0.5 sleep 600'
try 124 'timeout --foreground --signal INT 0.5 sleep 600'
try 124 "timeout 0.5 sh -c 'sleep 600 & sleep 600'"
try 143 'timeout --preserve-status 0.5 timeout 600 sleep 600'
try 137 "env --ignore-signal=TERM timeout --foreground --kill-after 0.5 0.5 env --ignore-signal=TERM sleep 600"
