# shellcheck shell=bash
# `bash night.sh COUNT`: leaves what a task of that many commands does. `execgate` is on PATH.
set -eu
git init -q .
mkdir src
for number in $(seq "$1"); do seq "$number" $((number + 200)) >"src/$number.txt"; done
git add -A
git -c user.name=bench -c user.email=bench@example.com commit -qm start
echo 'API_TOKEN=q7Zp3Lm9Xw2Rt8Vb5Nc1' >.env
printf 'version = 1\n[shell]\nmax_retries = 0\nblocked_commands = ["no-such-program"]\n' >../policy.toml
execgate mark evening
for number in $(seq "$1"); do
    case $((number % 10)) in
    0) command="no-such-program $number" ;;
    1) command="rm src/$number.txt" ;;
    2) command="mv src/$number.txt src/moved-$number.txt" ;;
    3) command="cat .env src/$number.txt" ;;
    *) command="sed -i 1d src/$number.txt; echo $number >>notes.txt" ;;
    esac
    execgate exec --audit-allowed -c "$command" || :
done >/dev/null 2>&1
for number in $(seq $(($1 / 10))); do
    execgate exec --json --background-after 0.001 -c "sleep 0.05; seq $(($1 * 100))" || :
done | sed -n '$s/.*"job_id": *"\([^"]*\)".*/\1/p' >../job
execgate jobs wait "$(cat ../job)" >/dev/null
for number in $(seq "$1"); do echo "\"Bash(tool-$number run:*)\","; done |
    sed '1s/^/{"permissions": {"deny": [/; $s/,$/]}}/' >../settings.json
