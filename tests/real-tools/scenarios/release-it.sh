# shellcheck shell=bash
write package.json '{"name": "app", "version": "1.0.0", "private": true}'
commit
add_origin
try 0 'release-it minor --ci --no-npm.publish'
# A push that is rejected makes it take back its commit and tag.
program "$ROOT/remotes/origin.git/hooks/pre-receive" 'exit 1'
try 1 'release-it minor --ci --no-npm.publish'
holds 1.1.0 package.json
