// The recorded accesses of one node, in SQLite. They have a file of their own, so that they push out no denial.
// docs/accesses.md gives the schema.
#pragma once

#include "denials/access.h"
#include "denials/database.h"
#include "policy/format/settings.h"

#include <map>

namespace bulkhead::denials {

std::string access_store_path(const std::string &state_directory);

class AccessWriter {
  public:
    static Result<AccessWriter> open(const std::string &path);

    // Stores all or none, on the disk by the time that it returns. It sets the ids, and 0 for a repeat.
    Result<> add(std::span<Access> accesses);

    struct Trimmed {
        int64_t evicted = 0; // before their age
        bool has_more = false;
    };
    // Removes a few thousand rows at most, so that the caller's ring does not fill meanwhile.
    Result<Trimmed> trim(const policy::Retention &retention);
    Result<int64_t> size() const { return database_.size(); }

  private:
    Result<int64_t> evict();

    Database database_;
    Statement insert_;
};

// Visits the matches in the order that they were stored.
Result<Gaps> read_accesses(const std::string &path, const AccessFilter &filter,
                           const std::function<void(Access)> &visit);

// Rows never change, and their ids have no gap but those that retention leaves.
struct AccessBatch {
    std::string store; // its random id. Empty if there is no store
    std::vector<Access> rows;
    int64_t reached = 0, last_id = 0;
};

Result<AccessBatch> accesses_after(const std::string &path, int64_t id, size_t limit);

} // namespace bulkhead::denials
