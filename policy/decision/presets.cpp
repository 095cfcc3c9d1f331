#include "policy/decision/presets.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

struct Row {
    std::string_view preset;
    Kind kind;
    std::string_view paths;
};

constexpr std::string_view system_wide =
    "/proc/sys /proc/sysrq-trigger /proc/irq /proc/bus /proc/fs /proc/acpi /proc/scsi /proc/driver";

constexpr std::array rows = {
    Row{"system", Kind::read_only, "/bin /sbin /lib /lib32 /lib64 /libx32 /usr /etc /etc/resolv.conf /proc /sys"},
    Row{"system", Kind::read_only, "/run/systemd/userdb /var/lib/sss/mc"},
    Row{"system", Kind::read_write, "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx"},
    Row{"system", Kind::terminals, "/dev/pts"},
    Row{"system", Kind::socket,
        "/dev/log /run/systemd/journal/socket /run/systemd/journal/stdout /run/nscd/socket /run/systemd/userdb "
        "/run/systemd/resolve/io.systemd.Resolve /var/lib/sss/pipes/nss"},

    // CUDA names its threads through /proc/self/task/TID/comm, and a rule cannot name a process.
    Row{"gpu", Kind::read_write, "/proc"},
    Row{"gpu", Kind::read_only, system_wide},
    Row{"gpu", Kind::read_only, "/opt/rocm"},
    Row{"gpu", Kind::read_write,
        "/dev/nvidiactl /dev/nvidia-uvm /dev/nvidia-uvm-tools /dev/nvidia-modeset /dev/nvidia-caps /dev/kfd /dev/dri "
        "/dev/dxg /dev/nvidia0 /dev/nvidia1 /dev/nvidia2 /dev/nvidia3 /dev/nvidia4 /dev/nvidia5 /dev/nvidia6 "
        "/dev/nvidia7 /dev/nvidia8 /dev/nvidia9 /dev/nvidia10 /dev/nvidia11 /dev/nvidia12 /dev/nvidia13 "
        "/dev/nvidia14 /dev/nvidia15"},
    Row{"gpu", Kind::socket, "/run/nvidia-persistenced/socket"},

    Row{"mpi", Kind::read_write, "/dev/shm /dev/infiniband /dev/hugepages /dev/xpmem /dev/knem"},

    Row{"slurm", Kind::read_only, "/run/slurm/conf"},
    Row{"slurm", Kind::socket, "/run/munge/munge.socket.2 /run/slurm/sack.socket /run/slurmctld/sack.socket"},

    // Debuggers write /proc/PID/mem. sandbox/spec/spec.cpp adds what depends on the user and the checkout.
    Row{"developer", Kind::private_tmp, "/tmp /var/tmp /dev/shm"},
    Row{"developer", Kind::read_write, "/proc"},
    Row{"developer", Kind::read_only, system_wide},
    Row{"developer", Kind::read_only, "/opt /nix/store /home/linuxbrew/.linuxbrew"},

    // A runtime writes its children's ID maps. Without a kernel overlay, it serves images through FUSE.
    Row{containers_preset, Kind::read_write, "/proc /dev/fuse /dev/net/tun"},
    Row{containers_preset, Kind::read_only, system_wide},
    // Podman sets this in each container's network namespace, and gives up if it cannot.
    Row{containers_preset, Kind::read_write, "/proc/sys/net/ipv4/ping_group_range"},
};

} // namespace

std::vector<std::string> preset_names() {
    std::vector<std::string> names;
    for (const Row &row : rows) {
        if (std::ranges::find(names, row.preset) == names.end()) {
            names.emplace_back(row.preset);
        }
    }
    return names;
}

Entries preset_entries(std::string_view name) {
    Entries entries;
    const Origin origin = "preset " + std::string(name);
    for (const Row &row : rows) {
        if (row.preset == name) {
            for (auto &path : split(row.paths, ' ')) {
                entries.push_back({row.kind, std::move(path), origin, true});
            }
        }
    }
    return entries;
}

} // namespace bulkhead::policy
