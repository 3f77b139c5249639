# shellcheck shell=bash
# What the recorded calls share. They run in a scratch workspace with a scratch HOME.

# Sets a policy that blocks zap, which does nothing. Arguments are more lines.
block_zap() {
    printf '#!/bin/sh\n' >../bin/zap
    chmod +x ../bin/zap
    printf '%s\n' 'version = 1' '[shell]' 'packs = []' 'blocked_commands = ["zap"]' "$@" >../zap.toml
    export EXECGATE_POLICY=$PWD/../zap.toml
}

# Prints the id of the job that `exec` makes of its arguments.
start_job() {
    execgate exec --json "$@" | sed -n 's/.*"job_id": *"\([^"]*\)".*/\1/p'
}

sleeping_job() {
    start_job --background-after 0.1 -c 'echo started; exec sleep 600' "$@"
}

# shellcheck disable=SC2016 # The job expands it.
asking_job() {
    start_job --tty -c 'read -rp "Name? " name; echo "Hello, $name"; exec sleep '"${1:-600}"
}

# Ends the task $1 by retrying.
end_task() {
    for _ in 1 2 3 4; do execgate exec --task "$1" -c zap &>/dev/null || true; done
}

# Sends the hook of harness $1 the command $2. Further arguments are options.
hook() {
    local event=PreToolUse tool=Bash
    [[ $1 == gemini ]] && event=BeforeTool tool=run_shell_command
    if [[ $1 == cursor ]]; then
        printf '{"hook_event_name":"beforeShellExecution","conversation_id":"%s","command":"%s","cwd":"","workspace_roots":["%s"]}' "$1" "$2" "$PWD"
    else
        printf '{"hook_event_name":"%s","session_id":"%s","cwd":"%s","tool_name":"%s","tool_input":{"command":"%s"}}' "$event" "$1" "$PWD" "$tool" "$2"
    fi | execgate hook "$1" "${@:3}"
}

# Prints a new MCP server's answer to the method $1 with the parameters $2.
mcp() (
    coproc execgate mcp
    ask() {
        printf '{"jsonrpc":"2.0","id":%s,"method":"%s","params":%s}\n' "$@" >&"${COPROC[1]}"
        while read -r answer <&"${COPROC[0]}" && [[ $answer != *'"id":'"$1"[,\}]* ]]; do :; done
    }
    ask 1 initialize '{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}'
    echo '{"jsonrpc":"2.0","method":"notifications/initialized"}' >&"${COPROC[1]}"
    [[ $1 == initialize ]] || ask 2 "$1" "$2"
    printf '%s\n' "$answer"
)

# Calls the MCP tool $1 with the members $2.
tool() {
    mcp tools/call "{\"name\":\"$1\",\"arguments\":{$2}}"
}

# Like block_zap, and the policy asks a person before ponder, which only prints a word.
ask_about_ponder() {
    printf '#!/bin/sh\necho pondered\n' >../bin/ponder
    chmod +x ../bin/ponder
    block_zap '[approvals]' 'unattended = "refuse"' \
        '[[rule]]' 'id = "ponder"' 'action = "ask"' 'message = "Think first."' 'program = "ponder"' \
        '[[rule]]' 'id = "uname"' 'action = "warn"' 'message = "Noted."' 'program = "uname"' "$@"
}

# Runs `ponder $1` in the task "asking". An answer holds for one folder, so it is one that all machines have.
ponder() {
    env -C / execgate exec --json --workspace "$PWD" --task asking -c "ponder $1"
}

# Prints the id of the question that `ponder $1` raises.
question() {
    ponder "$1" | sed -n 's/.*"approval": *"\([^"]*\)".*/\1/p'
}

# Makes the files a and b, and has the task t run the command $1 on them.
accident() {
    echo one >a
    seq 1000 >b
    execgate exec --task t -c "$1" &>/dev/null
}

newest_step() {
    basename "$(printf '%s\n' "$EXECGATE_STATE_DIR"/steps/*/ | tail -n 1)"
}
