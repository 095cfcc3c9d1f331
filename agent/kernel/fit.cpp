#include "agent/kernel/fit.h"

#include "base/text.h"

#include <fmt/core.h>

namespace bulkhead::kernel {

std::vector<std::string> Fit::notes() const {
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

} // namespace bulkhead::kernel
