# shellcheck shell=bash
export FILTER_BRANCH_SQUELCH_WARNING=1
write secret x
commit
try 0 "git filter-branch --tree-filter 'rm -f secret' HEAD"
try 0 "git filter-branch --force --index-filter 'git rm --cached --ignore-unmatch lint' HEAD"
try 1 'git filter-branch --force --tree-filter false HEAD'
