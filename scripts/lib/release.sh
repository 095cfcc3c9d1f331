# shellcheck shell=bash disable=SC2154
# Builds an earlier release from this repository's history, for the tests of an upgrade. Needs common.sh.

# Usage: prepare_release COMMIT   Leaves its program at $cache/release-COMMIT/bulkhead.
prepare_release() {
    local directory=$cache/release-$1
    mkdir -p "$cache"
    (
        flock 9
        [ ! -f "$directory/bulkhead" ] || exit 0
        git -C "$root" cat-file -e "$1" || die "the tests need commit $1; run git fetch --unshallow"
        echo "${0##*/}: building the release of commit $1" >&2
        rm -rf "$directory"
        mkdir -p "$directory/source"
        git -C "$root" archive "$1" | tar -x -C "$directory/source"
        "$directory/source/scripts/build"
        mv "$directory/source/build/bulkhead" "$directory"
        rm -r "$directory/source"
    ) 9>"$directory.lock"
}
