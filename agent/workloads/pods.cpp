#include "agent/workloads/pods.h"

#include "agent/workloads/container_rules.h"
#include "base/storage.h"
#include "base/text.h"

#include <algorithm>

namespace bulkhead::daemon {

using kubernetes::Container;
using kubernetes::Pod;

Result<> Pods::release_agent() {
    const std::string own = TRY(cgroups_.of_process(getpid()));
    const std::string pod = kubernetes::pod_cgroup_above(own); // its other containers use the agent's files too
    return own == "/" ? Result<>()
                      : scheduled_.bind(TRY(cgroups_.open(pod.empty() ? own : pod)), {.flags = BH_EXEMPT_BY_AGENT});
}

// So that a pod which starts there while the agent is away is guarded, as in the usual places.
void Pods::guard_pods_beside(const std::string &pod_cgroup) {
    const std::string top = kubernetes::top_of_pods(pod_cgroup);
    if (top.empty() || std::ranges::count(kubernetes::pod_cgroups, top) != 0) {
        return;
    }
    const auto guard = [&]() -> Result<> {
        const os::Cgroup cgroup = TRY(cgroups_.open(top));
        return scheduled_.contains(cgroup.id) ? Result<>() : scheduled_.bind(cgroup, {.flags = BH_OUTER_CGROUP});
    };
    if (const auto guarded = guard(); guarded) {
        unguarded_tops_.erase(top);
    } else {
        unguarded_tops_[top] = guarded.error().message;
    }
}

// CRI-O gives no pid. crun keeps a container's processes in a cgroup beneath its own.
Container Pods::with_process(const Pod &pod, Container container) const {
    const auto own = kubernetes::cgroup_of(pod, container);
    if (container.pid != 0 || !own) {
        return container;
    }
    std::vector<std::string> paths = cgroups_.descendants(*own);
    paths.insert(paths.begin(), *own);
    for (auto path = paths.begin(); path != paths.end() && container.pid == 0; ++path) {
        container.pid = cgroups_.first_process(*path).value_or(0);
    }
    return container;
}

// CRI-O starts a container whatever the answer, and so does any runtime that has stopped waiting for one.
void Pods::deny_everything(const Pod &pod, const Container &container, uint32_t project) {
    const auto of_process = cgroups_.of_process(container.pid).value_or("");
    auto path = kubernetes::cgroup_of(pod, container, of_process);
    path = container.pid != 0 && path ? path : kubernetes::cgroup_of(pod, container);
    const auto cgroup = path ? cgroups_.open(*path) : Failure(path.error());
    if (cgroup && !scheduled_.contains(cgroup->id)) { // one that has rules keeps them
        // If this fails too, the pod's binding still keeps the container out of other projects.
        static_cast<void>(scheduled_.bind(
            *cgroup, {project,
                      BH_GRANTS | BH_BROKEN,
                      {.name_space = pod.selector.name_space, .pod = pod.name, .container = container.name}}));
    }
}

// Returns the pod's project, or 0. A pod keeps its project to its end.
Result<uint32_t> Pods::bind_pod(const Pod &pod, bool is_new) {
    const policy::Matcher matches = policy::pod_matcher(pod.selector);
    const auto project =
        is_new ? configuration_.match_or_reload(matches) : policy::matching_project(projects_.config(), matches);
    const auto path = kubernetes::cgroup_of(pod);
    if (!path) {
        return project && *project == nullptr ? Result<uint32_t>(0) : Failure(path.error());
    }
    guard_pods_beside(*path);
    const os::Cgroup cgroup = TRY(cgroups_.open(*path));
    const bh_binding before = scheduled_.binding_of(cgroup.id);
    if (before.project != 0) {
        return before.project;
    }
    if (is_within(TRY(cgroups_.of_process(getpid())), *path)) {
        return 0;
    }
    NewScheduled bound{.flags = BH_OUTER_CGROUP, .workload = {.name_space = pod.selector.name_space, .pod = pod.name}};
    if (project && *project != nullptr) {
        bound.project = TRY(projects_.id_of((*project)->name));
    } else if (project && matches(projects_.config().settings.exempt)) {
        bound.flags = BH_EXEMPT_BY_AGENT;
    }
    if (bound.project != 0 || (before.flags & bound.flags) == 0) {
        TRY(scheduled_.bind(cgroup, bound));
    }
    return project ? Result<uint32_t>(bound.project) : Failure(project.error());
}

// Guards the container's own cgroup, since its pod has none.
Result<> Pods::guard_without_pod_cgroup(const Pod &pod, const Container &container, NewScheduled bound) {
    const std::string process = TRY(cgroups_.of_process(container.pid));
    const size_t name = process.find(container.id);
    const bool is_exempt = policy::pod_matcher(pod.selector)(projects_.config().settings.exempt);
    if (name == std::string::npos) {
        return is_exempt ? Result<>() : fail("neither it nor its pod has a cgroup of its own, so it cannot be guarded");
    }
    const os::Cgroup cgroup = TRY(cgroups_.open(process.substr(0, process.find('/', name))));
    if (is_exempt || is_within(TRY(cgroups_.of_process(getpid())), cgroup.path)) {
        bound.flags = BH_EXEMPT_BY_AGENT;
    }
    return (scheduled_.binding_of(cgroup.id).flags & bound.flags) != 0 ? Result<>() : scheduled_.bind(cgroup, bound);
}

Result<> Pods::bind_container(const Pod &pod, uint32_t project, Running &running, bool is_waiting) {
    const Container &container = running.container;
    const auto cgroup = [&]() -> Result<os::Cgroup> {
        return cgroups_.open(TRY(kubernetes::cgroup_of(pod, container, TRY(cgroups_.of_process(container.pid)))));
    }();
    NewScheduled bound{project,
                       BH_OUTER_CGROUP,
                       {.name_space = pod.selector.name_space, .pod = pod.name, .container = container.name}};
    if (project == 0 && !kubernetes::cgroup_of(pod)) {
        return guard_without_pod_cgroup(pod, container, bound);
    }
    if (project == 0) { // only so that its denials name it
        return !cgroup || scheduled_.contains(cgroup->id) ? Result<>() : scheduled_.bind(*cgroup, bound);
    }
    if (!cgroup) {
        return Failure(cgroup.error());
    }
    const policy::Filesystem &filesystem = TRY(projects_.find(registry_.project(project)))->filesystem;
    if (running.rules == filesystem.with_presets()) {
        return {};
    }
    bound.flags = BH_GRANTS | BH_HOSTED;
    const ContainerSources sources{projects_.snapshot(), filesystem, pod, container, is_waiting};
    TRY(scheduled_.bind(*cgroup, TRY(os::with_io_timeout(with_container_grants, bound, &locator_, sources))));
    running.rules = filesystem.with_presets();
    return {};
}

// The event after the start catches a container that began while the plugin was connecting.
Result<> Pods::on_container(const Pod &pod, const Container &container, bool is_waiting) {
    if (!is_waiting && containers_.contains(container.id) && containers_.at(container.id).container.pid != 0) {
        return {};
    }
    pods_[pod.id] = pod;
    Running &running = containers_[container.id] = {with_process(pod, container)};
    if (!is_waiting) {
        bind_all();
        return {};
    }
    const auto project = bind_pod(pod, false);
    auto bound = project ? bind_container(pod, *project, running, true) : Failure(project.error());
    if (!bound) {
        deny_everything(pod, running.container, project.value_or(0));
        containers_.erase(container.id);
    }
    return bound;
}

bool Pods::is_alive(const Container &container) const {
    return access(fmt::format("/proc/{}/root/", container.pid).c_str(), F_OK) == 0 &&
           cgroups_.of_process(container.pid).value_or("").find(container.id) != std::string::npos;
}

void Pods::bind_all() {
    bound_at_ = configuration_.reloads().applied;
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
        const Result<uint32_t> &project = found->second;
        const auto bound = project ? bind_container(pod, *project, running, false) : Failure(project.error());
        // The kernel denies everything to a deleted project's containers.
        const bool is_deleted = project.value_or(0) != 0 && !projects_.find(registry_.project(*project));
        if (!bound && !is_deleted && is_alive(container)) {
            if (project.value_or(0) != 0) {
                deny_everything(pod, container, *project);
            }
            unbound_.push_back(fmt::format("container {} of pod {}/{} is not bound to its rules: {}",
                                           quote(container.name), quote(pod.selector.name_space), quote(pod.name),
                                           bound.error().message));
        }
    }
}

