# shellcheck shell=bash
git switch --quiet --create topic
write b.txt topic
commit
git switch --quiet main
write c.txt main
commit
git switch --quiet topic
echo unstaged >>a.txt
try 0 'git rebase --autostash main'
try 1 'git rebase --autostash --exec false main'
try 0 'git rebase --abort'
try 0 'git switch main && git merge --autostash --no-ff topic'
try 0 'git pull --rebase --autostash . topic'
holds unstaged a.txt
