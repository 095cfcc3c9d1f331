// A verdict in words: which rule gave it, and what change would turn a refusal.
#pragma once

#include "policy/folder/site.h"

namespace bulkhead::policy {

struct Question {
    std::string project; // may be empty
    std::string access;  // read, write or execute
    std::string path;    // without symlinks, as the workload sees it
    bool exists = true;
    std::vector<RuleSet> sandboxes;
    RuleSet grants; // a job's, which join its project's rules
};

struct Explanation {
    std::string project, path;
    bool allowed = true;
    bool enforced = true; // false in audit mode
    std::string reason, owner_project;
    std::vector<std::string> rules; // each that has a say, with its file and line
    std::string remedy;
};

Result<Explanation> explain(const Config &config, const Site &site, const Question &question);

// From a path as a project's sandbox sees it to where it lies, and back.
std::string behind_views(const std::string &path, const std::vector<View> &views);
std::string through_views(const std::string &path, const std::vector<View> &views);

std::string_view reason_name(unsigned reason);

// `where` names the file that lacks a rule; `rule` is the origin of the one that refused.
std::string remedy(std::string_view reason, std::string_view access, const std::string &path, const std::string &rule,
                   const std::string &where);

} // namespace bulkhead::policy
