// A change as it comes out on this machine. Its projects are resolved as if there were no others, by the code that
// resolves a whole folder. That gives the same result wherever independence.h finds that they bear on no others.
#pragma once

#include "policy/folder/footprint.h"
#include "policy/format/change.h"

namespace bulkhead::policy {

// Some projects, or all.
struct Part {
    Config config;
    Site site;
    Footprint footprint;
};

struct Revision {
    Part before, after; // with the projects whose shares from the changed ones differ

    // In order. A root that passes to another project is in both.
    [[nodiscard]] std::vector<std::string> removed_roots() const;
    [[nodiscard]] std::vector<std::string> added_roots() const;

    void merge_into(Part &whole) const;
};

// Each error has the code needs_whole_folder.
Result<Revision> revise(const Part &whole, Change change);

} // namespace bulkhead::policy
