#include "agent/audit/labels.h"

#include <array>

namespace bulkhead::audit {
namespace {

constexpr std::array reasons = {"allowed",    "cross_project",    "lookup",       "read_only", "denied",
                                "no_execute", "undeclared",       "gains_rights", "protected", "escape",
                                "too_deep",   "unknown_location", "bad_binding",  "landlock"};
constexpr std::array operations = {
    "traverse", "open",     "exec",    "mmap",  "mknod",  "mkdir",    "unlink",   "rmdir", "symlink",  "link",
    "rename",   "truncate", "chmod",   "chown", "utimes", "setxattr", "getxattr", "stat",  "readlink", "watch",
    "ioctl",    "receive",  "connect", "mount", "ptrace", "clone",    "signal",   "bpf",   "io_uring"};
static_assert(reasons.size() == BH_REASONS && operations.size() == BH_OPERATIONS);

} // namespace

std::string_view reason_name(unsigned reason) {
    return reason < reasons.size() ? reasons.at(reason) : "unknown";
}

std::string_view operation_name(unsigned operation) {
    return operation < operations.size() ? operations.at(operation) : "unknown";
}

void Labels::set_project(uint32_t id, std::string name, Origins origins) {
    const std::scoped_lock lock(mutex_);
    projects_[id] = {std::move(name), std::move(origins)};
}

void Labels::set_sandbox(uint64_t cgroup, SandboxLabels labels) {
    const std::scoped_lock lock(mutex_);
    sandboxes_[cgroup] = std::move(labels);
}

void Labels::forget_sandbox(uint64_t cgroup) {
    const std::scoped_lock lock(mutex_);
    sandboxes_.erase(cgroup);
}

std::string Labels::project(uint32_t id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = projects_.find(id);
    return found == projects_.end() ? "" : found->second.first;
}

SandboxLabels Labels::sandbox(uint64_t cgroup) const {
    const std::scoped_lock lock(mutex_);
    const auto found = sandboxes_.find(cgroup);
    return found == sandboxes_.end() ? SandboxLabels() : found->second;
}

std::string Labels::session(uint64_t cgroup) const {
    const std::scoped_lock lock(mutex_);
    const auto found = sandboxes_.find(cgroup);
    return found == sandboxes_.end() ? "" : found->second.session;
}

std::string Labels::rule(const bh_event &event) const {
    const std::scoped_lock lock(mutex_);
    const auto project = projects_.find(event.project);
    const auto sandbox = sandboxes_.find(event.cgroup);
    const Origins *origins = nullptr;
    if (event.set == 1 && project != projects_.end()) {
        origins = &project->second.second;
    } else if (event.set > 1 && sandbox != sandboxes_.end() && event.set - 2U < sandbox->second.sets.size()) {
        origins = &sandbox->second.sets[event.set - 2];
    }
    return origins != nullptr && event.rule < origins->size() ? (*origins)[event.rule] : "";
}

} // namespace bulkhead::audit
