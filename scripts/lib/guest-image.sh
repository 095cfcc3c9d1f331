# shellcheck shell=bash disable=SC2154
# Prepares a guest's kernel, modules and initramfs in the cache. Needs common.sh.

# Unpacks Debian's kernel of a series without installing it.
fetch_kernel() {
    local series=$1 dir=$2 pattern package work
    pattern="^linux-image-${series//./\\.}\\.[0-9]+(-[0-9]+|\\+deb[0-9]+(\\+[0-9]+)?)-amd64\$"
    work=$(mktemp -d "$dir.XXXXXX")
    newest() { apt-cache pkgnames linux-image- | { grep -E "$pattern" || true; } | sort -V | tail -n 1; }
    download() { (cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package"); }

    echo "vm: fetching Linux $series" >&2
    package=$(newest)
    if [ -z "$package" ] || ! download; then
        as_root apt-get update -qq >&2
        package=$(newest)
        [ -n "$package" ] || die "this Debian release has no Linux $series; Debian 12 has both 6.1 and 6.12"
        download
    fi
    dpkg-deb -x "$work"/*.deb "$work"
    rm "$work"/*.deb
    [ -d "$work/lib" ] || mv "$work/usr/lib" "$work/lib"
    mv "$work"/boot/vmlinuz-* "$work/vmlinuz"
    depmod -b "$work" "${package#linux-image-}"
    chmod 755 "$work"
    mv "$work" "$dir"
}

build_initramfs() {
    local dir=$1 image=$2 release work module
    release=$(ls "$dir/lib/modules")
    work=$(mktemp -d)
    mkdir -p "$work/bin" "$work/modules"
    cp "$(command -v busybox)" "$work/bin/busybox"
    install -m 755 "$root/scripts/lib/guest-init" "$work/init"
    # modprobe lists each module after those that it needs. The emulated CPU lacks the CRC instruction.
    modprobe -d "$dir" -S "$release" --show-depends -a virtio_pci virtio_console 9pnet_virtio 9p overlay \
        virtio_blk crc32c_generic ext4 |
        awk '$1 == "insmod" && !/crc32c-intel/ && !seen[$2]++ { print $2 }' |
        while read -r module; do
            xz -dcf "$module" >"$work/modules/${module##*/}"
            echo "${module##*/}" >>"$work/modules/order"
        done
    (cd "$work" && find . | cpio -o -H newc --quiet) >"$image.new"
    mv "$image.new" "$image"
    rm -r "$work"
}

# Sets guest_dir and guest_initramfs.
prepare_guest() {
    local series=$1
    guest_dir=$cache/linux-$series
    guest_initramfs=$guest_dir/initramfs-$(sha256sum <"$root/scripts/lib/guest-init" | cut -c 1-12)
    mkdir -p "$cache"
    (
        flock 9
        [ -d "$guest_dir" ] || fetch_kernel "$series" "$guest_dir"
        [ -f "$guest_initramfs" ] || build_initramfs "$guest_dir" "$guest_initramfs"
    ) 9>"$guest_dir.lock"
}
