// How the programs fit the running kernel.
#pragma once

#include "base/result.h"
#include <map>
#include <string>
#include <vector>

namespace bulkhead::api {

struct KernelFeatures {
    std::map<std::string, bool> fast_paths; // whether each is on. Verdicts are the same without them
    std::vector<std::string> absent_hooks;  // which this kernel lacks, and does not need
    std::vector<std::string> unknown_hooks; // on files; it is newer than any that was tested

    [[nodiscard]] std::vector<std::string> notes() const;
};

// Adds the likely cause and its cure to a failure to load, attach or self-test.
Error with_advice(Error error);

} // namespace bulkhead::api
