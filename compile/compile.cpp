#include "compile/compile.h"

#include "base/logins.h"
#include "base/mounts.h"
#include "base/text.h"
#include "policy/decision/glob.h"
#include "policy/decision/presets.h"

#include <algorithm>
#include <cstring>

namespace bulkhead::compile {
namespace {

uint32_t flags_of(policy::Mode mode) {
    return (mode != policy::Mode::enforce ? BH_AUDIT : 0) | (mode == policy::Mode::ownership ? BH_MODE_OWNERSHIP : 0);
}

// The filesystems that live in a root or a partitioned directory's child: mount point to project, if any.
PathMap<std::string> owned_mounts(const std::vector<os::Mount> &mounts, const policy::Owners &owners) {
    std::map<std::string, os::Mount> on_top;
    for (const os::Mount &mount : mounts) {
        on_top[mount.point] = mount;
    }
    PathMap<std::string> owned;
    for (const os::Mount &mount : os::home_mounts(mounts)) {
        const auto root = owners.root_of(mount.point);
        if (root && !owners.roots().contains(mount.point) && on_top.at(mount.point) == mount &&
            mount.type != "autofs") {
            owned[mount.point] = root->project;
        }
    }
    return owned;
}

// Counts the roots' path components, shared ones once. That is roughly the edges that they take in each filesystem.
size_t count_components(const policy::Entries &roots) {
    std::vector<std::string_view> paths;
    std::ranges::transform(roots, std::back_inserter(paths),
                           [](const policy::Entry &root) { return std::string_view(root.path); });
    std::ranges::sort(paths);
    size_t count = 0;
    std::string_view last = "/";
    for (const std::string_view path : paths) {
        for (std::string_view tree = path; !is_within(last, tree); tree = parent_of(tree)) {
            count += name_of(tree).size() / BH_CHUNK + 1;
        }
        last = path;
    }
    return count;
}

// Divides each project's rules between its own tree and that of the owners.
class RuleSplit {
  public:
    RuleSplit(const policy::Config &config, const site::Site &site)
        : snapshots_(config.settings.snapshots), site_(site), mounts_(owned_mounts(site.mounts, site.owners)) {
        for (const auto &[point, project] : mounts_) {
            mount_owners_.insert(project);
        }
    }

    // A plain root is left to the tree of owners, so that projects share their trees. In a filesystem
    // that lives beneath a root that tree ends before it reaches the root, so such a project keeps them. So does
    // one with a rule in a snapshot directory, which must win over the root's snapshot, and one with a pattern,
    // which the kernel learns of from this tree.
    policy::RuleSet own_rules(const policy::Project &project) {
        const bool keeps_roots = mount_owners_.contains(project.name) ||
                                 std::ranges::any_of(project.filesystem.entries, [&](const policy::Entry &entry) {
                                     return policy::is_pattern(entry.path) ||
                                            policy::names_a_snapshot(site_.resolutions.of(entry.path).path, snapshots_);
                                 });
        policy::RuleSet rules = policy::compile_rules(site_.entries_of(project));
        std::erase_if(rules, [&](const auto &rule) {
            const auto &roots = site_.owners.roots();
            const auto root =
                !keeps_roots && rule.second.rights == policy::read_write_rights ? roots.find(rule.first) : roots.end();
            return root != roots.end() && root->second.project() == project.name &&
                   granting_.insert(&root->second).second;
        });
        return rules;
    }

    // After own_rules() of its project.
    [[nodiscard]] uint16_t rights_of(const policy::Owners::Claim &root) const {
        return granting_.contains(&root) ? policy::read_write_rights : 0;
    }
    [[nodiscard]] const PathMap<std::string> &mounts() const { return mounts_; }

  private:
    const policy::SnapshotNames &snapshots_;
    const site::Site &site_;
    PathMap<std::string> mounts_;
    std::set<std::string> mount_owners_;
    std::set<const policy::Owners::Claim *> granting_; // the roots that stand for their own rule
};

struct Builder : Sources {
    RuleSplit split_rules{config, site};
    Generation generation;
    Tree owners;
    std::map<std::string, Location> located; // projects have most rules in common
    size_t rule_edges = 0;

