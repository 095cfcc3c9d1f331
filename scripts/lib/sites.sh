# shellcheck shell=bash disable=SC2154
# Keeps in the cache a Debian 13 tree to build in, and the disks of the sites' guests. Needs common.sh.

site_packages=(
    systemd-sysv udev dbus kmod iproute2 iptables procps curl man-db bash-completion rpm python3-pytest
    libarchive13t64 libprometheus-cpp-core1.0 libelf1t64
    libmicrohttpd12t64 libyaml-cpp0.8 libbpf1 libcsv3 libfmt10 libprotobuf-lite32t64 libsqlite3-0
    libutf8proc3
    munge slurmctld slurmd slurm-client slurm-wlm-basic-plugins nfs-kernel-server openmpi-bin python3-mpi4py
    containerd runc containernetworking-plugins etcd-server openssl busybox-static
    bubblewrap charliecloud-runtime podman crun catatonit fuse-overlayfs uidmap squashfs-tools postgresql
    openssh-server cron libpam-systemd dbus-user-session rsync
)
# What the disk `next` takes from Debian 14, with the libraries that those need: Slurm 26.05 and containerd 2.
next_packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins slurm-wlm-plugins libslurm-dev containerd)

# Usage: bootstrap DIRECTORY PACKAGE...   From the mirror that this machine uses.
bootstrap() {
    local directory=$1 mirror IFS=,
    shift
    mirror=$(debian_mirror)
    echo "${0##*/}: fetching Debian 13" >&2
    as_root rm -rf --one-file-system "$directory"
    as_root mmdebstrap --quiet --variant=apt --include="$*" trixie "$directory" "$mirror"
}

# Sets builder.
prepare_builder() {
    builder=$cache/debian-13
    mkdir -p "$cache"
    (
        flock 9
        [ ! -d "$builder" ] || exit 0
        bootstrap "$builder.new" git rsync
        as_root mv "$builder.new" "$builder"
    ) 9>"$builder.lock"
}

# Usage: in_tree DIRECTORY CMD...   Runs it as root there, where /source is this repository.
in_tree() {
    # shellcheck disable=SC2016
    as_root unshare --mount sh -ec '
        source=$1 tree=$2 && shift 2
        mount --bind "$tree" "$tree" && cd "$tree" && mkdir -p source
        mount --bind -o ro "$source" source
        mount --rbind /proc proc
        mount --rbind /dev dev
        pivot_root . mnt # under chroot the tests could make no user namespace
        exec env -i PATH=/usr/sbin:/usr/bin HOME=/root "$@"' - "$root" "$@"
}

# Usage: make_disk TREE DISK
make_disk() {
    # A test enables what it needs. Without a configuration, slurmd holds up the boot.
    in_tree "$1" systemctl --quiet disable munge slurmctld slurmd nfs-server containerd etcd postgresql ssh cron
    in_tree "$1" systemctl --quiet mask nfsdcld modprobe@drm ldconfig podman{,-restart,-auto-update}.service
    truncate -s 8G "$2.new"
    as_root mkfs.ext4 -q -d "$1" "$2.new"
    mv "$2.new" "$2"
}

# Sets site_disks, the directory of the disks `stable` and `next`, and of `include`, which has the later Slurm's headers.
prepare_site_disks() {
    site_disks=$cache/site-$(sha256sum <"${BASH_SOURCE[0]}" | cut -c 1-12)
    mkdir -p "$cache"
    (
        flock 9
        [ ! -f "$site_disks/next" ] || exit 0
        as_root rm -rf --one-file-system "$cache"/site-*
        local tree=$site_disks/tree
        mkdir "$site_disks"
        bootstrap "$tree" "${site_packages[@]}"
        make_disk "$tree" "$site_disks/stable"
        # These lists are valid for a week, which a mirror may lag by. Their signature is checked all the same.
        echo "deb [check-valid-until=no] $(debian_mirror) forky main" |
            as_root tee "$tree/etc/apt/sources.list.d/next.list" >/dev/null
        in_tree "$tree" env DEBIAN_FRONTEND=noninteractive sh -ec "apt-get update -qq
            apt-get install -y -qq --no-install-recommends ${next_packages[*]} >/dev/null; apt-get clean" >&2
        mkdir "$site_disks/include"
        cp -r "$tree/usr/include/slurm" "$site_disks/include"
        make_disk "$tree" "$site_disks/next"
        as_root rm -rf --one-file-system "$tree"
    ) 9>"$cache/sites.lock"
}
