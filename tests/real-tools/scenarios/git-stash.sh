# shellcheck shell=bash
echo edit >>a.txt
write new/file untracked
try 0 'git stash --include-untracked && git stash pop'
try 0 'git add a.txt && git stash --keep-index --all && git commit -m staged && git stash pop'
try 0 'git stash push --include-untracked -- new && git stash branch topic'
try 0 'git add new && git stash --staged && git stash pop --index'
try 0 'echo one >a.txt && git stash && echo two >a.txt && git commit -am two'
try 1 'git stash pop'
