// How the programs fit the running kernel.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace bulkhead::kernel {

struct Fit {
    std::map<std::string, bool> fast_paths; // whether each is on. Verdicts are the same without them
    std::vector<std::string> absent_hooks;  // which this kernel lacks, and does not need
    std::vector<std::string> unknown_hooks; // on files; it is newer than any that was tested

    [[nodiscard]] std::vector<std::string> notes() const;
};

} // namespace bulkhead::kernel
