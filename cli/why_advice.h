// The last line of `why`: the change that would allow the access.
#pragma once

#include "policy/decision/inquiry.h"

#include <sys/types.h>

namespace bulkhead::cli {

// The kernel's verdicts come without a remedy.
std::string remedy_for(const policy::Explanation &verdict, const std::string &access, const std::string &path);

struct Refused {
    std::string access, path;  // the path is the one that a rule would have to name
    std::optional<uid_t> user; // none where an operator asks about any user
    std::string job;
    bool is_pod = false;
};

// If the remedy is a rule in the project, it becomes the command that adds the narrowest one, or says why none is safe.
std::string project_advice(const policy::Explanation &verdict, const Refused &refused);

} // namespace bulkhead::cli
