#include "policy/decision/decide.h"

#include "base/text.h"
#include "policy/decision/explain.h"
#include "policy/decision/patterns.h"
#include "policy/decision/place.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr unsigned every_right = read_write_rights | BH_CONNECT;

// What one rule set says of a file.
struct Say : NearestRule {
    std::string file; // where a rule could be added
    bool protects = false;
    Bearing bearing;
};

// All that the rules need to know of one path.
struct Facts {
    std::string path;
    Standing standing;
    std::vector<Say> says; // the project's, and then each sandbox's
    std::optional<AgentFile> agent_file;
    std::optional<Rule> share; // of a file that is another project's
    bool is_control = false;   // in a filesystem of cgroups or of BPF objects
    bool is_protected = false;
    bool is_unknown = false;    // its live path
    bool has_lost_name = false; // and a rule may have named it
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

std::string citation(const Say &say) {
    return say.path.empty()
               ? "none in " + say.file
               : fmt::format("{}: {} {}", say.rule.origin, describe_rights(say.rule.rights), quote(spelled(say.path)));
}

Standing standing_of(std::optional<Owners::Root> owner, const std::vector<Say> &says) {
    Standing standing{std::move(owner), every_right};
    for (const Say &say : says) {
        standing.rights &= say.rule.rights | BH_OWN_TERMINALS;
        standing.rights |= say.rule.rights & BH_OWN_TERMINALS;
        standing.is_denied |= !say.path.empty() && say.rule.rights == 0;
    }
    return standing;
}

class Judge {
  public:
    // Checks the rules that `mode` enforces, as bpf/verdict.h does. A sandbox's own hold in every mode.
    Judge(const Node &node, const Subject &subject, const Question &question, Mode mode)
        : node_(node), subject_(subject), question_(question), mode_(mode) {}

    [[nodiscard]] Facts facts_of(const std::string &path) const {
        const Mounts &seen = subject_.mount_table ? *subject_.mount_table : node_.mounts;
        const Mounts &named_in = question_.is_nodes_path ? node_.mounts : seen;
        const std::vector<Trail> trails = named_in.trails_to(path);
        const Place on_node(trails, node_.mounts, node_.owners.snapshot_names());
        const std::string &type = named_in.type_at(path);
        Facts facts{.path = path,
                    .agent_file = on_node.agent_file(node_.agent_files),
                    .is_control = type == "cgroup" || type == "cgroup2" || type == "bpf",
                    .is_protected =
                        mode_ != Mode::audit && moves_names(question_.action) && on_node.is_protected(node_),
                    .is_unknown = on_node.has_unknown_live_path(node_.owners)};
        if (const auto say = private_say(path)) {
            facts.says.push_back(*say);
        } else if (subject_.project_rules) {
            facts.says.push_back(say_of(*subject_.project_rules, on_node, subject_.project_file));
        }
        const bool has_project_set = !facts.says.empty();
        const auto in_sandbox =
            subject_.mount_table ? std::optional(Place(trails, seen, node_.owners.snapshot_names())) : std::nullopt;
        for (const RuleSet &rules : subject_.sandboxes) {
            facts.says.push_back(say_of(rules, in_sandbox ? *in_sandbox : on_node, sandbox_file));
        }
        auto owner = mode_ != Mode::audit ? on_node.owner(node_.owners) : std::nullopt;
        if (owner && owner->is_foreign_to(subject_.project) && subject_.project_rules) {
            facts.share = on_node.share(node_.owners, *subject_.project_rules);
        }
        // The patterns of a share's owner lie in the project's rule set, and a block device must be listed.
        const bool checks_project = mode_ == Mode::enforce || facts.share ||
                                    (mode_ == Mode::ownership && question_.type == FileType::block_device);
        if (has_project_set && !checks_project) {
            facts.says.front() = {{"/", {every_right}, true}};
        } else if (facts.share && mode_ != Mode::enforce) {
            facts.says.front() = say_of(shared_part_of(*subject_.project_rules), on_node, subject_.project_file);
        }
        facts.has_lost_name = is_silly_renamed(name_of(path)) && question_.action != Action::remove &&
                              do_names_matter(named_in.trails_to(std::string(parent_of(path))), seen, checks_project);
        facts.standing = standing_of(std::move(owner), facts.says);
        return facts;
    }

    // Rules 1 to 4, and 6.
    [[nodiscard]] Verdict object(const Facts &facts, unsigned need) const { return object(facts, need, facts.path); }

