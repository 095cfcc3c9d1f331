// Where the configuration and the state are: as given, or else the running agent's, or else the default.
#pragma once

#include "api/protocol.h"
#include "cli/command.h"
#include "site/site.h"

namespace bulkhead::cli {

inline constexpr const char *default_config_directory = "/etc/bulkhead";
inline constexpr const char *default_state_directory = "/var/lib/bulkhead";

struct Folders {
    std::string given_config, given_state; // empty if not given

    void add_config_option(Command &command);
    Option add_state_option(Command &command);

    [[nodiscard]] std::string config() const;
    [[nodiscard]] std::string state() const;
    [[nodiscard]] site::AgentPaths agent_paths() const;
};

// Whether an agent runs here, and follows that folder.
bool agent_follows(const std::string &config_directory);

// Whether the caller may change that folder. Other users are not told whose a file is.
bool is_operator(const std::string &config_directory);

// Decides from the config folder and this machine's mounts, where no agent is asked.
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
