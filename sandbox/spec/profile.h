// A profile is a policy for one coding agent. It is made of files, each of which adds to those before it:
//
//   the shipped generic.yaml, the shipped NAME.yaml, and in ~/.config/bulkhead, code.yaml and profiles/NAME.yaml
#pragma once

#include "policy/format/yaml.h"

namespace bulkhead::sandbox {

inline constexpr const char *generic_profile = "generic";

// The shipped ones and the user's own, sorted.
std::vector<std::string> profile_names(const std::string &home);

// A shipped one has no `file`.
Result<std::vector<policy::Document>> profile_documents(const std::string &name, const std::string &home);

// The user's folder, and each file in it, which may be a symlink.
std::vector<std::string> profile_sources(const std::string &home);

} // namespace bulkhead::sandbox
