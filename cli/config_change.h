// Changes the config folder under its lock, and has this node's agent apply the change.
#pragma once

#include "config/edit_check.h"
#include "config/history.h"

namespace bulkhead::cli {

using config::Edit;

struct ChangeOptions {
    // The one project that the edit changes, and a root whose owner it changes. With either, no other project's file is
    // read if the agent can validate the result by itself.
    std::string project, root;
    bool releases = false;
    // Identifies the edit, so that one which cannot be made twice succeeds when it finishes its own interrupted run.
    std::string command;
    bool can_undo = false; // the command changes nothing but the folder
    bool is_dry_run = false, prints_json = false;
    std::function<std::vector<std::string>(const policy::Config &)> find_warnings; // about the edited folder
    const config::Record *undone = nullptr; // the change that the edit takes back, once the edit has run
};

// As config::try_edit(). Where no agent follows the folder, or for a dry run, it applies an agent's limits too.
Result<config::CheckedEdit> try_edit(policy::ConfigFiles &files, const Edit &edit, const ChangeOptions &options = {});

// Returns the exit status.
int change_config(const std::string &directory, const Edit &edit, const ChangeOptions &options = {});

// Only finishes what a command has committed before it was interrupted. Returns the exit status.
int finish_interrupted_change(const std::string &directory);

} // namespace bulkhead::cli
