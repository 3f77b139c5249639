# shellcheck shell=bash
cp lint "$LIB"
release .pre-commit-hooks.yaml '- {id: lint, name: lint, entry: lint, language: script, files: txt}'
git -C "$LIB" tag v1
write .pre-commit-config.yaml 'repos:' "- repo: $LIB" '  rev: v1' '  hooks: [{id: lint}]'
commit
try 0 'pre-commit install'
commit_through_the_hook
release README two
git -C "$LIB" tag v2
try 0 'pre-commit autoupdate && pre-commit gc && pre-commit clean'
holds v2 .pre-commit-config.yaml
