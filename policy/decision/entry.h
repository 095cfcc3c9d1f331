// One declared path, as a file, a flag or a preset gives it.
#pragma once

#include "policy/decision/origin.h"

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead::policy {

// No file can list those from `terminals` on. `no_write` is to writing what `no_execute` is to execution. A `share` is
// what another project shares with this one, and an `ancestor` is a directory of that project's above it.
enum class Kind {
    read_only,
    read_write,
    deny,
    no_execute,
    private_tmp,
    socket,
    except,
    terminals,
    no_write,
    share,
    ancestor
};

// The keys of `filesystem_policy` that list paths, in Kind's order.
inline constexpr std::array<std::string_view, 7> kind_keys = {"read_only", "read_write", "deny",  "no_execute",
                                                              "private",   "sockets",    "except"};

struct Entry {
    Kind kind;
    std::string path; // or a pattern, in the internal form of patterns.h
    [[no_unique_address]] Origin origin;
    bool from_preset = false;

    bool operator==(const Entry &) const = default;
};

using Entries = std::vector<Entry>;

} // namespace bulkhead::policy
