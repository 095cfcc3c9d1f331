// Copies one tree, and goes on where an earlier copy to the same place stopped.
#pragma once

#include "migrate/entry.h"

#include <atomic>

namespace bulkhead::migrate {

struct Copier {
    // A file with several names is copied here once, and linked from here, so that its names stay one
    // file across the sessions of a project and across runs.
    Entry links;
    std::atomic<uint64_t> &bytes;

    Result<> copy(const Entry &source, const Entry &target, int depth = 0) const;
};

} // namespace bulkhead::migrate
