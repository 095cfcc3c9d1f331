#include "plugins/kubernetes/pod.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::kubernetes {

Result<std::string> cgroup_of(const Pod &pod) {
    std::string path = pod.cgroup_parent;
    if (path.ends_with(".slice") && path.find('/') == std::string::npos) { // a-b.slice lies in a.slice
        const std::string name = std::exchange(path, "");
        for (size_t dash = name.find('-'); dash != std::string::npos; dash = name.find('-', dash + 1)) {
            path += "/" + name.substr(0, dash) + ".slice";
        }
        path += "/" + name;
    }
    std::string in_slice = pod.uid;
    std::ranges::replace(in_slice, '-', '_');
    if (pod.uid.empty() || (!path.ends_with("/pod" + pod.uid) && !path.ends_with("-pod" + in_slice + ".slice"))) {
        return fail("its cgroup {} is not its own; the kubelet needs cgroupsPerQOS", quote(path));
    }
    return normal_path(path.starts_with('/') ? path : "/" + path);
}

std::string pod_cgroup_above(std::string_view of_process) {
    const size_t top = top_of_pods(of_process).size();
    for (std::string_view path = of_process; top != 0 && path.size() > top; path = parent_of(path)) {
        if (const std::string_view name = name_of(path);
            name.starts_with("pod") || (name.ends_with(".slice") && name.find("-pod") != std::string_view::npos)) {
            return std::string(path);
        }
    }
    return "";
}

std::string top_of_pods(std::string_view pod_cgroup) {
    std::string_view top = parent_of(pod_cgroup);
    while (!top.empty() && name_of(top) != "kubepods" && !top.ends_with("kubepods.slice")) {
        top = parent_of(top);
    }
    return std::string(top);
}

Result<std::string> cgroup_of(const Pod &pod, const Container &container) {
    const std::vector<std::string> parts = split(container.cgroups_path, ':'); // under systemd, slice:prefix:name
    const std::string name = parts.size() == 3 ? fmt::format("{}-{}.scope", parts[1], parts[2])
                                               : std::string(name_of(container.cgroups_path));
    const bool is_one_name = name.find('/') == std::string::npos && normal_path("/" + name).value_or("") == "/" + name;
    if (container.id.empty() || name.find(container.id) == std::string::npos || !is_one_name) {
        return fail("the runtime names neither its process nor a cgroup of its own");
    }
    return child_of(TRY(cgroup_of(pod)), name);
}

Result<std::string> cgroup_of(const Pod &pod, const Container &container, std::string_view of_process) {
    const std::string parent = TRY(cgroup_of(pod));
    for (auto path = of_process; !path.empty(); path = parent_of(path)) {
        if (parent_of(path) == parent && path.find(container.id, parent.size()) != std::string_view::npos) {
            return std::string(path);
        }
    }
    return fail("its process is in {}, not in a cgroup of its own in the pod's, as with a runtime that sandboxes it",
                quote(of_process));
}

} // namespace bulkhead::kubernetes
