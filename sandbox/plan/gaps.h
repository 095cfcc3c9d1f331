// A gap is a restriction that this machine cannot enforce.
#pragma once

#include "sandbox/host/layers.h"

namespace bulkhead::sandbox {

using policy::GapKind;

struct Gap {
    GapKind kind;
    std::string effect;
    std::string remedy; // may be empty

    // Whether a file could be read or changed against the rules, or a host reached.
    [[nodiscard]] bool opens_files() const { return kind < GapKind::mode; }
    // Whether every sandbox on this kernel has it, and it leads to no file. Only `check` names those.
    [[nodiscard]] bool is_kernel_limit() const { return kind >= GapKind::signals; }
    [[nodiscard]] const std::string &name() const { return policy::gap_kind_names().at(static_cast<size_t>(kind)); }
    [[nodiscard]] std::string text() const;

    bool operator==(const Gap &) const = default;
};

using Gaps = std::vector<Gap>;

// The gaps of every sandbox that these layers enforce.
Gaps gaps_of_layers(const Layers &layers);

// The views and private directories that cannot be had without the mounts layer.
Gaps gaps_without_mounts(const Layers &layers, const policy::Entries &entries, const std::vector<policy::View> &views);

// Fails if a gap keeps a sandbox with that policy from starting.
Result<> refuse_gaps(const Gaps &gaps, const policy::SandboxPolicy &policy);

} // namespace bulkhead::sandbox