    // An object has one name of its own, and one where a filesystem is mounted in its place.
    void add_names(const Location &location, bool partition) {
        for (const FsRelativePath &fs_path : location) {
            generation.filter_slots.push_back(
                filter_slot(fs_path.names.empty() ? "/" : fs_path.names.back(), partition));
        }
        generation.has_partitions |= partition;
    }

    Result<> add_patterns(const std::vector<std::string> &globs, uint32_t project, uint32_t flags) {
        for (const std::string &glob : globs) {
            bh_glob &pattern = generation.patterns.emplace_back(TRY(policy::compile_glob(glob)));
            pattern.project = project;
            pattern.flags = flags;
        }
        return {};
    }

    // A name has an id from its first mention on, so a project that is made later needs no new tree of the owner's.
    void add_network(const policy::ProjectNetwork &network, Tree &tree) const {
        if (network.allow) {
            tree.limit_addresses(*network.allow);
        }
        for (const policy::PortShare &share : network.shares) {
            for (const std::string &name : share.with) {
                if (name == policy::every_project || ids.contains(name)) {
                    tree.share_port(share.port, name == policy::every_project ? 0 : ids.at(name));
                }
            }
        }
    }

    Result<> add_project(const policy::Project &project) {
        if (const size_t count = count_components(project.roots); count > BH_MAX_PART_EDGES) {
            return fail("{}: the roots have {} path components; the limit for a project is {}", project.origin, count,
                        int{BH_MAX_PART_EDGES});
        }
        const uint32_t id = ids.at(project.name);
        uint32_t flags = flags_of(project.mode);
        flags |= project.filesystem.includes(policy::containers_preset) ? BH_CONTAINERS : 0;
        Tree tree;
        Patterns patterns;
        const policy::RuleSet own_rules = split_rules.own_rules(project);
        PathMap<std::optional<std::string>> authors; // by directory
        for (const policy::Entry &entry : site.shares.with(project.name)) {
            if (const std::string_view place = policy::place_of(entry.path); policy::is_pattern(entry.path)) {
                authors.emplace(place, policy::author_of(own_rules, place));
            }
        }
        for (const auto &[path, rule] : own_rules) {
            if (!located.contains(path)) {
                located.emplace(path, TRY(locator.of_path(std::string(policy::place_of(path)))));
            }
            flags |= (rule.rights & BH_SHARED) != 0 ? BH_HAS_SHARES : 0;
            // A directory above a share. Its other entries are hidden, so lookups in it must pass the name filter.
            if (rule.rights == BH_SHARED) {
                add_names(located.at(path), true);
            }
            const uint32_t number = generation.add_rule(rule.from_preset ? 0 : id, path, rule.origin);
            if (policy::is_pattern(path)) {
                patterns.add(located.at(path), path, rule.rights, number, authors[std::string(policy::place_of(path))]);
            } else {
                tree.add(located.at(path), mark_of(rule.rights, rule.is_protected, number));
            }
        }
        if (const auto added = tree.add_patterns(patterns); !added) {
            return fail("{}: {}", project.origin, added.error().message);
        }
        add_network(project.network, tree);
        const size_t known_trees = generation.rule_trees.size();
        const std::string &rules = *generation.rule_trees.emplace(bytes_of(std::move(tree).edges())).first;
        generation.projects.push_back({id, rules, flags});
        rule_edges += generation.rule_trees.size() > known_trees ? rules.size() / sizeof(Edge) : 0;
        if (rule_edges > BH_MAX_EDGES) { // before it costs more
            return generation.check_limits();
        }
        return add_patterns(project.match.cgroups, id, 0);
    }

