#include "agent/workloads/container_rules.h"

#include "base/text.h"
#include "policy/decision/patterns.h"
#include "site/resolve.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

namespace bulkhead::daemon {
namespace {

bool is_pods_path(const std::string &path, const kubernetes::Pod &pod) {
    const auto holds = [&](const std::string &part) { return (path + "/").find(part) != std::string::npos; };
    const std::string top = "/" + pod.uid + "/";
    return holds("/" + pod.id + "/") || holds(top + "etc-hosts/") || holds(top + "containers/") ||
           std::ranges::any_of(std::array{"empty-dir", "configmap", "secret", "projected", "downward-api"},
                               [&](const char *kind) { return holds(top + "volumes/kubernetes.io~" + kind + "/"); });
}

// An image's VOLUME: containerd keeps it in containers/ID/volumes, and CRI-O in ID/userdata.
bool is_containers_path(const std::string &path, const std::string &id) {
    return !id.empty() && (path.find("/" + id + "/volumes/") != std::string::npos ||
                           path.find("/" + id + "/userdata/") != std::string::npos);
}

bool is_among(const std::string &type, std::initializer_list<const char *> types) {
    return std::ranges::find(types, type) != types.end();
}

enum class Volume { own, other, shared };

Result<compile::Location> in_own_filesystem(maps::Locator &locator, int fd, const std::vector<std::string> &beneath) {
    return compile::Location{TRY(locator.of_descriptor(maps::own_descriptor, fd, beneath)).front()};
}

// The workload can change its image's symlinks, so only a rule that takes away follows them.
policy::Filesystem with_links_followed(policy::Filesystem filesystem, const std::string &root) {
    for (policy::Entry entry : policy::Entries(filesystem.entries)) {
        if ((entry.kind == policy::Kind::deny || entry.kind == policy::Kind::no_execute) &&
            !policy::is_pattern(entry.path)) {
            entry.path = site::resolve(entry.path, site::beneath_root(root)).path;
            filesystem.entries.push_back(std::move(entry));
        }
    }
    return filesystem;
}

// Adds the project's patterns at the container's own paths, where its plain rules hold too.
Result<> add_patterns(maps::Locator *locator, const ContainerSources &sources, const std::string &root,
                      const std::function<bool(const std::string &)> &is_shared, NewScheduled &container) {
    compile::Patterns patterns;
    container.workload.sets.resize(1);
    for (const auto &[path, rule] : policy::compile_rules(sources.project.entries)) {
        const std::string directory(policy::place_of(path));
        if (policy::is_pattern(path) && !is_shared(directory)) {
            const site::Resolved place = site::resolve(directory, site::beneath_root(root));
            if (policy::is_exception(rule) && !place.links.empty()) { // the workload could point it anywhere
                continue;
            }
            const auto [fd, beneath] = TRY(os::open_nearest(place.path, root));
            patterns.add(TRY(locator->of_descriptor(maps::own_descriptor, fd.get(), beneath)), path, rule.rights,
                         container.workload.sets[0].size());
            container.workload.sets[0].push_back({rule.origin, path, rule.rights});
        }
    }
    return container.tree.add_patterns(patterns);
}

// runc opens a pipe in the node's /run as its last step, with its capabilities already dropped.
Result<> grant_start_pipe(maps::Locator *locator, const ContainerSources &sources, NewScheduled &container) {
    const std::string directory = fmt::format("/proc/{}/fd", sources.container.pid);
    for (const std::string &name : TRY(os::names_in(TRY(os::open_file(directory, O_RDONLY | O_DIRECTORY)).get()))) {
        const std::string entry = child_of(directory, name);
        std::error_code closed;
        if (const auto target = std::filesystem::read_symlink(entry, closed); target.filename() == "exec.fifo") {
            const os::Fd pipe = TRY(os::open_file(entry, O_PATH));
            container.grant(TRY(in_own_filesystem(*locator, pipe.get(), {})), target,
                            {BH_READ | BH_WRITE | BH_THIS_FILESYSTEM, "the runtime's own"});
        }
    }
    return {};
}

} // namespace

bool is_pods_own(const os::Mount &mount, const kubernetes::Pod &pod, const std::vector<os::Mount> &node,
                 const std::string &container_id) {
    if (mount.point == "/" || is_among(mount.type, {"proc", "sysfs", "devpts", "mqueue", "cgroup", "cgroup2"}) ||
        is_pods_path(mount.root, pod) || is_containers_path(mount.root, container_id)) {
        return true;
    }
    // One that the node does not have at all is the runtime's, such as /dev.
    const auto on_node = std::ranges::find(node, mount.device, &os::Mount::device);
    return is_among(mount.type, {"tmpfs", "hugetlbfs"}) && (on_node == node.end() || is_pods_path(on_node->point, pod));
}

bool shows_shared_volume(const os::Mount &mount, const std::vector<os::Mount> &agents, const policy::Owners &owners) {
    return std::ranges::any_of(agents, [&](const os::Mount &other) {
        return other.device == mount.device && (owners.is_protected(other.point) || owners.root_of(other.point)) &&
               (is_within(mount.root, other.root) || is_within(other.root, mount.root));
    });
}

ContainerRules::ContainerRules(const policy::Filesystem &project, const std::vector<std::string> &own_points)
    : on_others_(policy::compile_rules(project.with_presets())) {
    policy::Entries entries = project.entries;
    for (const std::string &point : own_points) {
        entries.push_back({policy::Kind::read_write, point, "the pod's own", true});
    }
    on_own_ = policy::compile_rules(entries);
}

std::vector<std::string> ContainerRules::paths() const {
    std::vector<std::string> paths;
    for (const policy::RuleSet *rules : {&on_own_, &on_others_}) {
        for (const auto &[path, rule] : *rules) {
            if (!policy::is_pattern(path)) {
                paths.push_back(path);
            }
        }
    }
    return paths;
}

std::optional<policy::Rule> ContainerRules::at(const std::string &path, bool is_own) const {
    const auto *found = nearest(is_own ? on_own_ : on_others_, path);
    if (found == nullptr) {
        return std::nullopt;
    }
    policy::Rule rule = found->second;
    rule.is_protected &= found->first == path && !rule.from_preset;
    // What the project says of a file where the agent sees it holds wherever a pod mounts it.
    rule.rights |= BH_THIS_FILESYSTEM | (is_own ? 0 : BH_WHERE_UNDECLARED);
    return rule;
}

Result<NewScheduled> with_container_grants(NewScheduled container, maps::Locator *locator,
                                           const ContainerSources &sources) {
    const std::string process = fmt::format("/proc/{}", sources.container.pid);
    const auto node = os::parse_mountinfo(TRY(os::read_file("/proc/1/mountinfo")));
    const auto agents = TRY(os::read_mounts());
    std::map<std::string, Volume> volumes; // by the mount's id
    std::vector<std::string> own_points;
    std::set<std::string> paths;
    PathMap<std::string> on_top; // the id of the mount at each point
    for (const os::Mount &mount : os::parse_mountinfo(TRY(os::read_file(process + "/mountinfo")))) {
        paths.insert(mount.point);
        on_top[mount.point] = mount.id;
        if (is_pods_own(mount, sources.pod, node, sources.container.id)) {
            volumes[mount.id] = Volume::own;
            own_points.push_back(mount.point);
        } else {
            volumes[mount.id] =
                shows_shared_volume(mount, agents, sources.active->site.owners) ? Volume::shared : Volume::other;
        }
    }
    const ContainerRules rules(with_links_followed(sources.project, process + "/root"), own_points);
    std::ranges::move(rules.paths(), std::inserter(paths, paths.end()));
    const auto is_shared = [&](const std::string &path) {
        const auto *mount = nearest(on_top, path);
        return mount != nullptr && volumes.at(mount->second) == Volume::shared;
    };
    TRY(add_patterns(locator, sources, process + "/root", is_shared, container));
    for (const std::string &path : paths) {
        if (is_shared(path)) {
            continue; // untouched, so that the container starts while the volume hangs
        }
        const auto [fd, beneath] = TRY(os::open_nearest(path, process + "/root"));
        struct statx status{};
        if (statx(fd.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) != 0) {
            return fail_errno("cannot find the mount of {}", quote(path));
        }
        // On the shared volume a project's paths are the agent's: a pod's author could mount any part of it anywhere.
        const Volume volume = volumes.try_emplace(std::to_string(status.stx_mnt_id), Volume::shared).first->second;
        if (const auto rule = rules.at(path, volume == Volume::own); rule && volume != Volume::shared) {
            container.grant(TRY(in_own_filesystem(*locator, fd.get(), beneath)), path, *rule);
        }
    }
    if (sources.is_waiting) {
        TRY(grant_start_pipe(locator, sources, container));
    }
    return container;
}

} // namespace bulkhead::daemon
