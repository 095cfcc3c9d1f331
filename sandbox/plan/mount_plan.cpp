#include "sandbox/plan/mount_plan.h"

#include "policy/decision/decide.h"
#include "policy/decision/patterns.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>

namespace bulkhead::sandbox {
namespace {

using MountKind = PlannedMount::Kind;

constexpr unsigned every_right = policy::read_write_rights | BH_CONNECT;

PlannedMount with_rights(MountKind kind, unsigned rights) {
    // A terminal is written without a writable mount, and others' terminals keep their modes.
    return {kind, (rights & (BH_WRITE | BH_OWN_TERMINALS)) != BH_WRITE, (rights & (BH_READ | BH_EXECUTE)) == BH_READ};
}

struct Planner {
    const MountGoals &goals;
    const TypeOf &type_of;
    MountPlan plan;
    PathMap<bh_right> to_cover; // by every path
    std::set<std::string> shares;

    [[nodiscard]] policy::Verdict ask(const std::string &path) const {
        return decide(goals.node, goals.subject, {policy::Action::inspect, path});
    }

    [[nodiscard]] bool is_foreign(const policy::Standing &standing) const {
        return standing.owner && standing.owner->is_foreign_to(goals.subject.project);
    }

    // True of another project's root, and of a directory in which every name that is no root or share is hidden.
    [[nodiscard]] bool hides_contents(const std::string &path, const policy::Verdict &verdict) const {
        const std::string_view no_ones_name("\0", 1);
        return verdict.refuses() || ((!goals.node.owners.partitions().empty() || is_foreign(verdict.standing)) &&
                                     ask(child_of(path, no_ones_name)).refuses());
    }

    [[nodiscard]] bool is_declared(const std::string &path) const {
        return std::ranges::any_of(goals.landlock, [&](const policy::RuleSet &rules) { return rules.contains(path); });
    }

    // A rule for a socket grants nothing else, but Landlock adds the rights of the tree around it.
    [[nodiscard]] bool must_cover(const std::string &path, const policy::Standing &standing) const {
        return standing.is_denied ||
               ((standing.rights & BH_READ) == 0 && landlock_shows(goals.landlock, path) && type_of(path) != S_IFSOCK);
    }

    // What the path must show, unless that is what `above` gives it.
    [[nodiscard]] std::optional<PlannedMount> wanted(const std::string &path, const policy::Standing &standing,
                                                     const PlannedMount &above) const {
        if (const auto found = goals.private_directories.find(path); found != goals.private_directories.end()) {
            return with_rights(MountKind::fresh, found->second.rights);
        }
        const bool enforces = goals.enforces || is_foreign(standing);
        const PlannedMount real = enforces ? with_rights(MountKind::real, standing.rights) : PlannedMount();
        if (above.kind != MountKind::real) {
            const bool is_used = ((standing.rights & (BH_READ | BH_CONNECT)) != 0 && !must_cover(path, standing)) ||
                                 (!enforces && above.kind == MountKind::absent);
            return is_used && (above.kind != MountKind::fresh || is_declared(path)) ? std::optional(real)
                                                                                    : std::nullopt;
        }
        if (!enforces) {
            return std::nullopt;
        }
        const bool is_supervised = goals.enforcers.supervisor && !is_kernels_own(path) && !is_foreign(standing);
        if (!is_supervised && must_cover(path, standing)) {
            return PlannedMount{MountKind::refused, true};
        }
        if (const auto found = to_cover.find(path); found != to_cover.end() && (standing.rights & found->second) == 0) {
            return PlannedMount{.kind = MountKind::refused, .is_read_only = true, .may_vanish = true};
        }
        if (is_supervised) {
            return beside_supervisor(real, must_cover(path, standing) && type_of(path) != S_IFREG, above);
        }
        // A mount keeps a root's name, and makes a move across its edge fail with EXDEV.
        const bool is_root = standing.owner && standing.owner->path == path;
        const bool differs = real.is_read_only != above.is_read_only || real.is_no_execute != above.is_no_execute;
        return differs || (is_root && !above.is_read_only) ? std::optional(real) : std::nullopt;
    }

