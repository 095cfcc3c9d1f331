#include "agent/server/manual_bindings.h"

#include "base/text.h"

namespace bulkhead::daemon {

Result<os::Cgroup> ManualBindings::open(const std::string &path) const {
    os::Cgroup cgroup = TRY(cgroups_.open(TRY(normal_path(path))));
    if (sandboxes_.contains(cgroup.id)) {
        return fail("{} is a sandbox of `bulkhead run`, which keeps its binding to its end", quote(cgroup.path));
    }
    if (scheduled_.contains(cgroup.id)) {
        return fail("{} is a job's or a pod's, which keeps its binding to its end", quote(cgroup.path));
    }
    return cgroup;
}

Result<> ManualBindings::bind(const std::string &path, uint32_t project) {
    const os::Cgroup cgroup = TRY(open(path));
    if (is_within(TRY(cgroups_.of_process(getpid())), cgroup.path)) {
        return fail("the agent itself runs in {}", quote(cgroup.path));
    }
    std::vector<std::string> tree = cgroups_.descendants(cgroup.path);
    tree.insert(tree.begin(), cgroup.path);
    for (const std::string &each : tree) {
        const auto member = cgroups_.open(each);
        const auto state = member ? bindings_.read(*member) : Failure(member.error());
        if (state && state->effective.project != 0 && state->effective.project != project) {
            return fail("{} belongs to project {}", quote(each), quote(registry_.project(state->effective.project)));
        }
    }
    bh_binding binding = TRY(bindings_.read(cgroup)).own;
    binding.project = project;
    return bindings_.write(cgroup, binding);
}

Result<> ManualBindings::unbind(const std::string &path) {
    const os::Cgroup cgroup = TRY(open(path));
    const auto [own, effective] = TRY(bindings_.read(cgroup));
    if (own.project == 0 && own.matched == 0) {
        return fail("{} is not bound{}", quote(cgroup.path),
                    effective.project != 0 ? " itself, but through a parent" : "");
    }
    return bindings_.write(cgroup, {.flags = own.flags});
}

} // namespace bulkhead::daemon
