# shellcheck shell=bash
write secret x
commit
try 1 'git filter-repo --invert-paths --path secret'
try 0 'git filter-repo --force --invert-paths --path secret'
try 0 'python3 -m git_filter_repo --force --to-subdirectory-filter app'
