// Copies a tree, resuming an interrupted copy to the same place, and counts the metadata that the target loses.
#pragma once

#include "migrate/losses.h"

#include <atomic>

namespace bulkhead::migrate {

struct Copier {
    // A staging directory. A file with hard links is copied here once, and linked from here, so that it stays one inode
    // across the sessions of a project and across runs.
    Entry links;
    std::atomic<uint64_t> &bytes;
    Losses &losses;
    std::string sessions; // the source's sessions/ directory

    Result<> copy(const Entry &source, const Entry &target, int depth = 0) const;

    // Once a project is copied: counts the files whose copy has fewer hard links than the source.
    Result<> count_split_links() const;
};

} // namespace bulkhead::migrate
