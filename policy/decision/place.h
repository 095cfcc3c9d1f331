// What is declared for one file, whichever path reaches it. bpf/rules.h is the kernel's form of this.
#pragma once

#include "policy/decision/subject.h"

#include <set>

namespace bulkhead::policy {

// The rule of one rule set that holds for a file.
struct NearestRule {
    std::string path; // of the rule; empty if the set has none
    Rule rule;
    bool is_exact = false;   // it names the file itself
    bool is_unknown = false; // the file's live path is
    size_t distance = 0;     // the names between it and the file
};

// How patterns bear on what lies beneath a name. Two names with equal bearings give their contents the same rights.
struct Bearing {
    bool is_excepted = false; // so none does
    // For each of their directories above the name, the first components that it matches.
    PathMap<std::set<std::string>> of_patterns, of_exceptions;

    bool operator==(const Bearing &) const = default;
};

// A file, by all the paths that one mount table has for it.
class Place {
  public:
    Place(std::vector<Trail> trails, const Mounts &mounts, const SnapshotNames &snapshots);

    [[nodiscard]] std::optional<Owners::Root> owner(const Owners &owners) const;
    // The rule of a project by which the file's owner shares it, or leads through it to a share.
    [[nodiscard]] std::optional<Rule> share(const Owners &owners, const RuleSet &rules) const;
    [[nodiscard]] bool has_unknown_live_path(const Owners &owners) const;
    [[nodiscard]] std::optional<AgentFile> agent_file(const PathMap<AgentFile> &files) const;
    [[nodiscard]] NearestRule nearest_rule(const RuleSet &rules) const;
    // The strictest pattern that holds takes the rule's place, with the rights that all of them leave.
    [[nodiscard]] NearestRule with_patterns(NearestRule nearest, const RuleSet &rules) const;
    [[nodiscard]] Bearing bearing_of(const RuleSet &rules) const;

    // Rule 5: whether the file is something that must keep its name, or a directory above such.
    [[nodiscard]] bool is_protected(const Node &node) const;
    [[nodiscard]] bool is_protected(const RuleSet &rules) const;

    // Whether something that is declared may tell the names in this directory from it.
    [[nodiscard]] bool is_fork(const Node &node) const;
    [[nodiscard]] bool is_fork(const RuleSet &rules) const;

  private:
    template <typename Test> bool has_path(Test test) const;
    [[nodiscard]] PathMap<std::string> paths_under_patterns(const RuleSet &rules) const;
    template <typename Find, typename Test> bool protects(Find is_decided, Test is_protected) const;

    const Mounts *mounts_;
    const SnapshotNames *snapshots_;
    std::vector<Trail> trails_;
    std::vector<std::vector<Alias>> aliases_; // of each trail
};

} // namespace bulkhead::policy
