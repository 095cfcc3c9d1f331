#include "sandbox/gaps.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

constexpr std::string_view alone = "with Landlock alone";

void add_landlock_gaps(int abi, const policy::RuleSet &rules, std::vector<std::string> &gaps) {
    gaps.push_back(fmt::format("{}, the mode, owner, times{} of files outside read_write can be changed", alone,
                               abi < 3 ? ", attributes and length" : " and attributes"));
    for (const auto &[path, rule] : rules) {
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
    if (layers.landlock_abi == 0) {
        gaps.emplace_back(layers.mounts ? "with mounts alone, undeclared files can be read and devices written, and "
                                          "the user's other processes lead around the mounts"
                                        : "no layer is available");
    } else if (!layers.mounts) {
        add_landlock_gaps(layers.landlock_abi, policy::compile_rules(entries), gaps);
    }
    return gaps;
}

std::vector<std::string> find_ownership_gaps(const Layers &layers, const Territory &territory) {
    if (layers.bpf || layers.mounts) {
        return {};
    }
    std::vector<std::string> gaps;
    bool has_foreign = false;
    for (const auto &[path, zone] : territory.zones) {
        const auto grants = [&](const policy::RuleSet &rules) {
            return ((rights_above(rules, path) | policy::rights_at(rules, path)) & BH_READ) != 0;
        };
        has_foreign |= zone != Zone::own;
        if (zone != Zone::own && std::ranges::all_of(territory.sets, grants)) {
            gaps.push_back(
                fmt::format("{}, other projects' files in {} are open: it lies in a granted tree", alone, inert(path)));
        }
    }
    if (has_foreign) {
        gaps.push_back(fmt::format("{}, other projects' files give EACCES, which shows that they exist", alone));
    }
    return gaps;
}

} // namespace bulkhead::sandbox
