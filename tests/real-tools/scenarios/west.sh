# shellcheck shell=bash
write manifest/west.yml 'manifest:' "  projects: [{name: lib, url: 'file://$LIB', revision: main}]"
try 0 'west init --local manifest && west update'
release README two
try 0 'west update'
holds two lib/README
echo mine >lib/README
release README three
try 1 'west update --rebase'
