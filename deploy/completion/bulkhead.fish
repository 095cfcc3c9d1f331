# Asks the completion for bash, which is installed in a folder beside this file's.
set -g __bulkhead_script (status dirname)/../../bash-completion/completions/bulkhead
function __bulkhead_choices
    set -l current (commandline -ct)
    bash -c '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _bulkhead "$1"; printf "%s\n" "${COMPREPLY[@]}"' \
        $__bulkhead_script (commandline -opc) "$current"
end
complete -c bulkhead -a '(__bulkhead_choices)'
