// A `project` command leaves a commit record for each file that it changes. It tells every node that the file is
// complete, and that its removals are intended. The records are the lines of projects/.receipts. A change without one
// only takes longer.
#pragma once

#include "config/version.h"

#include <map>
#include <set>

namespace bulkhead::config {

std::string commit_records_path(const std::string &config_directory);

// Under the folder's lock, after the change. `name` is like projects/p.yaml. A record for `projects` itself follows,
// and says that nothing else changed between those versions of the directory.
void add_commit_record(const std::string &config_directory, const std::string &name, const Version &before,
                       const Version &after);

class CommitRecords {
  public:
    static CommitRecords read(const std::string &config_directory);

    // Whether commands made `now` of the file. A missing file has no version of its own, so it must come from `before`.
    [[nodiscard]] bool confirm(const std::string &name, const Version &before, const Version &now) const;

    // Whether commands alone made `now` of the directory projects/.
    [[nodiscard]] bool account_for(const Version &before, const Version &now) const;
    [[nodiscard]] std::set<std::string> files_changed_since(const CommitRecords &earlier) const; // each is quote()

  private:
    struct History {
        std::set<std::string> replaced;
        std::string last;
    };
    std::map<std::string, History> files_;
    std::map<std::string, std::string> directory_steps_; // from each version to the next
};

} // namespace bulkhead::config
