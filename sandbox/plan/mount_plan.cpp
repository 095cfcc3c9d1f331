#include "sandbox/plan/mount_plan.h"

#include "policy/decision/decide.h"
#include "policy/decision/patterns.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>

namespace bulkhead::sandbox {
namespace {

constexpr unsigned every_right = policy::read_write_rights | BH_CONNECT;

PlannedMount with_rights(MountKind kind, unsigned rights) {
    // A terminal is written without a writable mount, and others' terminals keep their modes.
    return {kind, (rights & (BH_WRITE | BH_OWN_TERMINALS)) != BH_WRITE, (rights & (BH_READ | BH_EXECUTE)) == BH_READ};
}

struct Planner {
    const MountInputs &inputs;
    const TypeOf &type_of;
    MountPlan plan;
    PathMap<bh_right> to_mask; // by every path
    std::set<std::string> shares;

    [[nodiscard]] policy::Verdict inspect(const std::string &path) const {
        return decide(inputs.node, inputs.subject, {policy::Action::inspect, path});
    }

    [[nodiscard]] bool is_foreign(const policy::PathInfo &standing) const {
        return standing.owner && standing.owner->is_foreign_to(inputs.subject.project);
    }

    // True of another project's root, and of a directory in which every name that is no root or share is hidden.
    [[nodiscard]] bool hides_contents(const std::string &path, const policy::Verdict &verdict) const {
        const std::string_view impossible_name("\0", 1);
        return verdict.refuses() || ((!inputs.node.owners.partitions().empty() || is_foreign(verdict.standing)) &&
                                     inspect(child_of(path, impossible_name)).refuses());
    }

    [[nodiscard]] bool is_declared(const std::string &path) const {
        return std::ranges::any_of(inputs.landlock, [&](const policy::RuleSet &rules) { return rules.contains(path); });
    }

    // A rule for a socket grants nothing else, but Landlock adds the rights of the tree around it.
    [[nodiscard]] bool must_mask(const std::string &path, const policy::PathInfo &standing) const {
        return standing.is_denied ||
               ((standing.rights & BH_READ) == 0 && landlock_shows(inputs.landlock, path) && type_of(path) != S_IFSOCK);
    }

    // The mount that the path needs, or none if `above` already gives it the right view.
    [[nodiscard]] std::optional<PlannedMount> wanted(const std::string &path, const policy::PathInfo &standing,
                                                     const PlannedMount &above) const {
        if (const auto found = inputs.private_directories.find(path); found != inputs.private_directories.end()) {
            return with_rights(MountKind::tmpfs, found->second.rights);
        }
        const bool enforces = inputs.enforces || is_foreign(standing);
        const PlannedMount bind = enforces ? with_rights(MountKind::bind, standing.rights) : PlannedMount();
        if (above.kind != MountKind::bind) {
            const bool is_used = ((standing.rights & (BH_READ | BH_CONNECT)) != 0 && !must_mask(path, standing)) ||
                                 (!enforces && above.kind == MountKind::empty);
            return is_used && (above.kind != MountKind::tmpfs || is_declared(path)) ? std::optional(bind)
                                                                                    : std::nullopt;
        }
        if (!enforces) {
            return std::nullopt;
        }
        const bool is_supervised = inputs.enforcers.supervisor && !is_kernel_filesystem(path) && !is_foreign(standing);
        if (!is_supervised && must_mask(path, standing)) {
            return PlannedMount{MountKind::inaccessible, true};
        }
        if (const auto found = to_mask.find(path); found != to_mask.end() && (standing.rights & found->second) == 0) {
            return PlannedMount{.kind = MountKind::inaccessible, .is_read_only = true, .may_vanish = true};
        }
        if (is_supervised) {
            return beside_supervisor(bind, must_mask(path, standing) && type_of(path) != S_IFREG, above);
        }
        // A mount keeps a root's name, and makes a move across its edge fail with EXDEV.
        const bool is_root = standing.owner && standing.owner->path == path;
        const bool differs = bind.is_read_only != above.is_read_only || bind.is_no_execute != above.is_no_execute;
        return differs || (is_root && !above.is_read_only) ? std::optional(bind) : std::nullopt;
    }

