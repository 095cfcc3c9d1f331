#include "agent/kernel/support.h"

#include "agent/kernel/maps.h"
#include "agent/kernel/self_test.h"
#include "base/text.h"

#include <algorithm>

namespace bulkhead::kernel {
namespace {

Result<Fit> attempt() {
    auto cgroups = TRY(os::MountedCgroups::find(TRY(os::read_mounts())));
    Programs programs = TRY(Programs::load({}));
    TRY(programs.attach());
    TRY(self_test(programs, *TRY(open_edges(programs)), cgroups, "/dev/shm"));
    return programs.fit();
}

} // namespace

Result<Fit> try_enforcing() {
    auto result = attempt();
    return result ? result : Failure(with_advice(result.error()));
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

} // namespace bulkhead::kernel
