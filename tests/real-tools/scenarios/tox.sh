# shellcheck shell=bash
write tox.ini '[testenv]' 'skip_install = true' 'allowlist_externals = ./lint' 'commands = ./lint a.txt'
ignore log
try 0 'tox -e py'
echo BAD >>a.txt
try 1 'tox --recreate -e py'
