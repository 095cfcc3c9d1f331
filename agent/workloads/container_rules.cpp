#include "agent/workloads/container_rules.h"

#include "policy/decision/patterns.h"

#include <algorithm>

namespace bulkhead::kubernetes {
namespace {

bool is_pods_path(const std::string &path, const Pod &pod) {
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

} // namespace

bool is_pods_own(const os::Mount &mount, const Pod &pod, const std::vector<os::Mount> &node,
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

} // namespace bulkhead::kubernetes
