# shellcheck shell=bash disable=SC2016
# Has execgate write one of everything that it stores. record.py runs this.

execgate init ../policy.toml
block_zap '[jobs]' 'reply_bytes = 64' '[audit]' 'max_bytes = 9000'
log=$EXECGATE_STATE_DIR/audit.jsonl
echo text >notes
printf '#!/bin/sh\ncat notes\n' >build.sh
chmod +x build.sh

# Jobs: completed, failed, not UTF-8, with a refusal, killed, out of time, answered, lost, ended.
for command in 'seq 100; echo warning >&2' 'seq 100; exit 3' 'printf "a\377b"' 'seq 100; $(echo zap) inside 2>/dev/null'; do
    execgate exec --task build -c "$command"
done
execgate jobs kill "$(sleeping_job)"
execgate jobs wait "$(sleeping_job --timeout 2)"
job=$(asking_job 0)
execgate jobs send "$job" Ada
execgate jobs wait "$job"
record=$EXECGATE_STATE_DIR/jobs/$(sleeping_job)/record.json
for field in supervisor_pid pid; do
    kill -KILL "$(sed -n "s/.*\"$field\": *\([0-9]*\).*/\1/p" "$record")"
done
job=$(sleeping_job --task ended)

# Tasks: ended, counting, reset.
end_task ended
execgate jobs wait "$job"
for command in zap 'zap again' true; do execgate exec --task counting -c "$command"; done
execgate exec --task 'was reset' -c zap
execgate tasks reset 'was reset'

# Log entries: allowed, of a script, of inner text, from a hook, unverified, truncated, after a loss.
execgate run --task trusted --audit-allowed -- sh -c './build.sh; ls; wc notes'
execgate run -- env sh -c 'zap --password secret'
hook claude 'zap hooked'
execgate run --task traced -- strace -o /dev/null true
execgate exec --audit /dev/stdout -c "zap $(seq -s ' ' 2000)" >>"$log"
# No command may move the log, so this script does it between three refusals.
coproc execgate run -- sh -c 'z=$(echo zap); while read -r _; do $z; echo; done'
refusal() {
    echo >&"${COPROC[1]}"
    read -r _ <&"${COPROC[0]}"
}
refusal
mv "$log" kept
mkdir "$log"
refusal
rmdir "$log"
mv kept "$log"
refusal
input=${COPROC[1]}
exec {input}>&-
wait