void Pods::on_inventory(const std::vector<Pod> &pods, const std::vector<Container> &containers) {
    pods_.clear();
    containers_.clear();
    for (const Pod &pod : pods) {
        pods_[pod.id] = pod;
    }
    for (const Container &container : containers) {
        const auto pod = pods_.find(container.pod_id);
        containers_[container.id] = {pod != pods_.end() ? with_process(pod->second, container) : container};
    }
    bind_all();
    notice_(fmt::format("connected to the runtime, which has {} pods", pods.size()));
}

// The kubelet puts a refusal into an Event, which the pod's owner reads. So a cause that may name a project's file or a
// path goes to the log alone.
Result<> Pods::without_details(const Pod &pod, Result<> outcome) const {
    if (outcome) {
        return outcome;
    }
    notice_(fmt::format("pod {}/{} is refused: {}", quote(pod.selector.name_space), quote(pod.name),
                        outcome.error().message));
    const bool matches_two = !policy::matching_project(projects_.config(), policy::pod_matcher(pod.selector));
    return fail("{}; the log of the agent on this node says more",
                matches_two ? "its labels match two projects" : "it cannot be given its rules");
}

api::PodList Pods::list() const {
    api::PodList list;
    for (const auto &[id, pod] : pods_) {
        list.uids[fmt::format("{}/{}", pod.selector.name_space, pod.name)] = pod.uid;
    }
    return list;
}

kubernetes::Events Pods::events() {
    return {.on_inventory = std::bind_front(&Pods::on_inventory, this),
            .on_pod = [this](const Pod &pod) -> Result<> {
                const auto bound = bind_pod(pod, true);
                TRY(without_details(pod, bound ? Result<>() : Failure(bound.error())));
                pods_[pod.id] = pod;
                return {};
            },
            .on_container =
                [this](const Pod &pod, const Container &container, bool is_waiting) {
                    return without_details(pod, on_container(pod, container, is_waiting));
                },
            .on_pod_end = [this](const Pod &pod) { pods_.erase(pod.id); },
            .on_container_end = [this](const Container &container) { containers_.erase(container.id); }};
}

std::vector<std::string> Pods::problems() const {
    std::vector<std::string> problems = unbound_;
    for (const auto &[top, cause] : unguarded_tops_) {
        problems.push_back(fmt::format("new pods in {} are not guarded: {}", quote(top), cause));
    }
    return problems;
}

void Pods::follow_configuration() {
    if (bound_at_ != configuration_.reloads().applied) {
        bind_all();
    }
}

void Pods::on_tick() {
    if (!unbound_.empty()) {
        bind_all();
    }
}

} // namespace bulkhead::daemon
