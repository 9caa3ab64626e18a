# Where signoff has nothing to offer, file names are completed.
function __signoff_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] complete -- $words[2..] "$current" 2>/dev/null
    or __fish_complete_path "$current"
end
complete -c signoff -f -k -a '(__signoff_offers)'
