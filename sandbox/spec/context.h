// Where a sandbox starts: its project, as the agent or else the config folder gives it.
#pragma once

#include "api/client.h"
#include "site/site.h"
#include <string>
#include <vector>

namespace bulkhead::sandbox {

struct Options {
    std::string policy_file, project, session, user;
    std::string profile, command;       // the latter is a profile's to find
    std::vector<std::string> variables; // NAME, or NAME=VALUE
    std::vector<std::string> read_only, read_write, deny, private_directories, sockets, presets, accepted_gaps;
    std::vector<std::string> allowed_hosts, connect_ports, listen_ports;
    bool no_network = false, open_network = false, ssh_agent = false;
    std::vector<std::string> layers; // empty: whichever are there
    std::string config_directory;    // read only if there is no agent
    bool is_config_named = false;    // so it must be there
    bool is_job_step = false;        // its batch script and PMIx files are granted, whatever the policy includes
    bool is_preview = false;         // for `why` and `check`, which anyone may ask about any project and user
};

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
