#include "policy/decision/place.h"

#include "policy/decision/patterns.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

// A filesystem whose home mount is in a root belongs to that root's project, wherever else it is mounted.
std::optional<Owners::Root> owner_on(const std::vector<Alias> &aliases, const Owners &owners) {
    for (const Alias &alias : aliases) {
        auto root = owners.root_of(owners.live_path_of(alias.path).value_or(LivePath{alias.path}).path);
        if (root &&
            (alias.is_home || names_a_snapshot(alias.point, owners.snapshot_names()) ||
             is_within(owners.roots().contains(root->path) ? root->path : parent_of(root->path), alias.point))) {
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
NearestRule rule_on(const std::vector<Alias> &aliases, const RuleSet &rules, const SnapshotNames &snapshots) {
    NearestRule best;
    size_t min_distance = SIZE_MAX;
    for (const Alias &alias : aliases) {
        const auto live =
            live_path(alias.path, snapshots, [&](std::string_view part) { return leads_into(rules, part); });
        if (!live) {
            return {.is_unknown = true};
        }
        const auto *found = nearest(rules, live->path);
        const bool is_in_snapshot = found != nullptr && live->is_in_snapshot(found->first);
        if (found == nullptr || !(is_in_snapshot || is_within(found->first, alias.point))) {
            continue;
        }
        const size_t distance = depth_below(found->first, is_in_snapshot ? live->path : alias.path);
        const unsigned rights = found->second.rights & (is_in_snapshot ? unsigned{BH_READ | BH_SHARED} : ~0U) &
                                (distance == min_distance ? best.rule.rights : ~0U);
        if (distance < min_distance || (distance == min_distance && rights != best.rule.rights)) {
            best = {found->first, found->second, distance == 0, false, distance};
            best.rule.rights = rights;
            min_distance = distance;
        }
    }
    return best;
}

// For each author with a matching exception: how many of the file's last components it covers.
std::map<std::string_view, size_t> excepted_by_author(const PathMap<std::string> &files, const RuleSet &rules) {
    std::map<std::string_view, size_t> excepted;
    for (const auto &[path, file] : files) {
        if (const size_t names = is_exception(rules.at(path)) ? Pattern::of(path).excepted_names(file) : 0) {
            size_t &most = excepted[author_of(rules, place_of(path))];
            most = std::max(most, names);
        }
    }
    return excepted;
}

} // namespace

Place::Place(std::vector<FsPath> trails, const Mounts &mounts, const SnapshotNames &snapshots)
    : mounts_(&mounts), snapshots_(&snapshots), trails_(std::move(trails)) {
    for (const FsPath &trail : trails_) {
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

// A share does not reach what a mount shows inside it, since that has its owner on another trail.
std::optional<Rule> Place::share(const Owners &owners, const RuleSet &rules) const {
    for (const auto &aliases : aliases_) {
        const auto root = owner_on(aliases, owners);
        const NearestRule found = rule_on(aliases, rules, *snapshots_);
        if (!root && found.path.empty()) {
            continue;
        }
        const unsigned rights = found.rule.rights;
        const bool holds = root && (rights & BH_SHARED) != 0 && ((rights & BH_READ) != 0 || found.is_exact) &&
                           owners.root_of(found.path).value_or(Owners::Root()).project == root->project;
        return holds ? std::optional(found.rule) : std::nullopt;
    }
    return std::nullopt;
}

template <typename Test> bool Place::has_path(Test test) const {
    return std::ranges::any_of(aliases_,
                               [&](const auto &aliases) { return std::ranges::any_of(aliases, test, &Alias::path); });
}

bool Place::has_unknown_live_path(const Owners &owners) const {
    return has_path([&](const std::string &path) { return !owners.live_path_of(path); });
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
        if (NearestRule found = rule_on(aliases, rules, *snapshots_); !found.path.empty() || found.is_unknown) {
            return found;
        }
    }
    return {};
}

// For each pattern, the file's shortest path on the first trail that passes through the pattern's directory.
PathMap<std::string> Place::paths_under_patterns(const RuleSet &rules) const {
    PathMap<std::string> files;
    for (const auto &aliases : aliases_) {
        PathMap<std::string> on_trail;
        for (const Alias &alias : aliases) {
            const LivePath live = live_path(alias.path, *snapshots_, [&](std::string_view part) {
                                      return leads_into(rules, part);
                                  }).value_or(LivePath{alias.path});
            for (const auto *rule : patterns_above(rules, live.path)) {
                const std::string_view directory = place_of(rule->first);
                if (live.is_in_snapshot(directory) || is_within(directory, alias.point)) {
                    // An exception must see a snapshot directory, since it does not hold beneath one.
                    const std::string &path =
                        is_exception(rule->second) && is_within(alias.path, directory) ? alias.path : live.path;
                    std::string &file = on_trail.try_emplace(rule->first, path).first->second;
                    file = depth_below("/", path) < depth_below("/", file) ? path : file;
                }
            }
        }
        files.merge(on_trail);
    }
    return files;
}

NearestRule Place::with_patterns(NearestRule nearest, const RuleSet &rules) const {
    const PathMap<std::string> files = paths_under_patterns(rules);
    auto excepted = excepted_by_author(files, rules);
    for (const auto &[path, file] : files) {
        const Rule &rule = rules.at(path);
        const size_t names =
            excepted.empty() || !yields_to_exceptions(rule) ? 0 : excepted[author_of(rules, place_of(path))];
        if ((nearest.rule.rights & ~rule.rights & BH_RIGHTS) != 0 &&
            Pattern::of(path).holds_for(file, nearest.distance, names)) {
            nearest.path = path;
            nearest.rule = {nearest.rule.rights & rule.rights, rule.origin};
        }
    }
    return nearest;
}

PatternContext Place::pattern_context(const RuleSet &rules) const {
    const PathMap<std::string> files = paths_under_patterns(rules);
    if (excepted_by_author(files, rules).contains("")) {
        return {.is_excepted = true};
    }
    PatternContext context;
    for (const auto &[path, file] : files) {
        const Pattern pattern = Pattern::of(path);
        auto &firsts = (is_exception(rules.at(path)) ? context.of_exceptions : context.of_patterns)[pattern.directory];
        if (pattern.starts_at(name_of(file))) {
            firsts.insert(pattern.first);
        }
    }
    return context;
}

// Tests each trail in turn, up to the first that has an owner or a rule.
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
    return protects([&](const auto &aliases) { return !rule_on(aliases, rules, *snapshots_).path.empty(); },
                    [&](const std::string &path) {
                        return any_within(rules, path, [](const Rule &rule) { return rule.is_protected; });
                    });
}

bool Place::is_branch_point(const Node &node) const {
    return has_path([&](const std::string &path) {
        const std::string inside = child_of(path, "");
        return names_a_snapshot(path, *snapshots_) || leads_into(node.owners.roots(), inside) ||
               leads_into(node.owners.partitions(), path) || leads_into(node.agent_files, inside);
    });
}

bool Place::is_branch_point(const RuleSet &rules) const {
    return has_path([&](const std::string &path) {
        return leads_into(rules, child_of(path, "")) || !patterns_above(rules, path).empty();
    });
}

} // namespace bulkhead::policy
