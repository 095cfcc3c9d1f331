#include "model.h"

#include <fnmatch.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>

namespace model {
namespace {

using Paths = std::vector<std::string>;

enum Right : unsigned { can_read = 1, can_write = 2, can_execute = 4, all_rights = 7 };

bool lies_in_any(std::string_view path, const Paths &trees) {
    return std::ranges::any_of(trees, [&](const std::string &tree) { return is_within(path, tree); });
}

bool holds_any(std::string_view tree, const Paths &paths) {
    return std::ranges::any_of(paths, [&](const std::string &path) { return is_within(path, tree); });
}

bool lies_beneath(std::string_view path, std::string_view tree) {
    return path.size() > tree.size() && is_within(path, tree);
}

bool name_matches(const std::string &glob, std::string_view path) {
    return fnmatch(glob.c_str(), std::string(path.substr(path.rfind('/') + 1)).c_str(), 0) == 0;
}

bool is_match(const Pattern &pattern, std::string_view path) {
    const std::string_view above = parent_of(path);
    return lies_beneath(path, pattern.directory) && name_matches(pattern.last, path) &&
           (pattern.first.empty() || (lies_beneath(above, pattern.directory) && name_matches(pattern.first, above)));
}

// "It holds for each match at any depth beneath DIR, and for all beneath a match. A plain path at or beneath a match
// overrides it."
bool pattern_holds(const Pattern &pattern, std::string_view path, std::string_view plain_path) {
    for (; lies_beneath(path, pattern.directory) && lies_beneath(path, plain_path); path = parent_of(path)) {
        if (is_match(pattern, path)) {
            return true;
        }
    }
    return false;
}

bool is_excepted(const RuleSet &rules, std::string_view path) {
    return std::ranges::any_of(rules.exceptions, [&](const Pattern &each) { return pattern_holds(each, path, ""); });
}

// "No pattern matches at or beneath a match of an exception. A match above it still holds."
unsigned left_by_patterns(const RuleSet &rules, std::string_view path, std::string_view plain_path) {
    while (is_excepted(rules, path)) {
        path = parent_of(path);
    }
    unsigned rights = all_rights;
    for (const Pattern &pattern : rules.patterns) {
        rights &= pattern_holds(pattern, path, plain_path) ? pattern.leaves : all_rights;
    }
    return rights;
}

const Rule *nearest_of(const std::vector<Rule> &rules, std::string_view path) {
    const Rule *best = nullptr;
    for (const Rule &rule : rules) {
        best = is_within(path, rule.path) && (best == nullptr || rule.path.size() > best->path.size()) ? &rule : best;
    }
    return best;
}

// Rules 2 and 3. A job's grants are a preset's paths, which only add to what the project lists, and yield to a `deny`.
unsigned rights_in(const RuleSet &rules, std::string_view path) {
    static const Rule none;
    const Rule *found = nearest_of(rules.listed, path);
    const Rule &listed = found != nullptr ? *found : none;
    const Rule *grant = nearest_of(rules.grants, path);
    const bool is_granted =
        grant != nullptr && (found == nullptr || (listed.rights != 0 && lies_beneath(grant->path, listed.path)));
    unsigned rights = listed.rights | (is_granted ? grant->rights : 0);
    for (const std::string &tree : rules.no_execute) {
        rights &= is_within(path, tree) && is_within(tree, is_granted ? grant->path : listed.path) ? ~can_execute : ~0U;
    }
    return rights & left_by_patterns(rules, path, listed.path);
}

// Rule 5: the paths of rules that make a difference, and the directories of patterns.
void find_protected_paths(RuleSet &rules) {
    const auto note = [&](const std::string &path) {
        RuleSet without = rules;
        std::erase_if(without.listed, [&](const Rule &rule) { return rule.path == path; });
        std::erase_if(without.grants, [&](const Rule &rule) { return rule.path == path; });
        std::erase(without.no_execute, path);
        if (rights_in(without, path) != rights_in(rules, path)) {
            rules.protected_paths.push_back(path);
        }
    };
    std::ranges::for_each(rules.listed, note, &Rule::path);
    std::ranges::for_each(rules.grants, note, &Rule::path);
    std::ranges::for_each(rules.no_execute, note);
    for (const auto *patterns : {&rules.patterns, &rules.exceptions}) {
        std::ranges::transform(*patterns, std::back_inserter(rules.protected_paths), &Pattern::directory);
    }
}

RuleSet rule_set_of(const nlohmann::json &policy, Paths &declared) {
    RuleSet rules;
    for (const auto &[key, rights] : {std::pair<std::string, unsigned>{"read_write", all_rights},
                                      {"read_only", can_read | can_execute},
                                      {"no_execute", can_read | can_write},
                                      {"deny", 0},
                                      {"except", all_rights}}) {
        for (const std::string &text : policy.value(key, Paths())) {
            const size_t stars = text.find("/**/");
            declared.push_back(text.substr(0, stars));
            if (stars != std::string::npos) {
                const std::string name = text.substr(stars + 4);
                const size_t slash = name.find('/');
                (key == "except" ? rules.exceptions : rules.patterns)
                    .push_back({declared.back(), name.substr(0, slash == std::string::npos ? 0 : slash),
                                name.substr(slash + 1), rights});
            } else if (key == "no_execute") {
                rules.no_execute.push_back(text);
            } else {
                rules.listed.push_back({text, rights});
            }
        }
    }
    return rules;
}

// A first component of `*` is every name's, so it sets none apart.
bool starts_match(const Pattern &pattern, std::string_view path) {
    return lies_beneath(path, pattern.directory) && !pattern.first.empty() && pattern.first != "*" &&
           name_matches(pattern.first, path);
}

} // namespace

// The decision, with the parts that one subject meets in one mode.
struct Model::Check {
    const Model &world;
    bool checks_owners = false, checks_project = false;

