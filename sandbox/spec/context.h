// Where a sandbox starts: its project, as the agent or else the config folder gives it.
#pragma once

#include "agent/control/client.h"
#include "policy/folder/site.h"
#include "sandbox/spec/options.h"

namespace bulkhead::sandbox {

struct Context {
    bool has_agent = false;
    std::string no_agent_cause;
    control::ProjectInfo project;
    policy::Owners owners;    // known only without the agent
    std::string owners_error; // why they are not
    std::vector<std::string> notes;
};

bool wants_layer(const Options &options, std::string_view layer);

// `agent` is the result of connecting, or null where the agent is not to be asked.
Result<Context> find_context(const Options &options, Result<control::Client> *agent);

control::ProjectInfo describe_project(const policy::Site &site, const policy::Project &project);

} // namespace bulkhead::sandbox