    // Rule 1: a directory on the way to a share can only be passed through.
    [[nodiscard]] Verdict way(const Facts &facts) const {
        return facts.share && (facts.share->rights & BH_READ) == 0 ? foreign(facts) : Verdict();
    }

    // Making or removing a name changes its directory too.
    [[nodiscard]] Verdict name(const Facts &facts) const {
        const std::string directory(facts.path == "/" ? "/" : parent_of(facts.path));
        Verdict of_name = object(facts, BH_WRITE, directory);
        const Verdict of_directory = of_name.refuses() ? of_name : object(facts_of(directory), BH_WRITE);
        return of_directory.refuses() ? of_directory : of_name;
    }

    // Rule 5.
    [[nodiscard]] static Verdict replacement(const Facts &facts) {
        const bool is_protected = facts.is_protected || std::ranges::any_of(facts.says, &Say::protects);
        return is_protected ? refused(BH_PROTECTED, facts) : Verdict();
    }

    // Rule 5. What lies behind such a symlink would seem to be under the pattern.
    [[nodiscard]] static Verdict new_symlink(const Facts &facts) {
        const bool starts_match = std::ranges::any_of(facts.says, [](const Say &say) {
            return std::ranges::any_of(say.bearing.of_patterns,
                                       [](const auto &firsts) { return !firsts.second.empty(); });
        });
        return starts_match ? refused(BH_PROTECTED, facts) : Verdict();
    }

    // Rule 6, for a socket that the workload has not made.
    [[nodiscard]] Verdict connection(const Facts &facts) const {
        Verdict verdict = object(facts, BH_CONNECT);
        if (!verdict.refuses() || verdict.reason == BH_CROSS_PROJECT) {
            return verdict;
        }
        if (mode_ != Mode::enforce && subject_.sandboxes.empty()) { // a socket leads to no other project's files
            return {.standing = facts.standing};
        }
        const auto lacking =
            std::ranges::find_if(facts.says, [](const Say &say) { return (say.rule.rights & BH_CONNECT) == 0; });
        verdict.reason = BH_ESCAPE;
        verdict.remedy = remedy("escape", "connect", facts.path, "", lacking != facts.says.end() ? lacking->file : "");
        return facts.agent_file == AgentFile::read_only ? Verdict{.standing = facts.standing} : verdict; // its socket
    }

