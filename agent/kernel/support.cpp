#include "agent/kernel/support.h"

#include "agent/kernel/maps.h"
#include "agent/kernel/self_test.h"
#include "base/text.h"

#include <algorithm>

namespace bulkhead::kernel {
namespace {

Result<api::KernelFeatures> attempt() {
    auto cgroups = TRY(os::MountedCgroups::find(TRY(os::read_mounts())));
    Programs programs = TRY(Programs::load({}));
    TRY(programs.attach());
    TRY(self_test(programs, *TRY(open_edges(programs)), cgroups, "/dev/shm"));
    return programs.features();
}

} // namespace

Result<api::KernelFeatures> try_enforcing() {
    auto result = attempt();
    return result ? result : Failure(api::with_advice(result.error()));
}

} // namespace bulkhead::kernel
