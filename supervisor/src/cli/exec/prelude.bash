# shellcheck shell=bash disable=SC2016,SC2064
# Makes bash report its folder and exported variables when it ends. See shell.rs.

# Keeps $? and reports only for the command's own shell.
__execgate_report() {
    builtin set -- "$?"
    if ((BASHPID == $$)); then
        { builtin pwd -L && builtin printf '\0' && builtin export -p && builtin printf '\0'; } >&243 || builtin :
    fi
    builtin return "$1"
}

# Puts the report ahead of the command's own EXIT trap. Closing stderr hides it from `set -x`.
trap() {
    { builtin local - action signal status=0 && builtin set +eux; } 2>&-
    [[ $1 == -- ]] && builtin shift
    if (($# == 0)) || [[ $1 == -?* ]]; then
        builtin trap "$@"
        builtin return
    fi
    (($# == 1)) && builtin set -- - "$1"
    for signal in "${@:2}"; do
        action=$1
        case ${signal^^}:$1 in
        0:- | EXIT:-) action='{ __execgate_report && builtin :; } 2>&-' ;;
        0:* | EXIT:*) action='{ __execgate_report && builtin :; } 2>&-; '$1 ;;
        # Bash would bring these back when this function returns, and run the last one.
        ERR:- | DEBUG:- | RETURN:-) action= ;;
        RETURN:?*) action='case ${FUNCNAME-} in trap) ;; *) '$1$'\nesac' ;;
        esac
        builtin trap -- "$action" "$signal" || status=$?
    done
    builtin return "$status"
}
builtin trap '{ __execgate_report && builtin :; } 2>&-' EXIT

# `exec PROGRAM` runs no EXIT trap. This slows each command, so it is set only where it is needed.
__execgate_watch_exec() {
    builtin trap '{ case " $BASH_COMMAND" in *" exec "*) __execgate_report || builtin : ;; esac; } 2>&-' DEBUG
}
