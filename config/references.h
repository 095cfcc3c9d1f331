// What projects name beside their plain roots. It tells whether a change to some of them affects the others.
#pragma once

#include "config/version.h"
#include "site/site.h"

namespace bulkhead::config {

struct ReferenceIndex {
    using Counts = PathMap<size_t>; // how often each is named

    Counts places;       // as they are in Resolutions
    Counts reached;      // each rule, share and view as it is written, the symlinks on its way, and where it leads
    Counts links;        // those symlinks
    Counts writable;     // of those rules, as written and where they lead
    Counts linked_roots; // as they are written
    Counts claims;       // hidden roots and the symlinks of templates, which may hold once a root has gone
    Counts selectors;    // cgroups and accounts
    Counts prefixes;     // of objects

    static ReferenceIndex of(const Config &config, const Resolutions &resolutions);
    // Adds what is no one project's: the partitioned directories and all presets.
    void add_common(const Settings &settings, const Resolutions &resolutions);

    void replace(const ReferenceIndex &before, const ReferenceIndex &after);
};

} // namespace bulkhead::config
