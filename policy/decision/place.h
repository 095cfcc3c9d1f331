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
    bool is_unknown = false; // the file's live path cannot be determined
    size_t distance = 0;     // the components between the rule's path and the file
};

// The patterns that apply beneath a path. Two paths with equal contexts give their contents the same rights.
struct PatternContext {
    bool is_excepted = false; // an exception covers the path, so no pattern applies
    // By each pattern directory above the path: the `first` globs that the path's last component matches.
    PathMap<std::set<std::string>> of_patterns, of_exceptions;

    bool operator==(const PatternContext &) const = default;
};

// A file, by all the paths that one mount table has for it.
class Place {
  public:
    Place(std::vector<FsPath> trails, const Mounts &mounts, const SnapshotNames &snapshots);

    [[nodiscard]] std::optional<Owners::Root> owner(const Owners &owners) const;
    // The rule in `rules` by which the file's owner shares the file, or lets it be traversed to reach a share.
    [[nodiscard]] std::optional<Rule> share(const Owners &owners, const RuleSet &rules) const;
    [[nodiscard]] bool has_unknown_live_path(const Owners &owners) const;
    [[nodiscard]] std::optional<AgentFile> agent_file(const PathMap<AgentFile> &files) const;
    [[nodiscard]] NearestRule nearest_rule(const RuleSet &rules) const;
    // The strictest matching pattern replaces the nearest rule, with the rights that all matching patterns leave.
    [[nodiscard]] NearestRule with_patterns(NearestRule nearest, const RuleSet &rules) const;
    [[nodiscard]] PatternContext pattern_context(const RuleSet &rules) const;

    // Rule 5: whether the file must keep its name, or is a directory above one that must.
    [[nodiscard]] bool is_protected(const Node &node) const;
    [[nodiscard]] bool is_protected(const RuleSet &rules) const;

    // Whether an entry of this directory may have another owner or other rights than the directory.
    [[nodiscard]] bool is_branch_point(const Node &node) const;
    [[nodiscard]] bool is_branch_point(const RuleSet &rules) const;

  private:
    template <typename Test> bool has_path(Test test) const;
    [[nodiscard]] PathMap<std::string> paths_under_patterns(const RuleSet &rules) const;
    template <typename Find, typename Test> bool protects(Find is_decided, Test is_protected) const;

    const Mounts *mounts_;
    const SnapshotNames *snapshots_;
    std::vector<FsPath> trails_;
    std::vector<std::vector<Alias>> aliases_; // of each trail
};

} // namespace bulkhead::policy
