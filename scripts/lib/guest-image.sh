# shellcheck shell=bash disable=SC2154
# Prepares a guest's kernel, modules and initramfs in the cache. Needs common.sh.

# shellcheck source=scripts/lib/kernels.sh
. "$root/scripts/lib/kernels.sh"

build_initramfs() {
    local dir=$1 image=$2 busybox=$3 release work module
    release=$(ls "$dir/lib/modules")
    work=$(mktemp -d)
    mkdir -p "$work/bin" "$work/modules"
    cp "$busybox" "$work/bin/busybox"
    install -m 755 "$root/scripts/lib/guest-init" "$work/init"
    # modprobe lists each module after those that it needs. The emulated CPU lacks the CRC instruction.
    { modprobe -q -d "$dir" -S "$release" --show-depends -a virtio_pci virtio_console 9pnet_virtio 9p overlay \
        virtio_blk crc32c_generic ext4 || true; } | # later kernels lack one
        awk '$1 == "insmod" && !/crc32c-intel/ && !seen[$2]++ { print $2 }' |
        while read -r module; do
            xz -dcf "$module" >"$work/modules/${module##*/}"
            echo "${module##*/}" >>"$work/modules/order"
        done
    (cd "$work" && find . | cpio -o -H newc --quiet) >"$image.new"
    mv "$image.new" "$image"
    rm -r "$work"
}

# Usage: prepare_guest SERIES ARCHITECTURE BUSYBOX   Sets guest_dir and guest_initramfs.
prepare_guest() {
    guest_dir=$cache/linux-$1-$2
    guest_initramfs=$guest_dir/initramfs-$(sha256sum <"$root/scripts/lib/guest-init" | cut -c 1-12)
    mkdir -p "$cache"
    (
        flock 9
        [ -d "$guest_dir" ] || fetch_kernel "$1" "$2" "$guest_dir"
        [ -f "$guest_initramfs" ] || build_initramfs "$guest_dir" "$guest_initramfs" "$3"
    ) 9>"$guest_dir.lock"
}
