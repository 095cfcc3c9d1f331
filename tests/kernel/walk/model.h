// The rules of docs/policy.md, written again from that page alone. It shares no code with bpf/ or policy/, and knows
// nothing of caches, nor of mounts outside shares. Paths are relative to the test's tree, whose top is "".
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace model {

enum class Action { inspect, read, write, execute, create, symlink, remove, link, rename, exchange };

struct Question {
    Action action = Action::inspect;
    std::string path, new_path;     // without symlinks
    bool moves_plain_files = false; // and no directory or symlink
    bool is_private = false;        // the paths lie in a private directory's tmpfs
};

inline bool is_within(std::string_view path, std::string_view tree) {
    return path.starts_with(tree) && (path.size() == tree.size() || path[tree.size()] == '/');
}

inline std::string_view parent_of(std::string_view path) {
    return path.substr(0, path.rfind('/'));
}

struct Rule {
    std::string path;
    unsigned rights = 0;
};

struct Pattern {
    std::string directory, first, last; // `first` is empty for one component
    unsigned leaves = 0;
};

struct RuleSet {
    std::vector<Rule> listed, grants;
    std::vector<std::string> no_execute;
    std::vector<Pattern> patterns, exceptions;
    std::vector<std::string> protected_paths; // whose rights differ from those around them
};

class Model {
  public:
    Model() = default;
    // worlds.py describes a world and one subject in it.
    explicit Model(const nlohmann::json &world);

    // The errno, or 0.
    [[nodiscard]] int refusal(const Question &question) const;
    // The same for each directory that a lookup passes, and each symlink that it follows.
    [[nodiscard]] int refusal_to_pass(std::string_view path) const;
    [[nodiscard]] int refusal_to_follow(std::string_view link) const;
    // Whether the mode lets the call through, and records it.
    [[nodiscard]] bool is_audited(const Question &question) const;
    // Whether any rule or root lies at or beneath the path.
    [[nodiscard]] bool leads_to_declared(std::string_view path) const;

  private:
    enum class Kind { free, hosted, guarded, outer, bound, broken };
    enum class Owner { nobody, own, foreign, shared, above_share };
    struct Check;

    [[nodiscard]] Check enforced() const;
    [[nodiscard]] bool is_unclaimed(std::string_view path) const;

    Kind kind_ = Kind::free;
    std::string mode_;
    std::vector<std::string> own_, foreign_, partitions_, shares_, declared_;
    RuleSet withheld_; // the shares, less what the owner denies itself
    RuleSet project_;
    std::vector<RuleSet> sandboxes_;
};

} // namespace model
