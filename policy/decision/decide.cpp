#include "policy/decision/decide.h"

#include "base/text.h"
#include "policy/decision/inquiry.h"
#include "policy/decision/patterns.h"
#include "policy/decision/place.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr unsigned every_right = read_write_rights | BH_CONNECT;

// The result of looking up a file in one rule set.
struct SetMatch : NearestRule {
    std::string file; // the policy file to which a rule could be added
    bool is_protected = false;
    PatternContext context;
};

// All that the rules need to know of one path.
struct PathFacts {
    std::string path;
    PathInfo standing;
    std::vector<SetMatch> matches; // the project's, and then each sandbox's
    std::optional<AgentFile> agent_file;
    std::optional<Rule> share; // the share that covers it, if it is another project's
    bool is_control = false;   // in a filesystem of cgroups or of BPF objects
    bool is_protected = false;
    bool is_unknown = false;    // its live path cannot be determined
    bool has_lost_name = false; // silly-renamed, and a rule may have matched its old name
};

bool moves_names(Action action) {
    return action >= Action::symlink;
}

// NFS and libfuse keep a file that is deleted while it is open under such a name, in the same directory.
bool is_silly_renamed(std::string_view name) {
    return name.size() == 28 && starts_with_any(name, {".nfs", ".fuse_hidden"});
}

std::string_view access_of(unsigned need) {
    if ((need & BH_WRITE) != 0) {
        return "write";
    }
    if ((need & BH_CONNECT) != 0) {
        return "connect";
    }
    return (need & BH_EXECUTE) != 0 ? "execute" : "read";
}

std::string citation(const SetMatch &match) {
    return match.path.empty() ? "none in " + match.file
                              : fmt::format("{}: {} {}", match.rule.origin, describe_rights(match.rule.rights),
                                            quote(spelled(match.path)));
}

PathInfo standing_of(std::optional<Owners::Root> owner, const std::vector<SetMatch> &matches) {
    PathInfo standing{std::move(owner), every_right};
    for (const SetMatch &match : matches) {
        standing.rights &= match.rule.rights | BH_OWN_TERMINALS;
        standing.rights |= match.rule.rights & BH_OWN_TERMINALS;
        standing.is_denied |= !match.path.empty() && match.rule.rights == 0;
    }
    return standing;
}

class Checker {
  public:
    // Checks the rules that `mode` enforces, as bpf/verdict.h does. A sandbox's rules apply in every mode.
    Checker(const Node &node, const Subject &subject, const Question &question, Mode mode)
        : node_(node), subject_(subject), question_(question), mode_(mode) {}

    [[nodiscard]] PathFacts facts_of(const std::string &path) const {
        const Mounts &own_table = subject_.mount_table ? *subject_.mount_table : node_.mounts;
        const Mounts &path_mounts = question_.is_nodes_path ? node_.mounts : own_table;
        const std::vector<FsPath> trails = path_mounts.fs_paths_to(path);
        const Place on_node(trails, node_.mounts, node_.owners.snapshot_names());
        const std::string &type = path_mounts.type_at(path);
        PathFacts facts{.path = path,
                        .agent_file = on_node.agent_file(node_.agent_files),
                        .is_control = type == "cgroup" || type == "cgroup2" || type == "bpf",
                        .is_protected =
                            mode_ != Mode::audit && moves_names(question_.action) && on_node.is_protected(node_),
                        .is_unknown = on_node.has_unknown_live_path(node_.owners)};
        if (const auto match = private_match(path)) {
            facts.matches.push_back(*match);
        } else if (subject_.project_rules) {
            facts.matches.push_back(match_in(*subject_.project_rules, on_node, subject_.project_file));
        }
        const bool has_project_set = !facts.matches.empty();
        const auto in_sandbox = subject_.mount_table
                                    ? std::optional(Place(trails, own_table, node_.owners.snapshot_names()))
                                    : std::nullopt;
        for (const RuleSet &rules : subject_.sandboxes) {
            facts.matches.push_back(match_in(rules, in_sandbox ? *in_sandbox : on_node, sandbox_file));
        }
        auto owner = mode_ != Mode::audit ? on_node.owner(node_.owners) : std::nullopt;
        if (owner && owner->is_foreign_to(subject_.project) && subject_.project_rules) {
            facts.share = on_node.share(node_.owners, *subject_.project_rules);
        }
        // The patterns of a share's owner lie in the project's rule set, and a block device must be listed.
        const bool checks_project = mode_ == Mode::enforce || facts.share ||
                                    (mode_ == Mode::ownership && question_.type == FileType::block_device);
        if (has_project_set && !checks_project) {
            facts.matches.front() = {{"/", {every_right}, true}};
        } else if (facts.share && mode_ != Mode::enforce) {
            facts.matches.front() = match_in(shared_part_of(*subject_.project_rules), on_node, subject_.project_file);
        }
        facts.has_lost_name =
            is_silly_renamed(name_of(path)) && question_.action != Action::remove &&
            may_names_differ(path_mounts.fs_paths_to(std::string(parent_of(path))), own_table, checks_project);
        facts.standing = standing_of(std::move(owner), facts.matches);
        return facts;
    }

