# shellcheck shell=bash
# Where signoff has nothing to offer, file names are completed.
_signoff() {
    mapfile -t COMPREPLY < <("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f1)
}
complete -o default -F _signoff signoff
