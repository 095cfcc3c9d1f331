#include "agent/sandbox/gaps.h"

#include "policy/text.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

unsigned rights_above(const policy::RuleSet &rules, std::string_view path) {
    unsigned rights = 0;
    while (!(path = policy::parent_of(path)).empty()) {
        rights |= policy::rights_at(rules, path);
    }
    return rights;
}

} // namespace

std::vector<std::string> find_gaps(const Layers &layers, const policy::Entries &entries,
                                   const std::vector<std::string> &view_origins) {
    std::vector<std::string> gaps;
    gaps.reserve(view_origins.size());
    for (const std::string &origin : view_origins) {
        gaps.push_back(origin + ": no layer can mount a view");
    }
    for (const policy::Entry &entry : entries) {
        if (entry.kind == policy::Kind::private_tmp) {
            gaps.push_back(fmt::format("{}: no layer can make {} private, so this grants nothing", entry.origin,
                                       inert(entry.path)));
        }
    }
    if (layers.bpf) {
        return gaps;
    }
    if (layers.landlock_abi == 0) {
        return {"no layer is available: there is no agent and no Landlock"};
    }
    gaps.push_back(fmt::format("without the agent, the mode, owner, times{} of files outside read_write can be changed",
                               layers.landlock_abi < 3 ? ", attributes and length" : " and attributes"));
    const policy::RuleSet rules = policy::compile_rules(entries);
    for (const auto &[path, rule] : rules) {
        if ((rights_above(rules, path) & ~rule.rights & policy::read_write_rights) != 0) {
            gaps.push_back(fmt::format("{}: without the agent, {} has the rights of the tree around it, not {}",
                                       rule.origin, inert(path), policy::describe_rights(rule.rights)));
        } else if ((rule.rights & (BH_READ | BH_EXECUTE)) == BH_READ) {
            gaps.push_back(
                fmt::format("{}: without the agent, files in {} can be mapped executable", rule.origin, inert(path)));
        }
    }
    return gaps;
}

std::vector<std::string> find_ownership_gaps(const Layers &layers, const policy::Owners &owners,
                                             std::string_view project, const std::vector<policy::RuleSet> &sets) {
    std::vector<std::string> gaps;
    if (layers.bpf) {
        return gaps;
    }
    const auto is_granted = [&](const std::string &path) {
        return std::ranges::all_of(sets, [&](const policy::RuleSet &rules) {
            return ((rights_above(rules, path) | policy::rights_at(rules, path)) & BH_READ) != 0;
        });
    };
    bool has_foreign = !owners.partitions().empty();
    for (const auto &[path, root] : owners.roots()) {
        has_foreign |= root.project != project;
        if (root.project != project && is_granted(path)) {
            gaps.push_back(fmt::format("without the agent, {} of project {} is open: it lies in a granted tree",
                                       inert(path), root.project));
        }
    }
    for (const auto &[path, unused] : owners.partitions()) {
        if (is_granted(path)) {
            gaps.push_back(fmt::format("without the agent, all of the partitioned {} is open", inert(path)));
        }
    }
    if (has_foreign) {
        gaps.emplace_back("without the agent, other projects' files give EACCES, which shows that they exist");
    }
    return gaps;
}

} // namespace bulkhead::sandbox