    // Rules 1 to 4, and 6.
    [[nodiscard]] Verdict check_file(const PathFacts &facts, unsigned need) const {
        return check(facts, need, facts.path);
    }

    // Rule 1: an ancestor of a share can only be traversed.
    [[nodiscard]] Verdict check_share_ancestor(const PathFacts &facts) const {
        return facts.share && (facts.share->rights & BH_READ) == 0 ? cross_project(facts) : Verdict();
    }

    // Making or removing a name changes its directory too.
    [[nodiscard]] Verdict check_name(const PathFacts &facts) const {
        const std::string directory(facts.path == "/" ? "/" : parent_of(facts.path));
        Verdict of_name = check(facts, BH_WRITE, directory);
        const Verdict of_directory = of_name.refuses() ? of_name : check_file(facts_of(directory), BH_WRITE);
        return of_directory.refuses() ? of_directory : of_name;
    }

    // Rule 5.
    [[nodiscard]] static Verdict check_protected(const PathFacts &facts) {
        const bool is_protected = facts.is_protected || std::ranges::any_of(facts.matches, &SetMatch::is_protected);
        return is_protected ? refused(BH_PROTECTED, facts) : Verdict();
    }

    // Rule 5. A symlink named like a pattern's first component would make its target seem covered by the pattern.
    [[nodiscard]] static Verdict check_symlink(const PathFacts &facts) {
        const bool starts_match = std::ranges::any_of(facts.matches, [](const SetMatch &match) {
            return std::ranges::any_of(match.context.of_patterns,
                                       [](const auto &firsts) { return !firsts.second.empty(); });
        });
        return starts_match ? refused(BH_PROTECTED, facts) : Verdict();
    }

    // Rule 6, for a socket that the workload has not made.
    [[nodiscard]] Verdict check_connect(const PathFacts &facts) const {
        Verdict verdict = check_file(facts, BH_CONNECT);
        if (!verdict.refuses() || verdict.reason == BH_CROSS_PROJECT) {
            return verdict;
        }
        if (mode_ != Mode::enforce && subject_.sandboxes.empty()) { // a socket leads to no other project's files
            return {.standing = facts.standing};
        }
        const auto lacking = std::ranges::find_if(
            facts.matches, [](const SetMatch &match) { return (match.rule.rights & BH_CONNECT) == 0; });
        verdict.reason = BH_ESCAPE;
        verdict.remedy =
            remedy("escape", "connect", facts.path, "", lacking != facts.matches.end() ? lacking->file : "");
        return facts.agent_file == AgentFile::read_only ? Verdict{.standing = facts.standing}
                                                        : verdict; // the daemon's socket
    }

    // Rule 5.
    [[nodiscard]] Verdict check_move(const PathFacts &from, const PathFacts &to) const {
        bool gains = from.share || from.standing.owner.has_value() != to.standing.owner.has_value();
        for (size_t set = 0; set < std::min(from.matches.size(), to.matches.size()); set++) {
            gains |= (to.matches[set].rule.rights & ~from.matches[set].rule.rights & every_right) != 0;
            gains |= !question_.moves_plain_files && to.matches[set].context != from.matches[set].context;
        }
        return gains ? refused(BH_GAINS_RIGHTS, from) : Verdict();
    }

  private:
    [[nodiscard]] bool is_bound() const { return subject_.project_rules || !subject_.sandboxes.empty(); }

    // The shares, and what their owners deny in them.
    [[nodiscard]] RuleSet shared_part_of(RuleSet rules) const {
        std::erase_if(rules, [&](const auto &rule) {
            const auto root = node_.owners.root_of(place_of(rule.first));
            return !root || !root->is_foreign_to(subject_.project);
        });
        return rules;
    }

