# shellcheck shell=bash
node_module husky
node_module lint-staged
write package.json '{"scripts": {"prepare": "husky", "staged": "lint-staged"}, "lint-staged": {"*.txt": "./lint"}}'
write .husky/pre-commit 'npx --no lint-staged'
write .yarnrc 'disable-self-update-check true'
commit
try 0 'npm run prepare'
stage_a_lint_error
try 1 'git commit -m x'
try 1 'npm run staged'
try 1 'yarn run staged'
try 1 'pnpm exec lint-staged'
holds unstaged a.txt
