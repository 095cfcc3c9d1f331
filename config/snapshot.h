// The active configuration, and the way from one to the next: a ConfigDelta is resolved into an Update, and applied.
#pragma once

#include "base/shared.h"
#include "config/references.h"
#include "policy/format/delta.h"

namespace bulkhead::config {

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
