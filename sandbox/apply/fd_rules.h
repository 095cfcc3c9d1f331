// A sandbox's rules in the form that the agent takes: each as a descriptor and the names beneath it.
#pragma once

#include "api/protocol.h"
#include "base/fd.h"

namespace bulkhead::sandbox {

// It holds one descriptor for each mount, however many rules lie there.
class HeldRules {
  public:
    Result<> add(const std::string &path, const policy::Rule &rule, bool is_private);

    [[nodiscard]] const std::vector<api::FdRule> &rules() const { return rules_; }

  private:
    struct MountRoot {
        std::string path;
        os::Fd fd;
    };

    Result<const MountRoot *> root_of_mount(const std::string &path);

    std::map<uint64_t, MountRoot> roots_; // by the mount's id
    std::vector<api::FdRule> rules_;
};

} // namespace bulkhead::sandbox
