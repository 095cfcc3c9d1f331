#include "sandbox/snapshots.h"

#include "sandbox/mounts.h"

#include <sys/stat.h>

namespace bulkhead::sandbox {

std::set<std::string> snapshot_directories_above(const std::vector<std::string> &paths,
                                                 const policy::SnapshotNames &names) {
    std::set<std::string_view> searched;
    std::set<std::string> found;
    for (const std::string &path : paths) {
        for (auto above = parent_of(path); above.size() > 1 && searched.insert(above).second;
             above = parent_of(above)) {
            for (const auto &[name, count] : names) {
                if (std::string directory = child_of(above, name); type_on_disk(directory) == S_IFDIR) {
                    found.insert(std::move(directory));
                }
            }
        }
    }
    return found;
}

} // namespace bulkhead::sandbox
