// A refusal in words, for the decision's verdicts and for the kernel's stored denials alike.
#pragma once

#include <string>

namespace bulkhead::policy {

// Used in place of a file name for a sandbox's policy, which flags can add to.
inline constexpr const char *sandbox_file = "the sandbox's policy";

std::string_view reason_name(unsigned reason);

// The change that would allow the access. `rule` is the origin of the refusing rule, and `file` the policy to edit.
std::string remedy(std::string_view reason, std::string_view access, const std::string &path, const std::string &rule,
                   const std::string &file);

// For a cross-project refusal whose owner may be named.
std::string remedy_by_share(const std::string &owner, const std::string &path, const std::string &project);

inline constexpr const char *beyond_share = "a share is read-only; copy the file into a root of this project";

} // namespace bulkhead::policy
