// The boot guard keeps pods off the shared volume from a node's boot until the agent enforces. The agent installs a
// unit of systemd on the node, which loads bpf/boot_guard.bpf.c before the runtime starts. It needs no process to stay
// alive, which a plugin of the runtime does.
#pragma once

#include "base/mounts.h"
#include "policy/decision/owners.h"

#include <set>

namespace bulkhead::kubernetes {

inline constexpr const char *boot_guard_pin = "/sys/fs/bpf/bulkhead-boot-guard";

// As bh_closed_directory.
struct ClosedDirectory {
    std::string type;
    uint32_t depth = 0;
    std::string name;

    auto operator<=>(const ClosedDirectory &) const = default;
};
using ClosedDirectories = std::set<ClosedDirectory>;

// For each mount that has roots, the deepest directory that holds them all. Where a server has the files, no directory
// keeps its depth from one mount to the next, so the whole type is closed.
ClosedDirectories directories_to_close(const std::vector<os::Mount> &mounts, const policy::Owners &owners);

std::string text_of(const ClosedDirectories &directories);
Result<ClosedDirectories> parse_closed_directories(std::string_view text);

struct BootPaths {
    std::string units;   // the node's directory of systemd's units, as the caller has mounted it
    std::string program; // the guard's own directory, likewise
    std::string program_on_node;

    // In a pod that mounts both beneath /host. All are empty if the directory is.
    static BootPaths in_pod(const std::string &directory);
};

// `program` is bulkhead-gate.
Result<> install_boot_guard(const std::string &program, const BootPaths &paths, const ClosedDirectories &directories);
Result<> update_boot_guard(const BootPaths &paths, const ClosedDirectories &directories);
Result<> remove_boot_guard(const BootPaths &paths);

bool is_boot_guard_loaded();
Result<> unload_boot_guard();

} // namespace bulkhead::kubernetes
