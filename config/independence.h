// Whether an update affects the projects that it leaves out, or they affect it. Each check of the whole folder that
// relates two projects needs its counterpart here. In doubt this says that they do, which costs only time.
#pragma once

#include "config/snapshot.h"

namespace bulkhead::config {

inline Failure needs_full_load(std::string_view what) {
    return fail("the change affects {}", what);
}

Result<> check_independence(const Snapshot &whole, const Update &update);

// Whether another project has a rule above a root that the update leaves without an owner.
bool may_expose_a_root(const Snapshot &whole, const Update &update);

} // namespace bulkhead::config
