// The user's settings for git, npm, pip and cargo, as a workload gets them: copies without their secrets.
//
// Only the user's own files and variables count, and never a checkout's, which the workload could change.
#pragma once

#include "policy/decision/rules.h"
#include "sandbox/checkout/checkout.h"
#include "sandbox/developer/secrets.h"

namespace bulkhead::sandbox {

// A server from which the settings fetch packages or repositories.
struct Mirror {
    policy::Destination server;
    std::string origin;
};

struct UserSettings {
    std::map<std::string, std::string> copies;      // each file's text, by the variable that is to name it
    std::map<std::string, std::string> cargo_files; // by their names in CARGO_HOME
    std::map<std::string, std::string> variables;   // those that are settings of these tools
    std::vector<Mirror> mirrors;
    std::vector<policy::Credential> credentials; // for the placeholders in all of these
    std::vector<std::string> authorities;        // files of certificates
    std::vector<std::string> sources;            // the files that were looked for
    bool has_git_secrets = false;
    std::vector<std::string> notes;
};

// With no relay, a token is left out and has no placeholder. A file that `listed` lets the workload read gets no copy.
UserSettings read_user_settings(const Checkout &checkout, const policy::RuleSet &listed, bool has_relay);

// The host is `localhost` for each name of the machine's loopback.
policy::Destination server_of(const Url &url);

} // namespace bulkhead::sandbox
