# shellcheck shell=bash
add_origin
write site/index.html one
try 0 'ghp-import --push site'
write site/index.html two
try 0 'ghp-import --push --no-history site'
program "$ROOT/remotes/origin.git/hooks/pre-receive" 'exit 1'
try 1 'python3 -m ghp_import --push --force site'