    // Rule 5.
    [[nodiscard]] Verdict move(const Facts &from, const Facts &to) const {
        bool gains = from.share || from.standing.owner.has_value() != to.standing.owner.has_value();
        for (size_t set = 0; set < std::min(from.says.size(), to.says.size()); set++) {
            gains |= (to.says[set].rule.rights & ~from.says[set].rule.rights & every_right) != 0;
            gains |= !question_.moves_plain_files && to.says[set].bearing != from.says[set].bearing;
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
    [[nodiscard]] bool do_names_matter(const std::vector<Trail> &directory, const Mounts &seen,
                                       bool checks_project) const {
        const Place on_node(directory, node_.mounts, node_.owners.snapshot_names());
        const Place in_sandbox(directory, seen, node_.owners.snapshot_names());
        return on_node.is_fork(node_) ||
               (checks_project && subject_.project_rules && on_node.is_fork(*subject_.project_rules)) ||
               std::ranges::any_of(subject_.sandboxes, [&](const RuleSet &rules) { return in_sandbox.is_fork(rules); });
    }

    [[nodiscard]] Say say_of(const RuleSet &rules, const Place &place, const std::string &file) const {
        const bool moves = moves_names(question_.action);
        return {place.with_patterns(place.nearest_rule(rules), rules), file, moves && place.is_protected(rules),
                moves ? place.bearing_of(rules) : Bearing()};
    }

    // A private directory takes the project's place. What it hides of the node is out of the workload's reach.
    [[nodiscard]] std::optional<Say> private_say(const std::string &path) const {
        const OwnMounts &own = subject_.mounts;
        const auto *directory = own.private_at(question_.is_nodes_path ? through_views(path, own.views) : path);
        if (directory == nullptr) {
            return std::nullopt;
        }
        const Rule hidden{0, directory->second.origin};
        return Say{{directory->first, question_.is_nodes_path ? hidden : directory->second}, sandbox_file};
    }

    // `to_list` is the path that a rule would have to name.
    [[nodiscard]] Verdict object(const Facts &facts, unsigned need, const std::string &to_list) const {
        if (facts.is_unknown || (need != 0 && std::ranges::any_of(facts.says, &Say::is_unknown))) { // rule 8
            return refused(BH_UNKNOWN_LOCATION, facts);
        }
        if (const auto &owner = facts.standing.owner; owner && owner->is_foreign_to(subject_.project)) { // rule 1
            if (!facts.share || (need & BH_CONNECT) != 0 || (need != 0 && (facts.share->rights & BH_READ) == 0)) {
                return foreign(facts);
            }
            if ((need & ~facts.share->rights) != 0) {
                return {bh_missing_reason(facts.share->rights, need),
                        facts.standing,
                        {citation(facts.says.front())},
                        beyond_share};
            }
        }
        Verdict allowed{.standing = facts.standing};
        if (need == 0) {
            return allowed;
        }
        for (const Say &say : facts.says) { // rule 4
            const bh_reason reason = say.path.empty() ? BH_UNDECLARED : bh_missing_reason(say.rule.rights, need);
            if (reason != BH_ALLOWED) { // rules 2 and 3
                const bool is_owners_rule = facts.share && &say == facts.says.data();
                return {reason,
                        facts.standing,
                        {citation(say)},
                        is_owners_rule
                            ? "remove the rule at " + say.rule.origin
                            : remedy(reason_name(reason), access_of(need), to_list, say.rule.origin, say.file)};
            }
            allowed.rules.push_back(citation(say));
        }
        if (leads_out(facts, need)) { // rule 6
            return refused(BH_ESCAPE, facts);
        }
        if (question_.type == FileType::others_terminal && (facts.standing.rights & BH_OWN_TERMINALS) != 0) {
            return {BH_UNDECLARED, facts.standing, allowed.rules,
                    remedy("undeclared", access_of(need), to_list, "", facts.says.back().file)};
        }
        return facts.has_lost_name ? refused(BH_UNKNOWN_LOCATION, facts) : allowed; // rule 8
    }

    [[nodiscard]] bool leads_out(const Facts &facts, unsigned need) const {
        if ((need & BH_WRITE) != 0 && (facts.is_control || facts.agent_file)) {
            return true;
        }
        const bool is_listed = std::ranges::all_of(facts.says, &Say::is_exact);
        return facts.agent_file == AgentFile::secret ||
               (is_bound() && question_.type == FileType::block_device && !is_listed);
    }

    [[nodiscard]] static Verdict refused(bh_reason reason, const Facts &facts) {
        return {reason, facts.standing, {}, remedy(reason_name(reason), "", facts.path, "", "")};
    }

    [[nodiscard]] Verdict foreign(const Facts &facts) const {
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

Verdict answer(const Judge &judge, const Question &question) {
    const Facts file = judge.facts_of(question.path);
    switch (question.action) {
    case Action::inspect:
        return judge.object(file, 0);
    case Action::read:
        return judge.object(file, BH_READ);
    case Action::write:
        return judge.object(file, BH_WRITE);
    case Action::execute:
        return judge.object(file, BH_READ | BH_EXECUTE);
    case Action::connect:
        return judge.connection(file);
    case Action::create:
        return judge.name(file);
    case Action::symlink:
        return first_refusal({judge.name(file), Judge::replacement(file), Judge::new_symlink(file)});
    case Action::remove:
        return first_refusal({judge.name(file), Judge::replacement(file)});
    case Action::link:
    case Action::rename:
    case Action::exchange:
        break;
    }
    const Facts target = judge.facts_of(question.new_path);
    const bool is_link = question.action == Action::link;
    return first_refusal({judge.object(file, 0), judge.object(target, 0), judge.way(file), judge.way(target),
                          is_link ? judge.object(file, BH_READ) : judge.name(file), judge.name(target),
                          is_link ? Verdict() : Judge::replacement(file), Judge::replacement(target),
                          judge.move(file, target),
                          question.action == Action::exchange ? judge.move(target, file) : Verdict()});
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
        if (Verdict verdict = answer({node, subject, question, subject.mode}, question); verdict.refuses()) {
            return verdict;
        }
    }
    Verdict verdict = answer({node, subject, question, Mode::enforce}, question);
    verdict.is_enforced = subject.mode == Mode::enforce;
    return verdict;
}

bool is_uniform(const Node &node, const Subject &subject, const std::string &directory) {
    if (directory == "/" || subject.mount_table || !subject.mounts.private_directories.empty() ||
        node.mounts.reach_into(directory)) {
        return false;
    }
    const Place place(node.mounts.trails_to(directory), node.mounts, node.owners.snapshot_names());
    const auto forks = [&](const RuleSet &rules) { return place.is_fork(rules); };
    return !place.is_fork(node) && !(subject.project_rules && forks(*subject.project_rules)) &&
           std::ranges::none_of(subject.sandboxes, forks);
}

} // namespace bulkhead::policy
