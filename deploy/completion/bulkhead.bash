# shellcheck shell=bash
# Completes bulkhead's commands, flags and profiles from its own help, and everything else as a file.
_bulkhead_profiles() {
    "$1" code --help 2>/dev/null | sed -n 's/.*one of yours, or //p' | tr , '\n'
    for word in "${XDG_CONFIG_HOME:-$HOME/.config}"/bulkhead/profiles/*.yaml; do
        [ ! -e "$word" ] || basename "$word" .yaml
    done
}

_bulkhead() {
    local word command=() current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} help choices
    local is_value=false valued
    COMPREPLY=()
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [ "$word" != -- ] || return 0
        if [ ${#command[@]} = 0 ] || [[ ${command[*]} =~ ^(project|export|cache)$ ]]; then
            command+=("$word")
            help=$("$1" "${command[@]}" --help 2>/dev/null)
            valued=$(sed -nE 's/^  (--[a-z-]+) [^ ].*/\1/p' <<<"$help")
        elif [[ ${command[0]} = code && $word != [-=]* ]] && ! $is_value; then
            return 0 # the rest is the coding agent's
        fi
        if [ "$word" = = ] || grep -qxF -- "$word" <<<"$valued"; then is_value=true; else is_value=false; fi
    done
    [ ${#command[@]} != 0 ] || help=$("$1" --help 2>/dev/null)
    if [ "$previous" = --project ]; then
        choices=$("$1" project list 2>/dev/null | awk 'NR > 1 { print $1 }')
    elif [ "$previous" = --profile ]; then
        choices=$(_bulkhead_profiles "$1")
    elif [ "$previous" = --env ]; then
        choices=$(compgen -e)
    elif $is_value; then
        return 0
    elif [[ $current == -* ]]; then
        choices=$(grep -oE '^  (-.,)?--[a-z-]+' <<<"$help" | grep -oE -- '--.*')
    elif [ "${command[0]}" = code ]; then
        choices=$(_bulkhead_profiles "$1" | grep -vx generic)
        [[ -z $current || $'\n'$choices == *$'\n'"$current"* ]] || choices=$(compgen -c)
    else
        choices=$(sed -nE '/^Subcommands/,$s/^  ([a-z-]+).*/\1/p' <<<"$help")
    fi
    # Not compgen -W, which would expand the words.
    while read -r word; do
        [[ -z $word || $word != "$current"* ]] || COMPREPLY+=("$word")
    done <<<"$choices"
}
complete -o default -F _bulkhead bulkhead