    [[nodiscard]] Owner owner_of(std::string_view path) const {
        const bool has_project = world.kind_ != Kind::guarded && world.kind_ != Kind::broken;
        const bool is_own = lies_in_any(path, world.own_);
        const bool is_foreign = lies_in_any(path, world.foreign_) || world.is_unclaimed(path);
        if (!checks_owners || (!is_own && !is_foreign)) {
            return Owner::nobody;
        }
        if (is_own || !has_project) {
            return has_project ? Owner::own : Owner::foreign;
        }
        if (lies_in_any(path, world.shares_)) {
            return nearest_of(world.withheld_.listed, path)->rights != 0 ? Owner::shared : Owner::foreign;
        }
        return holds_any(path, world.shares_) ? Owner::above_share : Owner::foreign;
    }

    // The project's, and then each sandbox's. Null for one that does not count.
    [[nodiscard]] const RuleSet *set(size_t index, const Question &question) const {
        if (index > 0) {
            return &world.sandboxes_[index - 1];
        }
        return checks_project && !question.is_private ? &world.project_ : nullptr;
    }

    [[nodiscard]] bool any_set(const Question &question, const auto &test) const {
        for (size_t index = 0; index <= world.sandboxes_.size(); index++) {
            if (const RuleSet *rules = set(index, question); rules != nullptr && test(*rules)) {
                return true;
            }
        }
        return false;
    }

    // Rules 1 to 4, and 8.
    [[nodiscard]] int access(const Question &question, std::string_view path, unsigned need) const {
        const Owner owner = owner_of(path);
        if (owner == Owner::foreign || (owner == Owner::above_share && need != 0)) {
            return ENOENT;
        }
        const bool exceeds_share = owner == Owner::shared && (need & ~rights_in(world.withheld_, path)) != 0;
        const bool exceeds_rules =
            need != 0 && any_set(question, [&](const RuleSet &rules) { return (need & ~rights_in(rules, path)) != 0; });
        return exceeds_share || exceeds_rules || world.kind_ == Kind::broken ? EACCES : 0;
    }

    // Making or removing a name changes its directory too.
    [[nodiscard]] int change_name(const Question &question, std::string_view path) const {
        const int of_name = access(question, path, can_write);
        return of_name != 0 ? of_name : access(question, parent_of(path), can_write);
    }

    // Rule 5: "Roots, narrower rules' paths and the directories above them cannot be renamed, removed or replaced."
    [[nodiscard]] int replace(const Question &question, std::string_view path) const {
        const bool holds_root =
            holds_any(path, world.own_) || holds_any(path, world.foreign_) || holds_any(path, world.partitions_);
        const bool is_protected = (checks_owners && holds_root) || any_set(question, [&](const RuleSet &rules) {
                                      return holds_any(path, rules.protected_paths);
                                  });
        return is_protected && world.kind_ != Kind::hosted ? EACCES : 0;
    }

    // Rule 5: "Nothing gains rights by moving", or changes its owner. A directory or a symlink keeps to its side of
    // each pattern and each exception.
    [[nodiscard]] int move(const Question &question, std::string_view from, std::string_view to) const {
        const auto crosses = [&](const Pattern &pattern) {
            return lies_beneath(from, pattern.directory) != lies_beneath(to, pattern.directory) ||
                   starts_match(pattern, from) != starts_match(pattern, to);
        };
        const auto evades = [&](const RuleSet &rules) {
            if (is_excepted(rules, from) || is_excepted(rules, to)) {
                return is_excepted(rules, from) != is_excepted(rules, to);
            }
            return std::ranges::any_of(rules.patterns, crosses) || std::ranges::any_of(rules.exceptions, crosses);
        };
        const bool gains = any_set(question, [&](const RuleSet &rules) {
            return (rights_in(rules, to) & ~rights_in(rules, from)) != 0 ||
                   (!question.moves_plain_files && evades(rules));
        });
        const bool changes_owner =
            owner_of(from) != owner_of(to) && (world.kind_ != Kind::hosted || owner_of(from) == Owner::shared);
        return gains || changes_owner ? EXDEV : 0;
    }

    [[nodiscard]] int new_symlink(const Question &question, std::string_view path) const {
        const auto starts = [&](const Pattern &pattern) { return starts_match(pattern, path); };
        const auto has_one = [&](const RuleSet &rules) {
            return !is_excepted(rules, path) && std::ranges::any_of(rules.patterns, starts);
        };
        return any_set(question, has_one) ? EACCES : 0;
    }