    // With the supervisor, a mount is needed only to restore a right. But the supervisor cannot execute a program on
    // the workload's behalf, so a denied directory or program also gets a noexec mount.
    [[nodiscard]] static std::optional<PlannedMount> beside_supervisor(const PlannedMount &bind, bool is_denied,
                                                                       const PlannedMount &above) {
        const PlannedMount mount{.is_read_only = bind.is_read_only && above.is_read_only,
                                 .is_no_execute = is_denied || (bind.is_no_execute && above.is_no_execute),
                                 .may_vanish = is_denied};
        const bool differs = mount.is_read_only != above.is_read_only || mount.is_no_execute != above.is_no_execute;
        return differs ? std::optional(mount) : std::nullopt;
    }

    [[nodiscard]] unsigned enforced_rights(const policy::PathInfo &standing) const {
        return inputs.enforces || is_foreign(standing) ? standing.rights & every_right : every_right;
    }

    void narrow(const std::string &directory, unsigned had, unsigned left) {
        if (const unsigned lost = had & ~left; lost != 0 && !is_kernel_filesystem(directory)) {
            plan.narrowed[directory] |= lost | (had & BH_WRITE); // or else the name could move to where it has more
        }
    }

    void visit(const std::string &path) {
        const auto &[above_path, above] = *nearest(plan.mounts, path);
        const policy::Verdict verdict = inspect(path);
        const bool is_hidden = hides_contents(path, verdict);
        std::optional<PlannedMount> mount = is_hidden ? std::nullopt : wanted(path, verdict.standing, above);
        if (is_hidden && above.kind == MountKind::bind) {
            mount = PlannedMount{MountKind::empty, true};
        }
        const mode_t type = mount ? type_of(path) & S_IFMT : 0;
        const bool is_tmpfs = mount && mount->kind == MountKind::tmpfs;
        const auto [around_path, around] = *nearest(plan.rights, path);
        const unsigned rights = is_hidden ? 0 : enforced_rights(verdict.standing);
        // Nobody outside can reach the names in a tmpfs of the sandbox's own, and a root keeps its name.
        const bool is_kept = inputs.enforcers.mounts && (above.kind != MountKind::bind ||
                                                         (type != 0 && is_hidden && !shares.contains(around_path)));
        if (!is_tmpfs && !is_kept) {
            narrow(std::string(parent_of(path)), around, rights);
        }
        if (!is_tmpfs || (type != 0 && inputs.enforcers.mounts)) {
            plan.rights[path] = is_tmpfs ? inputs.private_directories.at(path).rights : rights;
        }
        if (!is_hidden && is_foreign(verdict.standing)) {
            shares.insert(path);
        }
        if (type == 0) {
            if (is_tmpfs) {
                plan.missing.push_back(path);
            }
            return;
        }
        if (type == S_IFLNK) { // it has no contents to hide, only a name to keep
            mount = PlannedMount{MountKind::bind, true};
        }
        // Devices, pipes and sockets are written through a read-only mount too.
        if (type != S_IFDIR && type != S_IFREG && mount->kind == MountKind::bind && above.kind == MountKind::bind &&
            above.is_read_only) {
            return;
        }
        mount->is_directory = type == S_IFDIR;
        const bool keeps_name = inputs.enforces || is_foreign(verdict.standing) || mount->kind == MountKind::empty;
        if (keeps_name && above.kind == MountKind::bind && !above.is_read_only && !mount->may_vanish) {
            for (auto ancestor = parent_of(path); ancestor != above_path; ancestor = parent_of(ancestor)) {
                plan.protected_names.emplace(ancestor);
            }
        }
        plan.mounts[path] = *mount;
    }
};

const policy::Mounts &seen_mounts(const MountInputs &inputs) {
    return inputs.subject.mount_table ? *inputs.subject.mount_table : inputs.node.mounts;
}

// Every path at which the workload sees the file that has this path in `named_in`.
std::vector<std::string> paths_to(const MountInputs &inputs, const std::string &path, const policy::Mounts &named_in) {
    std::vector<std::string> paths = {path};
    for (policy::Alias &alias : seen_mounts(inputs).aliases_of(named_in.fs_paths_to(path).front())) {
        if (alias.path.find(policy::covered_mark) == std::string::npos) {
            paths.push_back(std::move(alias.path));
        }
    }
    return paths;
}

// The paths whose verdict may differ from their parent's.
std::set<std::string> boundary_paths(const MountInputs &inputs) {
    const policy::Subject &subject = inputs.subject;
    const policy::Mounts &seen = seen_mounts(inputs);
    std::set<std::string> paths;
    const auto add = [&](const auto &declared, const policy::Mounts &named_in) {
        for (const auto &[path, unused] : declared) {
            if (!policy::is_pattern(path)) {
                std::ranges::move(paths_to(inputs, path, named_in), std::inserter(paths, paths.end()));
            }
        }
    };
    add(inputs.to_mask, seen);
    add(inputs.private_directories, seen);
    for (const policy::RuleSet &rules : inputs.landlock) {
        add(rules, seen);
    }
    if (subject.project_rules && subject.mount_table) { // a view may hide the path of a rule, and not its file
        add(*subject.project_rules, inputs.node.mounts);
    }
    add(inputs.node.owners.roots(), inputs.node.mounts);
    add(inputs.node.owners.partitions(), inputs.node.mounts);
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
        std::vector<std::string> trees = paths_to(planner.inputs, directory, named_in);
        std::ranges::move(seen_mounts(planner.inputs).points_beneath(named_in.fs_paths_to(directory).front()),
                          std::back_inserter(trees));
        // An exception takes no right, but no directory may move across its edge.
        const unsigned kept = is_exception(rule) ? ~unsigned{BH_WRITE} : rule.rights;
        const unsigned left = kept != 0 ? kept | BH_CONNECT : 0;
        for (const std::string &tree : trees) {
            const auto narrow = [&](const std::string &path, unsigned had) {
                if (planner.inputs.enforces || planner.shares.contains(nearest(planner.plan.rights, path)->first)) {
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

bool is_kernel_filesystem(std::string_view path) {
    return is_within(path, "/proc") || is_within(path, "/sys") ||
           (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
}

bool landlock_shows(const std::vector<policy::RuleSet> &sets, std::string_view path) {
    return std::ranges::all_of(sets, [&](const policy::RuleSet &rules) {
        return ((rights_above(rules, path) | policy::rights_at(rules, path)) & BH_READ) != 0;
    });
}

MountPlan plan_mounts(const MountInputs &inputs, const TypeOf &type_of) {
    Planner planner{inputs, type_of};
    for (const auto &[path, right] : inputs.to_mask) {
        for (std::string &alias : paths_to(inputs, path, seen_mounts(inputs))) {
            planner.to_mask.emplace(std::move(alias), right);
        }
    }
    const policy::PathInfo top = planner.inspect("/").standing;
    planner.plan.mounts["/"] = inputs.enforces ? with_rights(MountKind::bind, top.rights) : PlannedMount();
    planner.plan.rights["/"] = planner.enforced_rights(top);
    for (const std::string &path : boundary_paths(inputs)) { // a directory sorts before what it holds
        planner.visit(path);
    }
    if (inputs.subject.project_rules) {
        narrow_by_patterns(*inputs.subject.project_rules, inputs.node.mounts, planner);
    }
    for (const policy::RuleSet &rules : inputs.subject.sandboxes) {
        narrow_by_patterns(rules, seen_mounts(inputs), planner);
    }
    return std::move(planner.plan);
}

} // namespace bulkhead::sandbox
