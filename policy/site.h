// A configuration as it comes out on this machine, with symlinks followed.
#pragma once

#include "policy/config.h"
#include "policy/resolve.h"

namespace bulkhead::policy {

struct Site {
    Owners owners;
    std::map<std::string, Entries, std::less<>> entries; // by project
    std::vector<std::string> notes;                      // paths that are missing or not followed
};

Result<Site> resolve_site(const Config &config);

} // namespace bulkhead::policy
