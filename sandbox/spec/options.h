// The flags of `bulkhead run`.
#pragma once

#include <string>
#include <vector>

namespace bulkhead::sandbox {

struct Options {
    std::string policy_file, project, session, user;
    std::vector<std::string> read_only, read_write, deny, private_directories, sockets, presets, accepted_gaps;
    std::vector<std::string> layers; // empty: whichever are there
    std::string config_directory;    // read only if there is no agent
    bool is_config_named = false;    // so it must be there
    bool is_job_step = false;        // its batch script and PMIx files are granted, whatever the policy includes
    bool is_preview = false;         // for `why` and `check`, which anyone may ask about any project and user
};

} // namespace bulkhead::sandbox
