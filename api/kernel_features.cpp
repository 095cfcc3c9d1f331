#include "api/kernel_features.h"

#include "base/fd.h"
#include "base/text.h"

#include <fmt/core.h>

namespace bulkhead::api {

std::vector<std::string> KernelFeatures::notes() const {
    std::vector<std::string> notes;
    for (const auto &[name, is_on] : fast_paths) {
        if (!is_on) {
            notes.push_back(fmt::format("the fast path {} is off on this kernel, so calls cost more", name));
        }
    }
    if (!unknown_hooks.empty()) {
        notes.push_back(
            "this release of bulkhead does not know these hooks of the kernel, and their calls may go unchecked: " +
            joined(unknown_hooks, ", "));
    }
    return notes;
}

Error with_advice(Error error) {
    const std::string active(trimmed(os::read_file("/sys/kernel/security/lsm").value_or("")));
    if (!active.empty() && std::ranges::count(split(active, ','), "bpf") == 0) {
        error.message += fmt::format("; bpf is not an active security module: boot with lsm={},bpf", active);
    } else if (error.code == EPERM && geteuid() != 0) {
        error.message += "; only root can load them";
    } else if (error.code == EPERM) {
        error.message += "; the kernel refuses BPF LSM programs even to root. Run outside any container, with "
                         "CAP_BPF, CAP_PERFMON and CAP_SYS_ADMIN, on a kernel that is not locked down";
    }
    return error;
}

} // namespace bulkhead::api
