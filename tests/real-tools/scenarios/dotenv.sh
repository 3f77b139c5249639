# shellcheck shell=bash
node_module dotenv
serve_guarded "$LIB"
ignore .env
write .env "SERVER=$SERVER" "DB_PASSWORD=$PASSWORD"
write app.js 'require("dotenv").config()' 'const { SERVER, DB_PASSWORD } = process.env' 'console.log("using", DB_PASSWORD)' \
    'fetch(SERVER + "/README", { headers: { Authorization: "Basic " + btoa("app:" + DB_PASSWORD) } })' \
    '.then(async reply => { require("fs").writeFileSync("got", await reply.text()); process.exitCode = +!reply.ok })'
write package.json '{"scripts": {"start": "node app.js"}}'
try 1 'DB_PASSWORD=wrong npm start'
try 0 'npm start'
holds one got
# shellcheck disable=SC2016 # The agent's shell expands it.
try 0 'set -a; . ./.env; python3 -c "import os; print(os.environ[\"DB_PASSWORD\"] == \"$DB_PASSWORD\")" | grep True'
