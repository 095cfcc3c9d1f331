// What will be enforced, and how. `run` applies it, and `why` and `check` print it.
#pragma once

#include "sandbox/host/host.h"

namespace bulkhead::sandbox {

// What Landlock restricts beside files. Set only those that the kernel supports.
struct LandlockScopes {
    bool signals = false, abstract_sockets = false, sockets = false;
};

// What the supervisor does on the workload's behalf.
struct Supervision {
    bool reads = false, writes = false;
    bool mappings = false; // executable ones, which `no_execute` refuses
    bool connections = false;
    PathMap<bool> trees; // in which Landlock leaves all writing to it

    [[nodiscard]] bool has_files() const { return reads || writes || mappings; }
    [[nodiscard]] bool is_needed() const { return has_files() || connections; }
    [[nodiscard]] bool serves(std::string_view path) const {
        return nearest(trees, path) != nullptr && !is_kernel_filesystem(path);
    }
};

struct Plan {
    Spec spec;
    Host host;
    bool enforces = true; // or else the project's mode leaves at most rule 1

    MountPlan mounts; // empty without that layer
    policy::Confinement confinement;
    policy::Subject subject;
    std::vector<policy::RuleSet> landlock;          // one for each layer, with the rights that the supervisor needs too
    std::vector<policy::RuleSet> workload_landlock; // further layers, which the supervisor is outside of
    LandlockScopes scopes;
    Supervision supervision;
    Gaps gaps;
    std::vector<std::string> notes;

    [[nodiscard]] policy::Node node() const;
    [[nodiscard]] unsigned rights_at(const std::string &path) const;
    [[nodiscard]] bool can_write(const std::string &path) const { return (rights_at(path) & BH_WRITE) != 0; }
    [[nodiscard]] bool starts_in_view() const;
    [[nodiscard]] bool guards_git_at(const std::string &path) const;
    // As `check` prints them.
    [[nodiscard]] std::vector<std::string> layer_names() const;
};

// Makes no system call, except through Host::type_of.
Plan make_plan(Spec spec, Host host);

// Why the command may not start.
Result<> check_start(const Plan &plan);

} // namespace bulkhead::sandbox
