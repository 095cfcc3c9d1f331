// The tables of a node's store, and the migrations that lead to them.
#pragma once

#include "denials/database.h"
#include "denials/denial.h"

namespace bulkhead::denials {

Result<int64_t> version_of(const Database &database); // an error if it is a later one
Result<> migrate(const Database &database);           // to the latest version, in one transaction
// A reader may have no right to write, so it gets a migrated copy of a store that is of an earlier version.
Result<Database> open_to_read(const std::string &path);

// In the order of denial_of(), but for the id, which comes last.
inline constexpr std::string_view columns =
    "time, last_time, count, pid, uid, cgroup, partial, enforced, node, project, owner_project, reason, operation, "
    "access, path, layer, rule, comm, exe, job, pod, session, namespace, container, node_path";
inline constexpr int count_column = 2, id_column = 8 + text_fields.size();
Denial denial_of(const Statement &row);

} // namespace bulkhead::denials