    // Another project's file is hidden before all else, and EXDEV tells `mv` that a copy would work.
    static int worst(std::initializer_list<int> errors) {
        for (const int error : {ENOENT, EACCES, EXDEV}) {
            if (std::ranges::count(errors, error) != 0) {
                return error;
            }
        }
        return 0;
    }

    [[nodiscard]] int refusal(const Question &asked) const {
        const std::string &path = asked.path;
        const std::string &target = asked.new_path;
        switch (asked.action) {
        case Action::inspect:
            return access(asked, path, 0);
        case Action::read:
            return access(asked, path, can_read);
        case Action::write:
            return access(asked, path, can_write);
        case Action::execute:
            return access(asked, path, can_read | can_execute);
        case Action::create:
            return change_name(asked, path);
        case Action::symlink:
            return worst({change_name(asked, path), replace(asked, path), new_symlink(asked, path)});
        case Action::remove:
            return worst({change_name(asked, path), replace(asked, path)});
        case Action::link:
            return worst({access(asked, path, can_read), change_name(asked, target), replace(asked, target),
                          move(asked, path, target)});
        case Action::rename:
        case Action::exchange:
            break;
        }
        return worst({change_name(asked, path), change_name(asked, target), replace(asked, path),
                      replace(asked, target), move(asked, path, target),
                      asked.action == Action::exchange ? move(asked, target, path) : 0});
    }
};

Model::Model(const nlohmann::json &world)
    : mode_(world.at("mode")), own_(world.at("own")), foreign_(world.at("foreign")),
      partitions_(world.at("partitions")), shares_(world.at("shares")) {
    const Paths kinds = {"free", "hosted", "guarded", "outer", "bound", "broken"};
    kind_ = static_cast<Kind>(std::ranges::find(kinds, world.at("kind").get<std::string>()) - kinds.begin());
    withheld_ = rule_set_of({{"deny", world.at("withheld")}, {"except", world.at("not_withheld")}}, declared_);
    project_ = rule_set_of(world.at("project"), declared_);
    project_.grants = rule_set_of(world.at("grants"), declared_).listed;
    for (const Paths *paths : {&own_, &foreign_, &partitions_, &shares_}) {
        declared_.insert(declared_.end(), paths->begin(), paths->end());
    }
    // Where the project lists one of its roots, that rule holds, since the first of two counts.
    std::ranges::for_each(own_, [&](const std::string &root) { project_.listed.push_back({root, all_rights}); });
    std::ranges::for_each(shares_, [&](const std::string &share) { project_.listed.push_back({share, ~can_write}); });
    // "A filesystem that is mounted inside a share has only the rights that patterns leave to its mount point."
    std::ranges::for_each(shares_, [&](const std::string &share) { withheld_.listed.push_back({share, ~can_write}); });
    std::vector<Rule> mounted;
    for (const std::string &point : world.at("mount_points").get<Paths>()) {
        if (lies_in_any(point, shares_)) {
            const unsigned of_reader = mode_ == "enforce" ? rights_in(project_, point) : all_rights;
            mounted.push_back({point, rights_in(withheld_, point) & of_reader});
        }
    }
    withheld_.listed.insert(withheld_.listed.end(), mounted.begin(), mounted.end());
    find_protected_paths(project_);
    for (const nlohmann::json &policy : world.at("sandboxes")) {
        find_protected_paths(sandboxes_.emplace_back(rule_set_of(policy, declared_)));
    }
}

// A mode covers only the project's own rules, so a subject with no project has none.
Model::Check Model::enforced() const {
    const bool has_mode = kind_ == Kind::hosted || kind_ == Kind::outer || kind_ == Kind::bound;
    return {*this, kind_ != Kind::free && !(has_mode && mode_ == "audit"), kind_ == Kind::bound && mode_ == "enforce"};
}

int Model::refusal(const Question &question) const {
    return enforced().refusal(question);
}

int Model::refusal_to_pass(std::string_view path) const {
    return enforced().owner_of(path) == Owner::foreign ? ENOENT : 0;
}

// The directories that lead from a partitioned one to a root "are partitioned too".
bool Model::is_unclaimed(std::string_view path) const {
    return lies_in_any(path, partitions_) && !lies_in_any(path, own_) && !lies_in_any(path, foreign_) &&
           !holds_any(path, own_) && !holds_any(path, foreign_) && !holds_any(path, partitions_);
}

// "A symlink directly in a partitioned directory can be followed."
int Model::refusal_to_follow(std::string_view link) const {
    return is_unclaimed(link) && !is_unclaimed(parent_of(link)) ? 0 : refusal_to_pass(link);
}

bool Model::is_audited(const Question &question) const {
    return kind_ != Kind::free && mode_ != "enforce" && refusal(question) == 0 &&
           Check{*this, true, kind_ == Kind::bound}.refusal(question) != 0;
}

bool Model::leads_to_declared(std::string_view path) const {
    return holds_any(path, declared_);
}

} // namespace model
