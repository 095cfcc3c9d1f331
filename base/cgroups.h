// The cgroup v2 hierarchy. Paths are as in /proc/PID/cgroup.
#pragma once

#include "base/fd.h"
#include "base/mounts.h"

#include <cstdint>

namespace bulkhead::os {

struct Cgroup {
    std::string path;
    Fd fd;
    uint64_t id = 0;

    Result<> add_process(pid_t pid) const;
    // Its processes then show in the cgroup.procs of the nearest ancestor that is not threaded.
    Result<> make_threaded() const;
};

class Cgroups {
  public:
    // Works on hybrid hosts too, where v2 is mounted beside v1.
    static Result<Cgroups> find(const std::vector<Mount> &mounts);

    [[nodiscard]] const std::string &mount_point() const { return mount_point_; }
    Result<Cgroup> open(const std::string &path) const;
    Result<Cgroup> open(uint64_t id) const; // needs CAP_DAC_READ_SEARCH
    Result<Cgroup> make_child(const std::string &parent) const;
    Result<> remove(const std::string &path) const;
    [[nodiscard]] std::vector<std::string> descendants(const std::string &path) const;

  private:
    std::string mount_point_;
};

Result<std::string> cgroup_of_process(pid_t pid);

// The Slurm job that a cgroup lies in, or nothing. The scheduler names it, not the job's user.
std::string job_of_cgroup(std::string_view path);

} // namespace bulkhead::os
