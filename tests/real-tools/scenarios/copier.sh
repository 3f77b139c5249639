# shellcheck shell=bash
release '{{_copier_conf.answers_file}}.jinja' '{{ _copier_answers | to_nice_yaml }}'
git -C "$LIB" tag v1
try 0 "copier copy --defaults git+file://$LIB ."
echo mine >README
commit
release README two
git -C "$LIB" tag v2
try 0 'copier update --defaults'
holds two README
try 1 'copier update --defaults'