    // A directory that is mounted onto itself gives one path twice.
    Result<Location> locate_root(const std::string &path) {
        Location location;
        for (FsRelativePath &fs_path : TRY(locator.of_path(path))) {
            if (std::ranges::count(location, fs_path) == 0) {
                location.push_back(std::move(fs_path));
            }
        }
        return location;
    }

    void add_names_of_root(const std::string &path, const Location &location) {
        add_names(location, false);
        for (auto ancestor = parent_of(path); nearest(site.owners.partitions(), ancestor) != nullptr;
             ancestor = parent_of(ancestor)) {
            generation.filter_slots.push_back(filter_slot(std::string(name_of(ancestor)), true));
        }
    }

    Result<> add_roots() {
        for (const auto &[path, root] : site.owners.roots()) {
            const uint32_t id = owner_id(ids, root.project());
            const Location location = TRY(locate_root(path));
            const uint32_t holder = owners.owner_at(location);
            if (owners.add(location, mark_of_root(split_rules.rights_of(root), id)) != id ||
                (holder != 0 && holder != id)) {
                return fail("{}: through a mount, the root {} overlaps a root of another project, or a hidden one",
                            root.origin(), quote(path));
            }
            add_names_of_root(path, location);
        }
        return {};
    }

    // A mount between a partitioned directory and a root is partitioned too. That must show in its own filesystem,
    // since a hook may get no mount, or another one.
    Result<> add_partitions() {
        PathMap<bool> partitions = site.owners.partitions();
        for (const os::Mount &mount : site.mounts) {
            if (nearest(site.owners.partitions(), mount.point) != nullptr && !site.owners.root_of(mount.point)) {
                partitions.emplace(mount.point, true);
            }
        }
        for (const auto &[path, unused] : partitions) {
            const Location location = TRY(locator.of_path(path));
            owners.add(location, {.flags = BH_EDGE_PARTITION | BH_EDGE_PROTECTED | BH_EDGE_FIXED});
            add_names(location, true);
        }
        return {};
    }

    Result<> mark(const std::string &path, Mark mark) {
        mark.flags |= BH_EDGE_FIXED;
        owners.add(TRY(locator.of_path(path)), mark);
        return {};
    }

    Result<> add_agent_files() {
        constexpr uint16_t own = BH_EDGE_AGENT_FILE | BH_EDGE_PROTECTED;
        for (const auto &[path, kind] : agent_files) {
            TRY(mark(path, {.flags = kind == policy::AgentFile::secret ? uint16_t{own | BH_EDGE_AGENT_STATE} : own}));
        }
        return mark(agent_socket, {.flags = BH_EDGE_AGENT_SOCKET});
    }

    // As with add_rule(), a number depends on the path alone, but for the rare ones that collide.
    Result<> add_recorded_paths() {
        Tree tree;
        for (const auto &[path, recorded] : site.recorded) {
            auto number = static_cast<uint32_t>(std::hash<std::string>()(recorded.path));
            while (number == 0 || generation.recorded.emplace(number, recorded).first->second != recorded) {
                number++;
            }
            tree.add(TRY(locator.of_path(path)), mark_of(0, false, number));
        }
        if (tree.size() != 0) {
            generation.projects.push_back(
                {BH_RECORDED_PATHS, *generation.rule_trees.emplace(bytes_of(std::move(tree).edges())).first, 0});
        }
        return {};
    }

    Result<> build() {
        TRY(add_patterns(config.settings.guard, 0, BH_GUARD));
        TRY(add_patterns(job_patterns, 0,
                         BH_JOB | (config.settings.unmatched_jobs != policy::Unmatched::left_alone ? BH_GUARD : 0)));
        TRY(add_patterns(config.settings.guards_logins ? os::login_cgroup_patterns() : std::vector<std::string>(), 0,
                         BH_LOGIN));
        TRY(add_patterns(config.settings.exempt.cgroups, 0, BH_EXEMPT));
        for (const auto &[name, project] : config.projects) {
            TRY(add_project(project));
        }
        TRY(add_roots());
        TRY(add_partitions());
        TRY(add_recorded_paths());
        // A filesystem that is mounted in a root is the project's wherever else it is mounted.
        for (const auto &[point, project] : split_rules.mounts()) {
            TRY(mark(point, {.flags = BH_EDGE_VALUE, .value = owner_id(ids, project)}));
        }
        for (const auto &[name, count] : config.settings.snapshots) {
            owners.add_snapshot_name(name, count);
            generation.snapshot_initials += name.front();
        }
        return add_agent_files();
    }

