# shellcheck shell=bash
node_module lint-staged
write .lintstagedrc.json '{"*.txt": "./lint"}'
commit
program .git/hooks/pre-commit 'exec node_modules/.bin/lint-staged'
commit_through_the_hook
