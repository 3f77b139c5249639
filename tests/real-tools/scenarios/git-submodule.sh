# shellcheck shell=bash
try 0 "git submodule add file://$LIB lib && git commit -m lib"
release README two
try 0 'git submodule update --remote && git submodule foreach git status'
echo mine >lib/README
try 1 'git submodule update'
try 0 'git stash && git submodule update --force && git checkout --recurse-submodules -f HEAD~'
try 0 'git checkout main && git submodule deinit --force lib && git submodule update --init'
