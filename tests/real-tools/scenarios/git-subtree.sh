# shellcheck shell=bash
try 0 "git subtree add --prefix lib $LIB main"
release README two
try 0 "git subtree pull --prefix lib $LIB main"
write lib/README mine
commit
try 0 "git subtree split --prefix lib --rejoin && git subtree push --prefix lib $LIB topic"
release README three
try 1 "git subtree pull --prefix lib $LIB main"
try 0 'git merge --abort'