    // Whether the names in a directory may differ in their owner or their rights.
    [[nodiscard]] bool may_names_differ(const std::vector<FsPath> &directory, const Mounts &own_table,
                                        bool checks_project) const {
        const Place on_node(directory, node_.mounts, node_.owners.snapshot_names());
        const Place in_sandbox(directory, own_table, node_.owners.snapshot_names());
        return on_node.is_branch_point(node_) ||
               (checks_project && subject_.project_rules && on_node.is_branch_point(*subject_.project_rules)) ||
               std::ranges::any_of(subject_.sandboxes,
                                   [&](const RuleSet &rules) { return in_sandbox.is_branch_point(rules); });
    }

    [[nodiscard]] SetMatch match_in(const RuleSet &rules, const Place &place, const std::string &file) const {
        const bool moves = moves_names(question_.action);
        return {place.with_patterns(place.nearest_rule(rules), rules), file, moves && place.is_protected(rules),
                moves ? place.pattern_context(rules) : PatternContext()};
    }

    // In a private directory its rule replaces the project's rules. The node's files that it covers are denied.
    [[nodiscard]] std::optional<SetMatch> private_match(const std::string &path) const {
        const OwnMounts &own = subject_.mounts;
        const auto *directory = own.private_at(question_.is_nodes_path ? through_views(path, own.views) : path);
        if (directory == nullptr) {
            return std::nullopt;
        }
        const Rule hidden{0, directory->second.origin};
        return SetMatch{{directory->first, question_.is_nodes_path ? hidden : directory->second}, sandbox_file};
    }

    // `to_list` is the path that a rule would have to name.
    [[nodiscard]] Verdict check(const PathFacts &facts, unsigned need, const std::string &to_list) const {
        if (facts.is_unknown || (need != 0 && std::ranges::any_of(facts.matches, &SetMatch::is_unknown))) { // rule 8
            return refused(BH_UNKNOWN_LOCATION, facts);
        }
        if (const auto &owner = facts.standing.owner; owner && owner->is_foreign_to(subject_.project)) { // rule 1
            if (!facts.share || (need & BH_CONNECT) != 0 || (need != 0 && (facts.share->rights & BH_READ) == 0)) {
                return cross_project(facts);
            }
            if ((need & ~facts.share->rights) != 0) {
                return {bh_missing_reason(facts.share->rights, need),
                        facts.standing,
                        {citation(facts.matches.front())},
                        beyond_share};
            }
        }
        Verdict allowed{.standing = facts.standing};
        if (need == 0) {
            return allowed;
        }
        for (const SetMatch &match : facts.matches) { // rule 4
            const bh_reason reason = match.path.empty() ? BH_UNDECLARED : bh_missing_reason(match.rule.rights, need);
            if (reason != BH_ALLOWED) { // rules 2 and 3
                const bool is_owners_rule = facts.share && &match == facts.matches.data();
                return {reason,
                        facts.standing,
                        {citation(match)},
                        is_owners_rule
                            ? "remove the rule at " + match.rule.origin
                            : remedy(reason_name(reason), access_of(need), to_list, match.rule.origin, match.file)};
            }
            allowed.rules.push_back(citation(match));
        }
        if (is_escape(facts, need)) { // rule 6
            return refused(BH_ESCAPE, facts);
        }
        if (question_.type == FileType::others_terminal && (facts.standing.rights & BH_OWN_TERMINALS) != 0) {
            return {BH_UNDECLARED, facts.standing, allowed.rules,
                    remedy("undeclared", access_of(need), to_list, "", facts.matches.back().file)};
        }
        return facts.has_lost_name ? refused(BH_UNKNOWN_LOCATION, facts) : allowed; // rule 8
    }

    [[nodiscard]] bool is_escape(const PathFacts &facts, unsigned need) const {
        if ((need & BH_WRITE) != 0 && (facts.is_control || facts.agent_file)) {
            return true;
        }
        const bool is_listed = std::ranges::all_of(facts.matches, &SetMatch::is_exact);
        return facts.agent_file == AgentFile::secret ||
               (is_bound() && question_.type == FileType::block_device && !is_listed);
    }

    [[nodiscard]] static Verdict refused(bh_reason reason, const PathFacts &facts) {
        return {reason, facts.standing, {}, remedy(reason_name(reason), "", facts.path, "", "")};
    }

    [[nodiscard]] Verdict cross_project(const PathFacts &facts) const {
        const Owners::Root &root = *facts.standing.owner;
        Verdict verdict = refused(BH_CROSS_PROJECT, facts);
        verdict.rules = {fmt::format("{}: {} belongs to {}", root.origin, quote(root.path),
                                     root.project.empty() ? "no project yet" : root.project)};
        if (root.project.empty()) {
            verdict.remedy = fmt::format("bulkhead project add-root {} {}",
                                         subject_.project.empty() ? "PROJECT" : subject_.project, quote(root.path));
        } else if (!subject_.project.empty()) {
            verdict.remedy = remedy_by_share(root.project, facts.path, subject_.project);
        }
        return verdict;
    }

