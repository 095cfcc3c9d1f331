// The labels of a sandbox, a job or a pod, as one agent leaves them for the next.
#pragma once

#include "agent/audit/names.h"
#include "agent/kernel/handover.h"
#include "base/cgroups.h"

#include <chrono>

namespace bulkhead::daemon {

// An ended workload's last denials may still be in the ring.
inline constexpr auto label_lifetime = std::chrono::seconds(30);

struct LabelNote {
    std::string path; // of its cgroup
    uint64_t parent = 0;
    audit::SandboxLabels labels;
};

Result<> write_label_note(const kernel::Programs &programs, kernel::Note kind, uint64_t cgroup, const LabelNote &note);
std::map<uint64_t, LabelNote> read_label_notes(const kernel::Programs &programs, kernel::Note kind);

// The cgroup itself or its closest ancestor that has labels, or 0.
uint64_t labelled_ancestor(const audit::Labels &labels, const os::Cgroups &cgroups, std::string_view path);

} // namespace bulkhead::daemon
