#include "sandbox/gaps.h"

#include "base/text.h"
#include "policy/decision/patterns.h"
#include "sandbox/landlock.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

constexpr std::string_view alone = "with Landlock alone";

void add_landlock_gaps(int abi, const policy::RuleSet &rules, std::vector<std::string> &gaps) {
    gaps.push_back(fmt::format("{}, the mode, owner, times{} of files outside read_write can be changed", alone,
                               abi < 3 ? ", attributes and length" : " and attributes"));
    for (const auto &[path, rule] : rules) {
        if (policy::is_pattern(path)) {
            continue;
        }
        if ((rights_above(rules, path) & ~rule.rights & policy::read_write_rights) != 0) {
            gaps.push_back(fmt::format("{}: {}, {} has the rights of the tree around it, not {}", rule.origin, alone,
                                       inert(path), policy::describe_rights(rule.rights)));
        } else if ((rule.rights & (BH_READ | BH_EXECUTE)) == BH_READ) {
            gaps.push_back(
                fmt::format("{}: {}, files in {} can be mapped executable", rule.origin, alone, inert(path)));
        }
    }
}

} // namespace

std::vector<std::string> find_gaps(const Layers &layers, const policy::Entries &entries,
                                   const std::vector<std::string> &view_origins) {
    std::vector<std::string> gaps;
    if (!layers.mounts) {
        for (const std::string &origin : view_origins) {
            gaps.push_back(origin + ": without the mounts layer there is no view");
        }
        for (const policy::Entry &entry : entries) {
            if (entry.kind == policy::Kind::private_tmp) {
                gaps.push_back(fmt::format("{}: without the mounts layer {} cannot be private, so this grants nothing",
                                           entry.origin, inert(entry.path)));
            }
        }
    }
    if (layers.bpf) {
        return gaps;
    }
    if (const auto pattern = std::ranges::find_if(entries, policy::is_pattern, &policy::Entry::path);
        pattern != entries.end()) {
        gaps.push_back(fmt::format("{}: {}", pattern->origin,
                                   layers.mounts
                                       ? "without the agent, patterns hold only for the names that exist at the start"
                                       : "without the agent or the mounts layer, patterns do not hold"));
    }
    if (layers.landlock_abi == 0) {
        gaps.emplace_back(layers.mounts ? "with mounts alone, undeclared files can be read and devices written, and "
                                          "the user's other processes lead around the mounts"
                                        : "no layer is available");
    } else if (!layers.mounts) {
        add_landlock_gaps(layers.landlock_abi, policy::compile_rules(entries), gaps);
    }
    return gaps;
}

std::vector<std::string> find_ways_out(const Layers &layers) {
    std::vector<std::string> open;
    if (!layers.has_scopes) {
        open.emplace_back(
            "signal the user's other processes and use abstract Unix sockets (Landlock stops that from Linux 6.12)");
    }
    if (layers.landlock_abi < abi_with_sockets) {
        open.push_back(
            fmt::format("use {} (Landlock stops that from Linux 7.1)",
                        layers.mounts ? "Unix sockets that others make after its start" : "others' Unix sockets"));
    }
    if (!layers.mounts) {
        open.emplace_back("open the user's other terminals (the mounts layer stops that)");
    }
    if (layers.bpf || open.empty()) {
        return {};
    }
    return {"without the agent, a workload here can " + joined(open, ", and ")};
}

std::vector<std::string> find_ownership_gaps(const Layers &layers, const policy::Owners &owners,
                                             std::string_view project, const std::vector<policy::RuleSet> &landlock) {
    if (layers.bpf || layers.mounts) {
        return {};
    }
    std::set<std::string> foreign;
    for (const auto &[path, root] : owners.roots()) {
        if (root.project() != project) {
            foreign.insert(path);
        }
    }
    for (const auto &[path, unused] : owners.partitions()) {
        if (nearest(owners.roots(), path) == nullptr) {
            foreign.insert(path);
        }
    }
    std::vector<std::string> gaps;
    for (const std::string &path : foreign) {
        if (landlock_shows(landlock, path)) {
            gaps.push_back(
                fmt::format("{}, other projects' files in {} are open: it lies in a granted tree", alone, inert(path)));
        }
    }
    if (!foreign.empty()) {
        gaps.push_back(fmt::format("{}, other projects' files give EACCES, which shows that they exist", alone));
    }
    return gaps;
}

} // namespace bulkhead::sandbox
