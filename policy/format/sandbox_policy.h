// The sandbox policy format, and the `filesystem_policy` section that projects share with it.
#pragma once

#include "policy/decision/entry.h"
#include "policy/decision/environment.h"
#include "policy/decision/network.h"
#include "policy/format/field.h"

#include <sys/types.h>

#include <algorithm>
#include <string>
#include <vector>

namespace bulkhead::policy {

// A gap is a restriction that a machine cannot enforce. docs/run.md describes each kind.
enum class GapKind {
    // A file could be read or changed against the rules, or a host reached.
    landlock,
    mounts,
    supervisor,
    roots,
    unreachable,
    descriptor,
    network,
    processes, // or other processes' command lines read
    // The sandbox is not what its rules describe, and yet no wider.
    mode,
    unavailable,
    // The kernel is too old to close a way that leads to no file.
    signals,
    datagrams,
};

inline const std::vector<std::string> &gap_kind_names() { // in that order
    static const std::vector<std::string> names = {"landlock",    "mounts",      "supervisor", "roots",
                                                   "unreachable", "descriptor",  "network",    "processes",
                                                   "mode",        "unavailable", "signals",    "datagrams"};
    return names;
}

inline GapKind gap_kind_named(const std::string &name) { // which is one of those
    return static_cast<GapKind>(std::ranges::find(gap_kind_names(), name) - gap_kind_names().begin());
}

struct Filesystem {
    bool include_workdir = false;
    std::vector<std::string> presets = {"system"};
    Entries entries;
    std::vector<std::string> flaws; // a project's: the items that are misspelled, and so taken literally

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
    Network network;
    Environment environment;
    bool has_pid_namespace = false;
    std::vector<std::string> arguments; // for a profile's own command, before the user's
    bool has_own_home = false;
    std::map<std::string, std::string> home_files; // the first contents of files in that home, by relative path

    // Takes in a later file of a profile. Its rule for a path replaces an earlier one, and all else adds up.
    void add(SandboxPolicy later);
};

// How the items of the lists are read.
enum class Strictness {
    strict,
    lenient, // a misspelled item is a flaw, since one project's file must not stop the agent
    literal, // braces and backslashes are ordinary bytes
};

Result<Filesystem> parse_filesystem(const Field &section, Strictness strictness = Strictness::strict);
// The entries of each item in one of a project's lists. Those of one item have the same place.
Result<std::vector<Entries>> entries_by_item(const Field &section, Kind kind);
Result<SandboxPolicy> parse_sandbox_policy(const Document &document, const Variables &variables);

// Refuses a writable `/`, a pattern that would grant or that an exception leaves nothing of, and a path that is given
// two different sets of rights.
Result<> check_entries(const Entries &entries);

} // namespace bulkhead::policy
