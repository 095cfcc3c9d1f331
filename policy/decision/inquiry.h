// A question as a user asks it, and its verdict in words.
#pragma once

#include "policy/decision/decide.h"

namespace bulkhead::policy {

// What the disk says about the path. The rest of the question needs no system call.
struct Inquiry {
    std::string access; // read, write, execute or connect
    std::string path;   // without symlinks
    bool exists = true;
    FileType type = FileType::ordinary;

    [[nodiscard]] Question question() const;
};

// A verdict in words.
struct Explanation {
    std::string project, path;
    bool allowed = true;
    bool enforced = true; // false where the mode would let a refused call through
    std::string reason, owner_project;
    std::vector<std::string> rules;
    std::string remedy;
    std::string node_path; // where `path` is a container's
};

Explanation explain(const Node &node, const Subject &subject, const Inquiry &inquiry);

// As explain(), for `authorize`, which does not count a preset's paths as the project's.
Explanation explain_data(const Node &node, const ProjectTerms &project, const Confinement &confinement,
                         const Inquiry &inquiry);

} // namespace bulkhead::policy
