// Tells one state of a file from another, and whether somebody is still writing it.
#pragma once

#include "base/result.h"
#include "site/resolve.h"

#include <chrono>
#include <optional>

namespace bulkhead::config {

using namespace site; // and with it policy

// Differs whenever the file, or the names in the directory, may have changed. All zero for what is missing.
struct Version {
    uint64_t inode = 0, size = 0;
    int64_t changed = 0; // nanoseconds since 1970

    bool operator==(const Version &) const = default;
    [[nodiscard]] std::string text() const { return fmt::format("{}:{}:{}", inode, size, changed); }
};

// An error only if the storage is stalled.
Result<Version> version_of(const std::string &path);
Result<Version> local_version_of(const std::string &path); // the same in one call, where no server answers for it

// How long ago the version was made. Zero where another machine's clock dated it.
std::chrono::nanoseconds age_of(const std::string &path, const Version &version);

// Only a local filesystem can tell, and only to the file's owner or a holder of CAP_LEASE.
enum class Writers { none, some, unknown };

struct VersionedText {
    std::string text;
    Version version;
    Writers writers = Writers::unknown;
};

// Reads a regular file. It asks about writers unless the version is the `known` one, or there is no `known`.
Result<VersionedText> read_version(const std::string &path, const std::optional<Version> &known);

} // namespace bulkhead::config
