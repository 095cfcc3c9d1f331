// Where on this machine the projects' `record` paths lie.
#pragma once

#include "policy/format/config.h"
#include "site/shares.h"

namespace bulkhead::site {

struct Recorded {
    std::string project;
    std::string path; // by which records name it, whichever mount was used

    bool operator==(const Recorded &) const = default;
};

// With their paths on second mounts, and the filesystems that live beneath them. It touches no filesystem.
PathMap<Recorded> find_recorded(const Config &config, const Resolutions &resolutions, const Owners &owners,
                                const std::vector<os::Mount> &mounts, Notes &notes);

} // namespace bulkhead::site
