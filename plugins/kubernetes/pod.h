// Pods and containers, as the runtime describes them.
#pragma once

#include "policy/format/project.h"

namespace bulkhead::kubernetes {

struct Pod {
    std::string id, uid, name;
    policy::PodSelector selector; // its namespace and labels
    std::string cgroup_parent;
};

struct Container {
    std::string id, pod_id, name;
    pid_t pid = 0;            // 0 until the runtime has made its process. CRI-O never gives it
    std::string cgroups_path; // as the OCI runtime is told it
};

// Where the kubelet puts pods, under its systemd and cgroupfs drivers, and with a `cgroupRoot` of one name.
inline constexpr std::array pod_cgroups = {"/kubepods.slice", "/kubepods", "/*.slice/*-kubepods.slice", "/*/kubepods"};

// An error unless the pod has a cgroup to itself.
Result<std::string> cgroup_of(const Pod &pod);

// The pod's cgroup above that of one of its processes. Empty if it lies in none.
std::string pod_cgroup_above(std::string_view of_process);

// The cgroup that holds the kubelet's classes of pods. `cgroupRoot` moves it.
std::string top_of_pods(std::string_view pod_cgroup);

// Where the container's cgroup must be, according to the runtime.
Result<std::string> cgroup_of(const Pod &pod, const Container &container);

// The container's cgroup, given that of one of its processes, which may lie deeper.
Result<std::string> cgroup_of(const Pod &pod, const Container &container, std::string_view of_process);

} // namespace bulkhead::kubernetes
