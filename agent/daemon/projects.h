// Puts the configuration's projects into the kernel.
#pragma once

#include "agent/audit/labels.h"
#include "agent/kernel/tree_store.h"
#include "policy/site.h"

namespace bulkhead::daemon {

// What no workload may change, whatever its rules say.
struct OwnFiles {
    std::vector<std::string> paths;
    std::string state_directory; // nor read
    std::string socket;
};

class Projects {
  public:
    Projects(const kernel::Programs &programs, kernel::TreeStore &trees, audit::Labels &labels, OwnFiles own_files);

    // Resolves every path again and switches to the result, or leaves the last one in force.
    Result<> anchor();
    Result<> switch_to(policy::Config config);

    // A name keeps its id for as long as the kernel's state lasts.
    Result<uint32_t> id_of(const std::string &name);
    Result<const policy::Project *> find(const std::string &name) const;

    [[nodiscard]] uint32_t owner_at(const kernel::Location &location) const { return owners_.owner_at(location); }
    [[nodiscard]] const policy::Config &config() const { return config_; }
    [[nodiscard]] const policy::Site &site() const { return site_; }

  private:
    Result<std::vector<bh_pattern>> patterns();
    Result<> add_owners(const policy::Site &site, kernel::Generation &generation);
    Result<> add_mounts_under_roots(const policy::Site &site, kernel::Tree &owners);
    Result<> add_own_files(kernel::Tree &owners) const;

    const kernel::Programs *programs_;
    kernel::TreeStore *trees_;
    audit::Labels *labels_;
    policy::Config config_;
    OwnFiles own_files_;
    std::map<std::string, uint32_t> ids_;
    policy::Site site_;
    kernel::Tree owners_;
};

kernel::Mark mark_of(unsigned rights, bool pinned, size_t number);

} // namespace bulkhead::daemon
