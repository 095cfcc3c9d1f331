#include "agent/kubernetes/pods.h"

#include "agent/kubernetes/container_grants.h"
#include "base/text.h"
#include "policy/format/membership.h"

#include <sched.h>

namespace bulkhead::daemon {

using kubernetes::Container;
using kubernetes::Pod;

Result<> join_node_namespaces() {
    for (const char *name : {"/proc/1/ns/cgroup", "/proc/1/ns/uts"}) {
        const auto space = os::open_file(name, O_RDONLY);
        if (!space || setns(space->get(), 0) != 0) {
            return fail("{}; in a pod the agent needs hostPID, SYS_ADMIN and SYS_PTRACE",
                        fail_with(space ? errno : space.error().code, "cannot join {}", name).value().message);
        }
    }
    return {};
}

Result<> Pods::release_agent() const {
    const std::string own = TRY(os::cgroup_of_process(getpid()));
    return own == "/" ? Result<>() : parts_.workloads.bind(TRY(parts_.cgroups.open(own)), {.flags = BH_RELEASED});
}

// Returns its project, or 0. A pod keeps its project to its end.
Result<uint32_t> Pods::bind_pod(const Pod &pod, bool is_new) {
    const policy::Matcher matches = policy::pod_matcher(pod.selector);
    const auto look = [&] { return policy::matching_project(parts_.projects.config(), matches); };
    if (is_new && look().value_or(nullptr) == nullptr) { // another node may have just added it
        static_cast<void>(parts_.configuration.reload_if_changed());
    }
    const auto project = look();
    const auto path = kubernetes::cgroup_of(pod);
    if (!path) {
        return project && *project == nullptr ? Result<uint32_t>(0) : Failure(path.error());
    }
    const os::Cgroup cgroup = TRY(parts_.cgroups.open(*path));
    const auto &running = parts_.workloads.running();
    const bh_binding before = running.contains(cgroup.id) ? running.at(cgroup.id).binding : bh_binding{};
    if (before.project != 0) {
        return before.project;
    }
    NewWorkload workload{.flags = BH_OWNERSHIP, .labels = {.name_space = pod.selector.name_space, .pod = pod.name}};
    if (policy::is_within(TRY(os::cgroup_of_process(getpid())), *path)) {
        return 0;
    }
    if (project && *project != nullptr) {
        workload.project = TRY(parts_.projects.id_of((*project)->name));
    } else if (project && matches(parts_.projects.config().settings.exempt)) {
        workload.flags = BH_RELEASED;
    }
    if (workload.project != 0 || (before.flags & workload.flags) == 0) {
        TRY(parts_.workloads.bind(cgroup, workload));
    }
    return project ? Result<uint32_t>(workload.project) : Failure(project.error());
}

Result<> Pods::bind_container(const Pod &pod, uint32_t project, Running &running, bool is_waiting) {
    const Container &container = running.container;
    const auto cgroup = [&]() -> Result<os::Cgroup> {
        return parts_.cgroups.open(
            TRY(kubernetes::cgroup_of(pod, container, TRY(os::cgroup_of_process(container.pid)))));
    }();
    NewWorkload workload{
        project, BH_OWNERSHIP, {.name_space = pod.selector.name_space, .pod = pod.name, .container = container.name}};
    if (project == 0) { // only to label its denials
        return !cgroup || parts_.workloads.contains(cgroup->id) ? Result<>() : parts_.workloads.bind(*cgroup, workload);
    }
    if (!cgroup) {
        return Failure(cgroup.error());
    }
    const policy::Filesystem &filesystem = TRY(parts_.projects.find(parts_.labels.project(project)))->filesystem;
    if (running.rules == filesystem.with_presets()) {
        return {};
    }
    workload.flags = BH_GRANTS | BH_HOSTED;
    TRY(add_container_grants(
        {parts_.programs, parts_.projects.site().owners, filesystem, pod, container.pid, is_waiting}, workload));
    TRY(parts_.workloads.bind(*cgroup, workload));
    running.rules = filesystem.with_presets();
    return {};
}

// The event after the start catches a container that began while the plugin was connecting.
Result<> Pods::on_container(const Pod &pod, const Container &container, bool is_waiting) {
    if (!is_waiting && containers_.contains(container.id) && containers_.at(container.id).container.pid != 0) {
        return {};
    }
    pods_[pod.id] = pod;
    Running &running = containers_[container.id] = {container};
    if (!is_waiting) {
        adopt_all();
        return {};
    }
    const auto project = bind_pod(pod, false);
    auto bound = project ? bind_container(pod, *project, running, true) : Failure(project.error());
    if (!bound) {
        containers_.erase(container.id);
    }
    return bound;
}

void Pods::adopt_all() {
    reloads_followed_ = parts_.health.reloads;
    std::map<std::string, Result<uint32_t>> projects;
    for (const auto &[id, pod] : pods_) {
        projects.emplace(id, bind_pod(pod, false));
    }
    unbound_.clear();
    for (auto &[id, running] : containers_) {
        const Container &container = running.container;
        const auto found = projects.find(container.pod_id);
        if (found == projects.end() || container.pid == 0) {
            continue;
        }
        const Pod &pod = pods_.at(container.pod_id);
        const auto bound =
            found->second ? bind_container(pod, *found->second, running, false) : Failure(found->second.error());
        // A process that has ended needs no rules, and the kernel denies everything to a deleted project's.
        if (!bound && access(fmt::format("/proc/{}/root/", container.pid).c_str(), F_OK) == 0 &&
            os::cgroup_of_process(container.pid).value_or("").find(id) != std::string::npos &&
            (!found->second || *found->second == 0 || parts_.projects.find(parts_.labels.project(*found->second)))) {
            unbound_.push_back(fmt::format("container {} of pod {}/{} is not bound to its rules: {}",
                                           inert(container.name), inert(pod.selector.name_space), inert(pod.name),
                                           bound.error().message));
        }
    }
}

void Pods::follow_reload() {
    if (reloads_followed_ != parts_.health.reloads) {
        adopt_all();
    }
}

void Pods::disconnect(const Error &error) {
    plugin_.reset();
    if (std::exchange(connection_error_, error.message) != error.message) {
        parts_.options.notice(problems().front());
    }
}

void Pods::on_readable() {
    const kubernetes::Events events = {[&](const std::vector<Pod> &pods, const std::vector<Container> &containers) {
                                           pods_.clear();
                                           containers_.clear();
                                           for (const Pod &pod : pods) {
                                               pods_[pod.id] = pod;
                                           }
                                           for (const Container &container : containers) {
                                               containers_[container.id] = {container};
                                           }
                                           adopt_all();
                                           connection_error_.clear();
                                           parts_.options.notice(
                                               fmt::format("connected to the runtime, which has {} pods", pods.size()));
                                       },
                                       [&](const Pod &pod) -> Result<> {
                                           TRY(bind_pod(pod, true));
                                           pods_[pod.id] = pod;
                                           return {};
                                       },
                                       [&](const Pod &pod, const Container &container, bool is_waiting) {
                                           return on_container(pod, container, is_waiting);
                                       },
                                       [&](const Pod &pod) { pods_.erase(pod.id); },
                                       [&](const Container &container) { containers_.erase(container.id); }};
    if (const auto served = plugin_->serve(events); !served) {
        disconnect(served.error());
    }
}

void Pods::on_tick() {
    if (!unbound_.empty()) {
        adopt_all();
    }
    if (plugin_ || parts_.options.nri_socket.empty()) {
        return;
    }
    if (auto plugin = kubernetes::Plugin::connect(parts_.options.nri_socket)) {
        plugin_ = std::move(*plugin);
    } else {
        disconnect(plugin.error());
    }
}

std::vector<std::string> Pods::problems() const {
    std::vector<std::string> problems = unbound_;
    if (!parts_.options.nri_socket.empty() && (!plugin_ || !plugin_->is_synchronized())) {
        problems.insert(problems.begin(), "new pods get no project until NRI connects: " +
                                              (connection_error_.empty() ? "it is connecting" : connection_error_));
    }
    return problems;
}

} // namespace bulkhead::daemon
