# shellcheck shell=bash disable=SC2154
# Fetches Debian's kernels, for any architecture, without installing them. Needs common.sh.

# Debian 12 has the two long-term series, and Debian 13's backports the later ones.
suite_of() {
    case $1 in
    6.1 | 6.12) echo bookworm ;;
    *) echo trixie-backports ;;
    esac
}

# Usage: with_lists SUITE ARCHITECTURE apt-get|apt-cache ARGUMENT...   With package lists of its own.
with_lists() {
    local suite=$1 architecture=$2 tool=$3 state=$cache/apt-$1-$2 keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    shift 3
    mkdir -p "$state/lists/partial"
    {
        echo "deb [signed-by=$keyring] $(debian_mirror) $suite main"
        [ "$suite" != bookworm ] ||
            echo "deb [signed-by=$keyring] $(debian_mirror Debian-Security) $suite-security main"
    } >"$state/sources.list"
    "$tool" -o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state" \
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=- -o APT::Architecture="$architecture" \
        -o APT::Architectures="$architecture" -o APT::Sandbox::User="$(id -un)" "$@"
}

# Usage: fetch_kernel SERIES|newest ARCHITECTURE DIRECTORY
fetch_kernel() {
    local series=$1 architecture=$2 directory=$3 suite version release work packages parts
    suite=$(suite_of "$series")
    version=${series//./\\.}
    [ "$series" != newest ] || version='[0-9]+\.[0-9]+'
    echo "vm: fetching Linux $series for $architecture" >&2
    with_lists "$suite" "$architecture" apt-get update -qq >&2
    packages=$(with_lists "$suite" "$architecture" apt-cache pkgnames linux-)
    version+='\.[0-9]+(-[0-9]+|\+deb[0-9]+(\+[0-9]+)?)'
    release=$(sed -nE "s/^linux-image-($version-$architecture)\$/\1/p" <<<"$packages" | sort -V | tail -n 1)
    [ -n "$release" ] || die "Debian's $suite has no Linux $series for $architecture"

    # The later kernels are split into several packages.
    mapfile -t parts < <(grep -xF "$(printf '%s\n' linux-{image,binary,modules,base}-"$release")" <<<"$packages")
    work=$(mktemp -d "$directory.XXXXXX")
    (cd "$work" && with_lists "$suite" "$architecture" apt-get download -qq "${parts[@]}")
    find "$work" -maxdepth 1 -name '*.deb' -exec dpkg-deb -x {} "$work" \; -delete
    [ -d "$work/lib" ] || mv "$work/usr/lib" "$work/lib"
    cp "$(find "$work" -name 'vmlinuz*' -type f -print -quit)" "$work/vmlinuz"
    depmod -b "$work" "$release"
    chmod 755 "$work"
    mv "$work" "$directory"
}
