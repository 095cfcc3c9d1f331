// All that a plan needs to know of this machine. Gathering it changes nothing.
#pragma once

#include "sandbox/host/layers.h"
#include "sandbox/plan/gaps.h"
#include "sandbox/plan/mount_plan.h"

namespace bulkhead::sandbox {

struct Host {
    Layers layers;
    api::ProjectInfo project; // with only the rules that this launcher enforces
    policy::Owners owners;    // and the snapshot directories and stalled mounts that must be hidden like roots
    policy::Mounts mounts;    // read only without the agent
    std::vector<policy::View> views;
    std::optional<policy::Entries> own; // the sandbox's rules, without symlinks
    PathMap<bool> to_make;              // those of Spec::to_make that are missing
    // Where no supervisor can run: `project.entries` and `own`, with a rule for each match in place of the patterns.
    std::optional<policy::Entries> project_matches, own_matches;
    PathMap<bh_right> to_mask; // as in MountInputs
    bool inherits_directory = false, inherits_network_socket = false;
    TypeOf type_of;
    Gaps gaps;
    std::vector<std::string> notes;

    // Whether the launcher, and not the agent, hides other projects' roots.
    [[nodiscard]] bool hides_roots() const { return !layers.bpf && project.mode != policy::Mode::audit; }
};

// Call it as the user that the command will run as.
Result<Host> inspect_host(const Spec &spec, Context context, Layers layers);

mode_t type_on_disk(const std::string &path);

} // namespace bulkhead::sandbox
