// What a user's latest sandbox was refused, for `bulkhead denials --last`.
//
// It is a file of JSON lines in $XDG_RUNTIME_DIR/bulkhead, or else in /tmp/bulkhead-UID: a home may be on storage that
// hangs. The first line describes the sandbox, and the supervisor and the relay add the others, in the form of
// the agent's log.
#pragma once

#include "base/fd.h"

#include <set>

namespace bulkhead::sandbox {

struct Refusal {
    std::string project, owner_project, session, reason, operation, access, path, rule, comm, exe;
    pid_t pid = 0;
    std::string layer = "supervisor";
    bool enforced = true;
};

struct LastSandbox {
    int64_t start = 0;        // in seconds since 1970
    bool has_records = false; // its supervisor sees its calls on files
    uint64_t cgroup = 0;      // with the agent
    std::vector<std::string> lines;
    bool is_cut = false;
};

class Record {
  public:
    // Call it before entering the mount namespace: a mount with a file open for writing cannot be made read-only.
    static Record locate();
    // Replaces the previous record. If that fails, the sandbox still starts and records nothing.
    void create();

    static Record continue_in(os::Fd file); // for another process, with a copy of descriptor()

    void follow_this_process(); // after a fork, before begin()

    // Call it in the sandbox's cgroup. With the agent, it returns that cgroup's id.
    uint64_t begin(bool has_agent, bool has_records);
    // Past one limit it drops repeats. Past a second it writes a line that marks the cut, and stops.
    void add(const Refusal &refusal);
    [[nodiscard]] bool is_full() const;
    Result<LastSandbox> read() const; // once the sandbox has ended

    // A file for flock(2), which all of the user's supervisors share. It is -1 where there is no record.
    [[nodiscard]] int lock() const { return lock_.get(); }
    [[nodiscard]] int descriptor() const { return file_.get(); }

  private:
    std::vector<std::pair<os::Fd, std::string>> places_; // candidate parents and names for its directory
    os::Fd file_, lock_;
    os::Fd cgroup_; // /proc/self/cgroup, which the sandbox's rules may not grant
    size_t lines_ = 0;
    std::set<size_t> seen_; // by hash
};

Result<LastSandbox> read_last_sandbox();

} // namespace bulkhead::sandbox
