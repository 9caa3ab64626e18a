# shellcheck shell=bash disable=SC2154,SC2262,SC2263
# Read by a session's shell before its script: see prelude.c. When the shell exits, it writes
# its folder and its exported variables to a file, each followed by a NUL, and then one more NUL.
# It uses built-ins alone, so that nothing shows as a program that the script started.

_signoff_file=$_signoff_state
unset _signoff_state

# Leaves $? as it was. A subshell's state is not the script's.
_signoff_save() {
    set -- "$?"
    command read -r _signoff_pid </proc/self/stat && [ "${_signoff_pid%% *}" = $$ ] && (
        set +eu
        unset IFS
        umask 077
        {
            command printf '%s\0' "$PWD"
            _signoff_variables
            command printf '\0'
        } >|"$_signoff_file"
    )
    return "$1"
}

# In a list, a failure neither ends a script under `set -e` nor sets off its ERR trap.
_signoff_hook='{ _signoff_save && :; } 2>/dev/null'

# The script's own action may exit, or may change the state, so that is saved on both sides of it.
_signoff_arm() {
    if [ "$1" = - ] || [ -z "$1" ]; then
        command trap -- "$_signoff_hook" EXIT
    else
        command trap -- "$_signoff_hook; $1

$_signoff_hook" EXIT
    fi
}

# Takes the operands of a `trap` that has been run, and mends what that did.
_signoff_follow_trap() {
    case ${1-} in --) shift ;; -?*) return ;; esac
    case $#:${1-} in 0:* | 1:* | *:[0-9] | *:[0-9][0-9]) set -- - "$@" ;; esac
    _signoff_action=$1
    shift
    for _signoff_condition; do
        case $_signoff_condition in
        0 | [Ee][Xx][Ii][Tt]) _signoff_arm "$_signoff_action" ;;
        *) _signoff_follow_condition "$_signoff_action" "$_signoff_condition" ;;
        esac
    done
}

_signoff_trap() {
    command trap "$@" 2>&9 && _signoff_follow_trap "$@"
} 9>&2 2>/dev/null

if [ -n "${BASH_VERSION-}" ]; then
    _signoff_variables() {
        for _signoff_name in $(compgen -e); do
            command printf '%s=%s\0' "$_signoff_name" "${!_signoff_name}"
        done
    }
    # On leaving a function, bash runs a RETURN trap that was set in it, and puts back the traps of
    # these three kinds that were removed in it.
    _signoff_follow_condition() {
        case $1:$2 in
        -:ERR | -:DEBUG | -:RETURN) command trap '' "$2" ;;
        *:RETURN)
            printf -v _signoff_return '%q' "$1"
            command trap -- "[[ \${FUNCNAME-} = @(trap|_signoff_*) ]] || eval $_signoff_return" RETURN
            ;;
        esac
    }
    eval 'trap() { _signoff_trap "$@" 2>&9; } 9>&2 2>/dev/null'
else
    # `export -p` is the one list of variables that every sh has.
    _signoff_item() { case $1 in *=*) command printf '%s\0' "$1" ;; esac }
    _signoff_variables() {
        alias export=_signoff_item
        eval "$(\export -p)"
    }
    _signoff_follow_condition() { :; }
fi

# A POSIX shell finds the built-in before any function, but an alias first.
alias trap=_signoff_trap
_signoff_arm -

case $_signoff_shell in
bash | bash-as-sh)
    unset BASH_ENV
    [ "$_signoff_shell" = bash ] || set -o posix
    ;;
dash)
    unset ENV
    set +i
    ;;
esac
# The variable that named this file may have had a value of the script's own.
if [ -n "${_signoff_displaced-}" ]; then
    export "${_signoff_displaced?}"
fi
unset _signoff_shell _signoff_displaced
# shellcheck disable=SC1090
if [ -r "${BASH_VERSION:+${BASH_ENV-}}" ] && ! shopt -qo posix; then
    . "$BASH_ENV"
fi
