// Whether a revision bears on the projects that it leaves out, or they on it. A check of the whole folder that relates
// two projects needs its counterpart here. In doubt this says that they do, which costs only time.
#pragma once

#include "policy/folder/revision.h"

namespace bulkhead::policy {

Result<> check_independence(const Part &whole, const Revision &revision);

// Whether another project has a rule above a root that the revision leaves without an owner.
bool may_expose_a_root(const Part &whole, const Revision &revision);

} // namespace bulkhead::policy
