# shellcheck shell=bash
node_module gh-pages
write package.json '{"scripts": {"deploy": "gh-pages --dist site"}}'
add_origin
write site/index.html one
try 0 'npm run deploy'
write site/index.html two
try 0 'npx --no -- gh-pages --dist site'
try 0 'node_modules/.bin/gh-pages --dist site --no-history'
try 1 'node_modules/.bin/gh-pages --dist absent'
