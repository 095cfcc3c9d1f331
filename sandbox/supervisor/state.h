// What the supervisor's threads share.
#pragma once

#include "sandbox/plan/plan.h"
#include "sandbox/record.h"
#include "sandbox/supervisor/domains.h"
#include "sandbox/supervisor/git_writes.h"
#include "sandbox/supervisor/sockets.h"
#include "sandbox/supervisor/verdicts.h"
#include "sandbox/supervisor/waits.h"

#include <atomic>

namespace bulkhead::sandbox::supervisor {

// A file that the caller passed in open. The workload may open it again as it has it, whatever the rules say.
struct InheritedFile {
    dev_t device;
    ino_t inode; // Landlock's rule for it keeps the number from being reused
    unsigned rights;
};

struct State {
    const Plan &plan;
    os::Fd listener;
    std::vector<InheritedFile> inherited;
    Record record;
    std::mutex record_mutex;

    std::mutex change_mutex;
    std::optional<GitWrites> git; // under that mutex

    VerdictCache verdicts{plan};
    std::atomic<bool> has_seen_chroot = false;
    Domains domains;
    OwnSockets sockets;
    BlockingCalls waits;

    [[nodiscard]] unsigned inherited_rights(const struct stat &status) const;
};

// Answers the workload's calls until its last process has ended.
void serve(State &state);

} // namespace bulkhead::sandbox::supervisor
