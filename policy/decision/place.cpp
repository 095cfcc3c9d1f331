#include "policy/decision/place.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

// A filesystem that lives in a root is its project's, wherever else it is mounted.
std::optional<Owners::Root> owner_on(const std::vector<Alias> &aliases, const Owners &owners) {
    for (const Alias &alias : aliases) {
        auto root = owners.root_of(alias.path);
        if (root &&
            (alias.is_home || is_within(root->project.empty() ? parent_of(root->path) : root->path, alias.point))) {
            return root;
        }
    }
    return std::nullopt;
}

template <typename T> const typename PathMap<T>::value_type *declared_on(const Alias &alias, const PathMap<T> &map) {
    const auto *found = nearest(map, alias.path);
    return found != nullptr && is_within(found->first, alias.point) ? found : nullptr;
}

// Where two rules name one file by different paths, it has the rights that both give.
NearestRule rule_on(const std::vector<Alias> &aliases, const RuleSet &rules) {
    NearestRule best;
    ptrdiff_t least = PTRDIFF_MAX;
    for (const Alias &alias : aliases) {
        const auto *found = declared_on(alias, rules);
        if (found == nullptr) {
            continue;
        }
        const std::string beneath = rebased(alias.path, found->first, "/");
        const ptrdiff_t distance = beneath == "/" ? 0 : std::ranges::count(beneath, '/');
        const unsigned rights = found->second.rights & (distance == least ? best.rule.rights : ~0U);
        if (distance < least || (distance == least && rights != best.rule.rights)) {
            best = {found->first, found->second, distance == 0};
            best.rule.rights = rights;
            least = distance;
        }
    }
    return best;
}

} // namespace

Place::Place(std::vector<Trail> trails, const Mounts &mounts) : mounts_(&mounts), trails_(std::move(trails)) {
    for (const Trail &trail : trails_) {
        aliases_.push_back(mounts.aliases_of(trail));
    }
}

std::optional<Owners::Root> Place::owner(const Owners &owners) const {
    for (const auto &aliases : aliases_) {
        if (auto root = owner_on(aliases, owners)) {
            return root;
        }
    }
    return std::nullopt;
}

std::optional<AgentFile> Place::agent_file(const PathMap<AgentFile> &files) const {
    std::optional<AgentFile> kind;
    for (const auto &aliases : aliases_) {
        for (const Alias &alias : aliases) {
            if (const auto *found = declared_on(alias, files)) {
                kind = std::max(kind, std::optional(found->second));
            }
        }
    }
    return kind;
}

NearestRule Place::nearest_rule(const RuleSet &rules) const {
    for (const auto &aliases : aliases_) {
        if (NearestRule found = rule_on(aliases, rules); !found.path.empty()) {
            return found;
        }
    }
    return {};
}

// Looks along the trails, up to the first that decides.
template <typename Find, typename Test> bool Place::protects(Find is_decided, Test is_protected) const {
    for (size_t index = 0; index < trails_.size(); index++) {
        if (std::ranges::any_of(aliases_[index], is_protected, &Alias::path) ||
            std::ranges::any_of(mounts_->points_beneath(trails_[index]), is_protected)) {
            return true;
        }
        if (is_decided(aliases_[index])) {
            break;
        }
    }
    return false;
}

bool Place::is_protected(const Node &node) const {
    return protects([&](const auto &aliases) { return owner_on(aliases, node.owners).has_value(); },
                    [&](const std::string &path) {
                        return node.owners.is_protected(path) ||
                               any_within(node.agent_files, path, [](AgentFile) { return true; });
                    });
}

bool Place::is_protected(const RuleSet &rules) const {
    return protects([&](const auto &aliases) { return !rule_on(aliases, rules).path.empty(); },
                    [&](const std::string &path) {
                        return any_within(rules, path, [](const Rule &rule) { return rule.is_protected; });
                    });
}

} // namespace bulkhead::policy