    // It needs a mount only to give a right back. But it cannot execute a program on the workload's behalf, so a denied
    // directory or program is kept from that by a mount too.
    [[nodiscard]] static std::optional<PlannedMount> beside_supervisor(const PlannedMount &real, bool is_denied,
                                                                       const PlannedMount &above) {
        const PlannedMount mount{.is_read_only = real.is_read_only && above.is_read_only,
                                 .is_no_execute = is_denied || (real.is_no_execute && above.is_no_execute),
                                 .may_vanish = is_denied};
        const bool differs = mount.is_read_only != above.is_read_only || mount.is_no_execute != above.is_no_execute;
        return differs ? std::optional(mount) : std::nullopt;
    }

    [[nodiscard]] unsigned enforced_rights(const policy::Standing &standing) const {
        return goals.enforces || is_foreign(standing) ? standing.rights & every_right : every_right;
    }

    void narrow(const std::string &directory, unsigned had, unsigned left) {
        if (const unsigned lost = had & ~left; lost != 0 && !is_kernels_own(directory)) {
            plan.narrowed[directory] |= lost | (had & BH_WRITE); // or else the name could move to where it has more
        }
    }

    void visit(const std::string &path) {
        const auto &[above_path, above] = *nearest(plan.mounts, path);
        const policy::Verdict verdict = ask(path);
        const bool is_hidden = hides_contents(path, verdict);
        std::optional<PlannedMount> mount = is_hidden ? std::nullopt : wanted(path, verdict.standing, above);
        if (is_hidden && above.kind == MountKind::real) {
            mount = PlannedMount{MountKind::absent, true};
        }
        const mode_t type = mount ? type_of(path) & S_IFMT : 0;
        const bool is_fresh = mount && mount->kind == MountKind::fresh;
        const auto [around_path, around] = *nearest(plan.rights, path);
        const unsigned rights = is_hidden ? 0 : enforced_rights(verdict.standing);
        // Nobody outside can reach the names in a tmpfs of the sandbox's own, and a root keeps its name.
        const bool is_kept = goals.enforcers.mounts && (above.kind != MountKind::real ||
                                                        (type != 0 && is_hidden && !shares.contains(around_path)));
        if (!is_fresh && !is_kept) {
            narrow(std::string(parent_of(path)), around, rights);
        }
        if (!is_fresh || (type != 0 && goals.enforcers.mounts)) {
            plan.rights[path] = is_fresh ? goals.private_directories.at(path).rights : rights;
        }
        if (!is_hidden && is_foreign(verdict.standing)) {
            shares.insert(path);
        }
        if (type == 0) {
            if (is_fresh) {
                plan.missing.push_back(path);
            }
            return;
        }
        if (type == S_IFLNK) { // it has no contents to hide, only a name to keep
            mount = PlannedMount{MountKind::real, true};
        }
        // Devices, pipes and sockets are written through a read-only mount too.
        if (type != S_IFDIR && type != S_IFREG && mount->kind == MountKind::real && above.kind == MountKind::real &&
            above.is_read_only) {
            return;
        }
        mount->is_directory = type == S_IFDIR;
        const bool keeps_name = goals.enforces || is_foreign(verdict.standing) || mount->kind == MountKind::absent;
        if (keeps_name && above.kind == MountKind::real && !above.is_read_only && !mount->may_vanish) {
            for (auto way = parent_of(path); way != above_path; way = parent_of(way)) {
                plan.protected_names.emplace(way);
            }
        }
        plan.mounts[path] = *mount;
    }
};

const policy::Mounts &seen_mounts(const MountGoals &goals) {
    return goals.subject.mount_table ? *goals.subject.mount_table : goals.node.mounts;
}

// Every path at which the workload sees the file that has this path in `named_in`.
std::vector<std::string> paths_to(const MountGoals &goals, const std::string &path, const policy::Mounts &named_in) {
    std::vector<std::string> paths = {path};
    for (policy::Alias &alias : seen_mounts(goals).aliases_of(named_in.trails_to(path).front())) {
        if (alias.path.find(policy::covered_mark) == std::string::npos) {
            paths.push_back(std::move(alias.path));
        }
    }
    return paths;
}

// Where the decision's answer may differ from that for the directory above.
std::set<std::string> turning_points(const MountGoals &goals) {
    const policy::Subject &subject = goals.subject;
    const policy::Mounts &seen = seen_mounts(goals);
    std::set<std::string> paths;
    const auto add = [&](const auto &declared, const policy::Mounts &named_in) {
        for (const auto &[path, unused] : declared) {
            if (!policy::is_pattern(path)) {
                std::ranges::move(paths_to(goals, path, named_in), std::inserter(paths, paths.end()));
            }
        }
    };
    add(goals.to_cover, seen);
    add(goals.private_directories, seen);
    for (const policy::RuleSet &rules : goals.landlock) {
        add(rules, seen);
    }
    if (subject.project_rules && subject.mount_table) { // a view may hide the path of a rule, and not its file
        add(*subject.project_rules, goals.node.mounts);
    }
    add(goals.node.owners.roots(), goals.node.mounts);
    add(goals.node.owners.partitions(), goals.node.mounts);
    std::ranges::move(seen.points(), std::inserter(paths, paths.end()));
    paths.erase("/");
    return paths;
}

// A pattern may match in its directory, and wherever something beneath that is declared or mounted.
void narrow_by_patterns(const policy::RuleSet &rules, const policy::Mounts &named_in, Planner &planner) {
    for (const auto &[pattern, rule] : rules) {
        if (!policy::is_pattern(pattern)) {
            continue;
        }
        const std::string directory(policy::place_of(pattern));
        std::vector<std::string> trees = paths_to(planner.goals, directory, named_in);
        std::ranges::move(seen_mounts(planner.goals).points_beneath(named_in.trails_to(directory).front()),
                          std::back_inserter(trees));
        // An exception takes no right, but no directory may move across its edge.
        const unsigned kept = is_exception(rule) ? ~unsigned{BH_WRITE} : rule.rights;
        const unsigned left = kept != 0 ? kept | BH_CONNECT : 0;
        for (const std::string &tree : trees) {
            const auto narrow = [&](const std::string &path, unsigned had) {
                if (planner.goals.enforces || planner.shares.contains(nearest(planner.plan.rights, path)->first)) {
                    planner.narrow(path, had, left);
                }
            };
            narrow(tree, nearest(planner.plan.rights, tree)->second);
            for (const auto &[path, rights] : planner.plan.rights) {
                if (is_within(path, tree)) {
                    narrow(path, rights);
                }
            }
        }
    }
}

} // namespace

bool is_kernels_own(std::string_view path) {
    return is_within(path, "/proc") || is_within(path, "/sys") ||
           (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
}

bool landlock_shows(const std::vector<policy::RuleSet> &sets, std::string_view path) {
    return std::ranges::all_of(sets, [&](const policy::RuleSet &rules) {
        return ((rights_above(rules, path) | policy::rights_at(rules, path)) & BH_READ) != 0;
    });
}

MountPlan plan_mounts(const MountGoals &goals, const TypeOf &type_of) {
    Planner planner{goals, type_of};
    for (const auto &[path, right] : goals.to_cover) {
        for (std::string &alias : paths_to(goals, path, seen_mounts(goals))) {
            planner.to_cover.emplace(std::move(alias), right);
        }
    }
    const policy::Standing top = planner.ask("/").standing;
    planner.plan.mounts["/"] = goals.enforces ? with_rights(MountKind::real, top.rights) : PlannedMount();
    planner.plan.rights["/"] = planner.enforced_rights(top);
    for (const std::string &path : turning_points(goals)) { // a directory sorts before what it holds
        planner.visit(path);
    }
    if (goals.subject.project_rules) {
        narrow_by_patterns(*goals.subject.project_rules, goals.node.mounts, planner);
    }
    for (const policy::RuleSet &rules : goals.subject.sandboxes) {
        narrow_by_patterns(rules, seen_mounts(goals), planner);
    }
    return std::move(planner.plan);
}

} // namespace bulkhead::sandbox
