// The sandbox policy format, and the `filesystem_policy` section that projects share with it.
#pragma once

#include "policy/decision/entry.h"
#include "policy/format/field.h"
#include "policy/format/gap_kinds.h"

#include <sys/types.h>

namespace bulkhead::policy {

struct Filesystem {
    bool include_workdir = false;
    std::vector<std::string> presets = {"system"};
    Entries entries;

    [[nodiscard]] bool includes(std::string_view preset) const;
    [[nodiscard]] Entries with_presets() const;
};

struct SandboxPolicy {
    Filesystem filesystem;
    bool hard_requirement = false;
    std::string user, group; // empty: the invoking user's
    std::optional<mode_t> umask;
    std::vector<std::string> warnings;
    std::string user_origin;
    std::vector<GapKind> accepted_gaps;
};

Result<Filesystem> parse_filesystem(const Field &section);
Result<SandboxPolicy> parse_sandbox_policy(const Document &document, const Variables &variables);

// Refuses a writable `/`, a pattern that would grant, and a path that is given two different sets of rights.
Result<> check_entries(const Entries &entries);

} // namespace bulkhead::policy
