// The active configuration, and the way from one to the next: a ConfigDelta is resolved into an Update, and applied.
#pragma once

#include "base/shared.h"
#include "config/version.h"
#include "policy/format/delta.h"
#include "site/site.h"

namespace bulkhead::config {

// What projects name beside their plain roots. It tells whether a change to some of them affects the others.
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

// Projects as they come out on this machine. The agent and the gateway each hold all of them, as a Shared<Snapshot>.
struct Snapshot {
    Config config;
    Site site;
    ReferenceIndex references;
    PathMap<AgentFile> agent_files;
    std::string agent_socket; // without symlinks
};

struct Update {
    Snapshot before, after; // of the projects that change, and of those that read their changed shares
    bool is_full = false;   // `after` has all projects, and `before` none

    // In order. A root that passes to another project is in both.
    [[nodiscard]] std::vector<std::string> removed_roots() const;
    [[nodiscard]] std::vector<std::string> added_roots() const;
};

// A delta's projects are resolved as if there were no others, by the code that resolves a whole folder. It fails unless
// independence.h finds that this gives the same result, and the caller then falls back to a full load.
Result<Update> resolve_update(const Shared<Snapshot> &active, Shared<ConfigDelta> delta, const AgentPaths &paths);

// A delta costs what it changes, unless someone else still holds the snapshot: that one is left as it is.
void apply_update(Update update, Shared<Snapshot> &active);

} // namespace bulkhead::config
