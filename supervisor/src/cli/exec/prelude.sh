# shellcheck shell=sh
# What prelude.bash does, for sh. Its own commands cannot be functions there, so they are aliases.

__execgate_report() {
    set -- "$?"
    { command pwd -L && command printf '\0' && export -p && command printf '\0'; } >>/proc/self/fd/243 || :
    return "$1"
}

# The first field is the id of the process that reads it, which $$ is not in a subshell.
__execgate_is_under() {
    read -r __execgate_own __execgate_parent __execgate_parent __execgate_parent __execgate_rest </proc/self/stat
    [ "$__execgate_own" = $$ ] || [ "$__execgate_parent" = "$1" ]
}

__execgate_trap() {
    [ "${1-}" = -- ] && shift
    \trap ${1+--} "$@" || return
    [ $# = 1 ] && set -- - "$1"
    [ $# != 0 ] && __execgate_is_under none || return 0
    __execgate_action=${1#-}
    shift
    case " $* " in
    *" 0 "* | *" EXIT "*) \trap '{ __execgate_report && :; } 2>&-; '"$__execgate_action" EXIT ;;
    esac
}
\trap '{ __execgate_report && :; } 2>&-' EXIT
alias trap=__execgate_trap

__execgate_watch_exec() {
    alias exec='exec $({ __execgate_is_under $$ && __execgate_report; :; } 2>&-)'
}
