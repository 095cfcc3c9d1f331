#include "sandbox/mount_plan.h"

#include "base/text.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>

namespace bulkhead::sandbox {
namespace {

using Kind = PlannedMount::Kind;

PlannedMount with_rights(Kind kind, unsigned rights) {
    // A terminal is written without a writable mount, and others' terminals keep their modes.
    return {kind, (rights & (BH_WRITE | BH_OWN_TERMINALS)) != BH_WRITE, (rights & (BH_READ | BH_EXECUTE)) == BH_READ};
}

struct Planner {
    const MountGoals &goals;
    const std::function<mode_t(const std::string &)> &type_of;
    MountPlan plan;

    // What all rule sets agree on. A restriction holds if any has it.
    template <typename Rights> [[nodiscard]] unsigned agreed(Rights rights_in) const {
        unsigned all = ~0U;
        unsigned any = 0;
        for (const policy::RuleSet &rules : goals.territory.sets) {
            all &= rights_in(rules);
            any |= rights_in(rules);
        }
        return (all & ~unsigned{BH_OWN_TERMINALS}) | (any & BH_OWN_TERMINALS);
    }

    [[nodiscard]] unsigned rights_at(const std::string &path) const {
        return agreed([&](const auto &rules) { return policy::rights_at(rules, path); });
    }

    [[nodiscard]] bool landlock_shows(const std::string &path) const {
        const auto added_up = [&](const auto &rules) {
            return rights_above(rules, path) | policy::rights_at(rules, path);
        };
        return (agreed(added_up) & BH_READ) != 0;
    }

    [[nodiscard]] bool is_denied(const std::string &path) const {
        return std::ranges::any_of(goals.territory.sets, [&](const policy::RuleSet &rules) {
            const auto *rule = policy::nearest(rules, path);
            const unsigned rights = rule != nullptr ? rule->second.rights : unsigned{BH_READ};
            return rights == 0 || (rights == BH_CONNECT && landlock_shows(path) && type_of(path) != S_IFSOCK);
        });
    }

    // What the path must show, unless that is what `above` gives it.
    [[nodiscard]] std::optional<PlannedMount> wanted(const std::string &path, const PlannedMount &above) const {
        const auto *zone = policy::nearest(goals.territory.zones, path);
        const bool is_own_root = zone != nullptr && zone->first == path && zone->second == Zone::own;
        if (zone != nullptr && zone->second != Zone::own) {
            const bool is_hidden = above.kind != Kind::real || zone->first != path;
            return is_hidden ? std::nullopt : std::optional(PlannedMount{Kind::absent, true});
        }
        if (const auto found = goals.private_paths.find(path); found != goals.private_paths.end()) {
            return with_rights(Kind::fresh, found->second);
        }
        const unsigned rights = rights_at(path);
        const PlannedMount real = goals.enforces ? with_rights(Kind::real, rights) : PlannedMount();
        if (above.kind != Kind::real) {
            const bool is_used = (rights & (BH_READ | BH_CONNECT)) != 0 && !is_denied(path);
            return is_used ? std::optional(real) : std::nullopt;
        }
        if (!goals.enforces) {
            return std::nullopt;
        }
        if (is_denied(path)) {
            return PlannedMount{Kind::refused, true};
        }
        // A mount keeps a root's name, and makes a move across its edge fail with EXDEV.
        const bool differs = real.is_read_only != above.is_read_only || real.is_no_execute != above.is_no_execute;
        return differs || (is_own_root && !above.is_read_only) ? std::optional(real) : std::nullopt;
    }

    [[nodiscard]] std::string origin_of(const std::string &path) const {
        for (const policy::RuleSet &rules : goals.territory.sets) {
            if (const auto rule = rules.find(path); rule != rules.end()) {
                return rule->second.origin + ": ";
            }
        }
        return "";
    }

    void visit(const std::string &path) {
        const auto &[above_path, above] = *policy::nearest(plan.mounts, path);
        std::optional<PlannedMount> mount = wanted(path, above);
        const mode_t type = mount ? type_of(path) : 0;
        if (type == 0) {
            const bool narrows = mount && (mount->kind != Kind::real || mount->is_no_execute || !above.is_read_only);
            if (mount && mount->kind == Kind::fresh) {
                plan.gaps.push_back(fmt::format("{} does not exist, so it cannot be private", inert(path)));
            } else if (narrows && above.kind == Kind::real && landlock_shows(path)) {
                plan.gaps.push_back(fmt::format("{}without the agent, {} is not guarded: a mount needs it to exist",
                                                origin_of(path), inert(path)));
            }
            return;
        }
        // Devices, pipes and sockets are written through a read-only mount too.
        if (type != S_IFDIR && type != S_IFREG && mount->kind == Kind::real && above.kind == Kind::real &&
            above.is_read_only) {
            return;
        }
        mount->is_directory = type == S_IFDIR;
        if (goals.enforces && above.kind == Kind::real && !above.is_read_only) {
            for (auto way = policy::parent_of(path); way != above_path; way = policy::parent_of(way)) {
                plan.pins.emplace(way);
            }
        }
        plan.mounts[path] = *mount;
    }
};

} // namespace

MountPlan plan_mounts(const MountGoals &goals, const std::function<mode_t(const std::string &)> &type_of) {
    std::set<std::string> paths;
    const auto add = [&](const auto &map) {
        for (const auto &[path, unused] : map) {
            paths.insert(path);
        }
    };
    std::ranges::for_each(goals.territory.sets, add);
    add(goals.territory.zones);
    add(goals.private_paths);
    paths.erase("/");

    Planner planner{goals, type_of};
    planner.plan.mounts["/"] = goals.enforces ? with_rights(Kind::real, planner.rights_at("/")) : PlannedMount();
    for (const std::string &path : paths) { // a directory sorts before what it holds
        planner.visit(path);
    }
    return std::move(planner.plan);
}

} // namespace bulkhead::sandbox
