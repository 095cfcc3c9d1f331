#include "policy/decision/exposure.h"

#include "base/text.h"

namespace bulkhead::policy {

std::vector<std::string> find_spanning_rules(const Owners &owners, std::string_view project, const Entries &entries) {
    std::vector<std::string> warnings;
    for (const Entry &entry : entries) {
        if (entry.from_preset || (entry.kind != Kind::read_only && entry.kind != Kind::read_write)) {
            continue;
        }
        const std::string prefix = child_of(entry.path, "");
        for (auto root = owners.roots().lower_bound(prefix);
             root != owners.roots().end() && root->first.starts_with(prefix);) {
            if (const auto *partition = nearest(owners.partitions(), parent_of(root->first))) {
                root = owners.roots().lower_bound(partition->first + '0'); // '0' follows '/'
            } else if (root->second.project() == project) {
                ++root;
            } else {
                warnings.push_back(fmt::format("{}: {} spans other projects' roots in {}, and so reaches one that is "
                                               "removed by hand or, without the agent, added later; list that "
                                               "directory under `partitioned` in agent.yaml",
                                               entry.origin, quote(entry.path), quote(parent_of(root->first))));
                break;
            }
        }
    }
    return warnings;
}

} // namespace bulkhead::policy
