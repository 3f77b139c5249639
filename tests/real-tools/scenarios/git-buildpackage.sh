# shellcheck shell=bash
git branch upstream
debian_package
write debian/gbp.conf '[DEFAULT]' 'debian-branch = main'
commit
write ../app-2/a.txt two
tar -C .. -czf ../app-2.tar.gz app-2
try 0 'gbp import-orig --no-interactive --merge-mode=replace ../app-2.tar.gz'
holds two a.txt
try 1 'gbp import-orig --no-interactive ../app-2.tar.gz'
try 0 'gbp pq import && gbp pq export --drop'
