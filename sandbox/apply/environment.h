// The command's variables, and the files that some of them name: its caches, its settings and its home.
#pragma once

#include "sandbox/plan/plan.h"

namespace bulkhead::sandbox {

// What the command gets of the variable with the caller's value. None if it is dropped.
std::optional<std::string> inherited_value(const Spec &spec, const std::string &name, const std::string &value);

// Call it before forking a process that the workload can see. It wipes the old values, which /proc would show.
void filter_variables(const Spec &spec);

// Call it once this process is confined, since an earlier run may have left symlinks where it writes.
void furnish(const Plan &plan, std::vector<std::string> &notes);

// The variables that furnish() sets, with their values.
std::map<std::string, std::string> directory_variables(const Plan &plan);

// Where no supervisor can hide the tokens in a repository's settings, this mounts a copy on each such file. It returns
// the directory of the copies, if there are any.
inline constexpr const char *git_settings_copies = "/var/tmp/.repository";
Result<os::Fd> cover_git_settings(const Plan &plan, std::vector<std::string> &notes);

} // namespace bulkhead::sandbox
