#compdef signoff
# Where signoff has nothing to offer, file names are completed.
local -a offers
offers=(${(f)"$($words[1] complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
offers=("${(@)${(@)offers//:/\\:}/$'\t'/:}")
_describe signoff offers || _files
