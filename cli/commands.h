// The list of commands. Each add_NAME() declares one, with its flags.
#pragma once

#include "cli/command.h"

#include <string_view>

namespace bulkhead::cli {

int run_command_line(int count, char **words); // returns the exit status

void add_code(Command &program);
void add_run(Command &program);
void add_cache(Command &program);
void add_check(Command &program);
void add_doctor(Command &program);
void add_learn(Command &program);
void add_agent(Command &program);
void add_status(Command &program);
void add_reload(Command &program);
void add_detach(Command &program);
void add_bind(Command &program);
void add_unbind(Command &program);
void add_project(Command &program);
void add_who(Command &program);
void add_ps(Command &program);
void add_kill(Command &program);
void add_denials(Command &program);
void add_accesses(Command &program);
void add_why(Command &program);
void add_gateway(Command &program);
void add_authorize(Command &program);
void add_export(Command &program);
void add_migrate(Command &program);
void add_verify(Command &program);
void add_forward(Command &program);

// What --help says beside a command's options.
struct Help {
    std::string_view command; // its words, like "project apply"
    std::string_view example; // what follows them
    std::string_view group;   // the heading above it, for a command of one word
};

// Null for a command that has no entry.
const Help *help_for(std::string_view command);

} // namespace bulkhead::cli
