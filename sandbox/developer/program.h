// Finds a profile's command, however it was installed.
#pragma once

#include "policy/decision/rules.h"

namespace bulkhead::sandbox {

// As execvp(3) would. Empty if there is none.
std::string find_program(const std::string &command);

// The interpreter that a script names, as a command. Empty for another file.
std::string interpreter_of(const std::string &file);

// Read-only grants for the command, its interpreter and what they were installed with. A path that a workload under
// `rules` could have made or redirected gets none.
policy::Entries installation_of(const std::string &command, const policy::RuleSet &rules, const std::string &home);

} // namespace bulkhead::sandbox
