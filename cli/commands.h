// The commands. Each returns the program's exit status.
#pragma once

#include "sandbox/plan.h"

namespace bulkhead::cli {

enum Exit { success = 0, failure = 1, bad_input = 2, refused = 125, cannot_execute = 126, not_found = 127 };

// What the command line says. A command reads only the fields that it has flags for.
struct Arguments {
    sandbox::Options run; // also every command's --config, --project, --policy and --session
    std::vector<std::string> command;
    std::string state_directory, path, access, output;
    std::string since, until, reason, job, pod, name_space;
    std::string nri_socket, metrics_address, token_file, project_header = "X-Project-Id";
    std::string source, target, map;
    std::vector<std::string> addresses;
    unsigned threads = 8;
    std::vector<std::string> by, from;
    int64_t denial = 0;
    pid_t pid = 0;
    bool json = false, follow = false, fail_if_any = false, stay = false, is_new = false, is_write = false,
         is_dry_run = false;
};

int run(const Arguments &arguments);
int check(const Arguments &arguments);
int doctor(const Arguments &arguments);
int agent(const Arguments &arguments);
int status(const Arguments &arguments);
int reload(const Arguments &arguments);
int detach(const Arguments &arguments);
int bind_cgroup(const Arguments &arguments);
int unbind_cgroup(const Arguments &arguments);
int project_list(const Arguments &arguments);
int project_show(const Arguments &arguments);
int project_apply(const Arguments &arguments);
int project_delete(const Arguments &arguments);
int project_add_root(const Arguments &arguments);
int project_remove_root(const Arguments &arguments);
int project_add_prefix(const Arguments &arguments);
int denials(const Arguments &arguments);
int why(const Arguments &arguments);
int learn(const Arguments &arguments);
int gateway(const Arguments &arguments);
int authorize(const Arguments &arguments);
int export_iam(const Arguments &arguments);
int migrate_sessions(const Arguments &arguments);
int verify(const Arguments &arguments);

} // namespace bulkhead::cli
