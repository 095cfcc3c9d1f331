// Where a sandbox starts: its project, as the agent or else the config folder gives it.
#pragma once

#include "api/client.h"
#include "sandbox/spec/options.h"
#include "site/site.h"

namespace bulkhead::sandbox {

struct Context {
    bool has_agent = false;
    std::string no_agent_cause;
    api::ProjectInfo project;
    policy::Owners owners;    // known only without the agent
    std::string owners_error; // why `owners` is unknown
    std::vector<std::string> notes;
};

bool wants_layer(const Options &options, std::string_view layer);

// `agent` is the result of connecting, or null where the agent is not to be asked.
Result<Context> find_context(const Options &options, Result<api::Client> *agent);

api::ProjectInfo describe_project(const site::Site &site, const policy::Project &project);

} // namespace bulkhead::sandbox
