// Decides from the config folder and this machine's mounts, where no agent is asked.
#pragma once

#include "api/protocol.h"
#include "cli/folders.h"

namespace bulkhead::cli {

struct Offline {
    policy::Config config;
    site::Site site;
    policy::Mounts mounts;
    PathMap<policy::AgentFile> agent_files;

    // With `may_be_missing`, a missing default folder counts as empty. A folder that the user has named must exist.
    static Result<Offline> load(const Folders &folders, bool may_be_missing);

    [[nodiscard]] policy::Node node() const { return {site.owners, mounts, agent_files}; }
    Result<policy::Explanation> explain(const std::string &project, policy::Confinement confinement,
                                        const policy::Inquiry &inquiry) const;
};

} // namespace bulkhead::cli
