// One declared path, as a file, a flag or a preset gives it.
#pragma once

#include "policy/decision/origin.h"

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead::policy {

enum class Kind { read_only, read_write, deny, no_execute, private_tmp, socket, terminals };

// The keys of `filesystem_policy` that list paths, in Kind's order.
inline constexpr std::array<std::string_view, 6> kind_keys = {"read_only",  "read_write", "deny",
                                                              "no_execute", "private",    "sockets"};

struct Entry {
    Kind kind;
    std::string path;
    Origin origin;
    bool from_preset = false;

    bool operator==(const Entry &) const = default;
};

using Entries = std::vector<Entry>;

} // namespace bulkhead::policy
