# shellcheck shell=bash
try 0 'git worktree add inner && git worktree add ../outer && git worktree move inner moved'
echo edit >>moved/a.txt
try 128 'git worktree remove moved'
try 0 'git -C moved stash && git worktree remove moved && git worktree remove ../outer && git worktree prune'