    const Node &node_;
    const Subject &subject_;
    const Question &question_;
    Mode mode_;
};

Verdict first_refusal(std::initializer_list<Verdict> verdicts) {
    const auto *found = std::ranges::find_if(verdicts, &Verdict::refuses);
    return found == verdicts.end() ? *verdicts.begin() : *found;
}

Verdict check_question(const Checker &checker, const Question &question) {
    const PathFacts file = checker.facts_of(question.path);
    switch (question.action) {
    case Action::inspect:
        return checker.check_file(file, 0);
    case Action::read:
        return checker.check_file(file, BH_READ);
    case Action::write:
        return checker.check_file(file, BH_WRITE);
    case Action::execute:
        return checker.check_file(file, BH_READ | BH_EXECUTE);
    case Action::connect:
        return checker.check_connect(file);
    case Action::create:
        return checker.check_name(file);
    case Action::symlink:
        return first_refusal({checker.check_name(file), Checker::check_protected(file), Checker::check_symlink(file)});
    case Action::remove:
        return first_refusal({checker.check_name(file), Checker::check_protected(file)});
    case Action::link:
    case Action::rename:
    case Action::exchange:
        break;
    }
    const PathFacts target = checker.facts_of(question.new_path);
    const bool is_link = question.action == Action::link;
    return first_refusal({checker.check_file(file, 0), checker.check_file(target, 0),
                          checker.check_share_ancestor(file), checker.check_share_ancestor(target),
                          is_link ? checker.check_file(file, BH_READ) : checker.check_name(file),
                          checker.check_name(target), is_link ? Verdict() : Checker::check_protected(file),
                          Checker::check_protected(target), checker.check_move(file, target),
                          question.action == Action::exchange ? checker.check_move(target, file) : Verdict()});
}

} // namespace

int Verdict::error() const {
    switch (reason) {
    case BH_ALLOWED:
        return 0;
    case BH_CROSS_PROJECT:
    case BH_LOOKUP:
        return ENOENT;
    case BH_GAINS_RIGHTS:
        return EXDEV;
    default:
        return EACCES;
    }
}

Verdict decide(const Node &node, const Subject &subject, const Question &question) {
    if (subject.mode == Mode::ownership || (subject.mode == Mode::audit && !subject.sandboxes.empty())) {
        if (Verdict verdict = check_question({node, subject, question, subject.mode}, question); verdict.refuses()) {
            return verdict;
        }
    }
    Verdict verdict = check_question({node, subject, question, Mode::enforce}, question);
    verdict.is_enforced = subject.mode == Mode::enforce;
    return verdict;
}

bool is_uniform(const Node &node, const Subject &subject, const std::string &directory) {
    if (directory == "/" || subject.mount_table || !subject.mounts.private_directories.empty() ||
        node.mounts.has_mount_inside(directory)) {
        return false;
    }
    const Place place(node.mounts.fs_paths_to(directory), node.mounts, node.owners.snapshot_names());
    const auto is_branch = [&](const RuleSet &rules) { return place.is_branch_point(rules); };
    return !place.is_branch_point(node) && !(subject.project_rules && is_branch(*subject.project_rules)) &&
           std::ranges::none_of(subject.sandboxes, is_branch);
}

std::optional<Question> outside_container(const Node &node, const Subject &subject, const Mounts &container,
                                          const Question &question) {
    const Mounts &outside = subject.mount_table ? *subject.mount_table : node.mounts;
    const std::vector<std::string> paths = outside.paths_of(container, question.path);
    if (paths.empty()) {
        return subject.mounts.private_at(question.path) != nullptr ? std::optional(question) : std::nullopt;
    }
    const std::vector<std::string> new_paths =
        question.new_path.empty() ? std::vector<std::string>() : outside.paths_of(container, question.new_path);
    std::optional<Question> best;
    for (size_t index = 0; index < paths.size(); index++) {
        Question there = question;
        there.path = paths[index];
        there.new_path = new_paths.empty() ? "" : new_paths[std::min(index, new_paths.size() - 1)];
        const Verdict verdict = decide(node, subject, there);
        if (!verdict.refuses()) {
            return there;
        }
        if (!best || (verdict.reason != BH_CROSS_PROJECT && decide(node, subject, *best).reason == BH_CROSS_PROJECT)) {
            best = std::move(there);
        }
    }
    return best;
}

} // namespace bulkhead::policy
