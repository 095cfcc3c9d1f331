#!/usr/bin/env bash
# Writes the man pages: bulkhead(1) from the program's help, and the rest from the manual.
# Usage: man.sh BINARY DOCS OUTPUT NAME.SECTION...   bulkhead-NAME.SECTION comes from DOCS/NAME.md
set -euo pipefail
binary=$1 docs=$2 output=$3
shift 3

# Usage: page NAME SECTION SUMMARY < MARKDOWN
page() {
    mkdir -p "$output/man$2"
    { printf '# NAME\n\n%s - %s\n\n' "$1" "$3" && sed -E 's/\[([^]]*)\]\([^)]*\)/\1/g'; } |
        lowdown -s -Tman -M "title=$1" -M "section=$2" -M source=bulkhead |
        cat <(echo "'\\\" t") - | gzip -9n >"$output/man$2/$1.$2.gz" # that first line has man lay out the tables
}

describe() {
    local command
    # shellcheck disable=SC2016
    printf '## %s\n\n```\n%s\n```\n\n' "bulkhead $*" "$("$binary" "$@" --help)"
    for command in $("$binary" "$@" --help | sed -nE '/^Subcommands/,$s/^  ([a-z-]+).*/\1/p'); do
        describe "$@" "$command"
    done
}

{
    printf '# COMMANDS\n\n' && describe
    printf '# SEE ALSO\n\n' && printf 'bulkhead-%s\n' "$@" | sed -E 's/\.(.)$/(\1)/'
} | page bulkhead 1 'file isolation between projects on shared storage'
for name; do
    source=$docs/${name%.*}.md
    sed -E '1s/.*/# DESCRIPTION/' "$source" | page "bulkhead-${name%.*}" "${name##*.}" "$(sed -n '1s/^# //p' "$source")"
done
