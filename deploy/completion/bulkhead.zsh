#compdef bulkhead
# Asks the completion for bash, which is installed in a folder beside this file's.
local script=${${(%):-%x}:A:h:h:h}/bash-completion/completions/bulkhead
local -a choices=(${(f)"$(bash -c '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _bulkhead "$1"
    printf "%s\n" "${COMPREPLY[@]}"' $script "${(@Q)words[1,CURRENT]}")"})
compadd -a choices || _files
