#include "agent/audit/names.h"

#include <array>

namespace bulkhead::audit {
namespace {

constexpr std::array operations = {
    "traverse", "open",     "exec",    "mmap",  "mknod",  "mkdir",    "unlink",   "rmdir", "symlink",  "link",
    "rename",   "truncate", "chmod",   "chown", "utimes", "setxattr", "getxattr", "stat",  "readlink", "watch",
    "ioctl",    "receive",  "connect", "mount", "ptrace", "clone",    "signal",   "bpf",   "io_uring"};
static_assert(operations.size() == BH_OPERATIONS);

} // namespace

std::string_view operation_name(unsigned operation) {
    return operation < operations.size() ? operations.at(operation) : "unknown";
}

void Labels::set_project(uint32_t id, std::string name) {
    const std::scoped_lock lock(mutex_);
    projects_[id] = std::move(name);
}

uint32_t Labels::add_project_rule(uint32_t project, const std::string &path, const std::string &origin) {
    const auto number = static_cast<uint32_t>(std::hash<std::string>()(path));
    const std::scoped_lock lock(mutex_);
    project_rules_[{project, number}] = origin;
    return number;
}

void Labels::set_sandbox(uint64_t cgroup, SandboxLabels labels) {
    const std::scoped_lock lock(mutex_);
    sandboxes_[cgroup] = std::make_shared<const SandboxLabels>(std::move(labels));
}

void Labels::forget_sandbox(uint64_t cgroup) {
    const std::scoped_lock lock(mutex_);
    sandboxes_.erase(cgroup);
}

std::string Labels::project(uint32_t id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = projects_.find(id);
    return found == projects_.end() ? "" : found->second;
}

std::shared_ptr<const SandboxLabels> Labels::sandbox(uint64_t cgroup) const {
    static const auto none = std::make_shared<const SandboxLabels>();
    const std::scoped_lock lock(mutex_);
    const auto found = sandboxes_.find(cgroup);
    return found == sandboxes_.end() ? none : found->second;
}

bool Labels::has_sandbox(uint64_t cgroup) const {
    const std::scoped_lock lock(mutex_);
    return sandboxes_.contains(cgroup);
}

std::string Labels::rule(const bh_event &event) const {
    if (event.set > 1) {
        const auto labels = sandbox(event.cgroup);
        const size_t set = event.set - 2;
        return set < labels->sets.size() && event.rule < labels->sets[set].size()
                   ? get<0>(labels->sets[set][event.rule])
                   : "";
    }
    const std::scoped_lock lock(mutex_);
    auto found = project_rules_.find({event.project, event.rule});
    found = found != project_rules_.end() ? found : project_rules_.find({0, event.rule});
    return event.set == 0 || found == project_rules_.end() ? "" : found->second;
}

} // namespace bulkhead::audit