    Result<MapDelta::Root> root_of(const std::string &path, const policy::Owners::Claim &root, uint16_t rights) {
        return MapDelta::Root{TRY(locate_root(path)), owner_id(ids, root.project()), rights};
    }

    Result<MapDelta> amend(const config::Update &update) {
        MapDelta delta;
        const config::Snapshot &before = update.before;
        RuleSplit earlier(before.config, before.site);
        for (const auto &[name, project] : before.config.projects) {
            earlier.own_rules(project);
            if (!config.projects.contains(name)) {
                delta.deleted.push_back(ids.at(name));
            }
        }
        for (const auto &[name, project] : config.projects) {
            TRY(add_project(project));
        }
        for (const std::string &path : update.removed_roots()) {
            delta.removed.push_back(TRY(root_of(path, before.site.owners.roots().at(path), 0)));
        }
        for (const auto &[path, root] : site.owners.roots()) {
            const uint16_t rights = split_rules.rights_of(root);
            const auto old = before.site.owners.roots().find(path);
            if (old == before.site.owners.roots().end() || old->second.project() != root.project()) {
                add_names_of_root(path, delta.added.emplace_back(TRY(root_of(path, root, rights))).location);
            } else if (earlier.rights_of(old->second) != rights) {
                delta.regranted.push_back(TRY(root_of(path, root, rights)));
            }
        }
        delta.changed = std::move(generation);
        return delta;
    }
};

} // namespace

uint32_t filter_slot(const std::string &name, bool partition) {
    uint64_t first_bytes = 0;
    std::memcpy(&first_bytes, name.data(), std::min(name.size(), sizeof(first_bytes)));
    return bh_filter_slot(first_bytes, name.size(), partition ? 1 : 0);
}

uint32_t Generation::add_rule(uint32_t project, const std::string &path, const std::string &origin) {
    const auto number = static_cast<uint32_t>(std::hash<std::string>()(project == 0 ? origin : path));
    rule_origins[{project, number}] = origin;
    return number;
}

size_t Generation::edge_count() const {
    size_t count = owners.size() + projects.size();
    for (const std::string &tree : rule_trees) {
        count += tree.size() / sizeof(Edge);
    }
    return count;
}

Result<> Generation::check_limits() const {
    if (patterns.size() > BH_MAX_CGROUP_GLOBS) {
        return fail("there are {} cgroup patterns; the limit is {}", patterns.size(), int{BH_MAX_CGROUP_GLOBS});
    }
    if (edge_count() > BH_MAX_EDGES) {
        return fail("the roots and rules have {} path components; the limit is {}", edge_count(), int{BH_MAX_EDGES});
    }
    return {};
}

uint32_t owner_id(const ProjectIds &ids, const std::string &project) {
    return project.empty() ? BH_UNCLAIMED : ids.at(project);
}

Result<Generation> compile_all(const Sources &sources) {
    Builder builder{sources};
    TRY(builder.build());
    builder.generation.owners = std::move(builder.owners).edges();
    return std::move(builder.generation);
}

Result<MapDelta> compile_update(const config::Update &update, Locator *locator, const ProjectIds &ids,
                                const std::vector<std::string> &job_patterns) {
    const config::Snapshot &after = update.after;
    const Sources sources{*locator, after.config, after.site, ids, after.agent_files, after.agent_socket, job_patterns};
    if (!update.is_full) {
        return Builder{sources}.amend(update);
    }
    Generation all = TRY(compile_all(sources));
    return MapDelta{.changed = std::move(all)};
}

} // namespace bulkhead::compile
