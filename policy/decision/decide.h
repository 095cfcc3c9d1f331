// The access decision, with the rules as docs/policy.md numbers them. bpf/decide.h is the kernel's version, and a
// differential test compares the two.
#pragma once

#include "policy/decision/subject.h"

namespace bulkhead::policy {

enum class Action {
    inspect, // stat, readlink
    read,
    write, // contents or metadata
    execute,
    connect,
    create, // a file or directory
    symlink,
    remove,
    link,
    rename,
    exchange,
};

// The file types that rule 6 distinguishes.
enum class FileType { ordinary, block_device, others_terminal };

struct Question {
    Action action = Action::read;
    std::string path;     // without symlinks, as the workload sees it
    std::string new_path; // for link, rename and exchange
    FileType type = FileType::ordinary;
    bool is_nodes_path = false;     // the paths are the node's: a service opens the file for the workload
    bool moves_plain_files = false; // no directory or symlink, whose move would change other paths too
};

// The owner and the rights of a path, whatever the action.
struct PathInfo {
    std::optional<Owners::Root> owner;
    unsigned rights = 0;    // the intersection of all rule sets' rights, with any set's restrictions
    bool is_denied = false; // a `deny` holds in some set
};

struct Verdict {
    bh_reason reason = BH_ALLOWED;
    PathInfo standing;              // of the path that is refused, or else of the question's
    std::vector<std::string> rules; // the one that refuses, or else each that allows, with its file and line
    std::string remedy;             // the change that would allow it
    bool is_enforced = true;        // false if the project's mode lets a refused call through

    [[nodiscard]] bool refuses() const { return reason != BH_ALLOWED; }
    [[nodiscard]] int error() const;
};

// Every mode refuses the same calls. They differ in which refusals are enforced.
Verdict decide(const Node &node, const Subject &subject, const Question &question);

// Whether every entry of a directory, given by the node's path, is certain to be as readable as the directory.
bool is_uniform(const Node &node, const Subject &subject, const std::string &directory);

// Translates a question from a container that the workload made to the paths that the workload has outside, since a
// file has the same rights in both (as in bpf/bind_mounts.h). If the node shows the file twice, the more permissive
// path wins. None for a filesystem that the workload has made.
std::optional<Question> outside_container(const Node &node, const Subject &subject, const Mounts &container,
                                          const Question &question);

} // namespace bulkhead::policy
