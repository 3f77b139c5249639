# shellcheck shell=bash
write lefthook.yml 'pre-commit:' '  commands:' '    lint:' '      run: ./lint {staged_files}' '      stage_fixed: true'
commit
try 0 'lefthook install'
commit_through_the_hook
