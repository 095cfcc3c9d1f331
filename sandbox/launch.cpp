#include "sandbox/launch.h"

#include "base/text.h"
#include "policy/decision/patterns.h"
#include "policy/decision/presets.h"
#include "policy/folder/resolve.h"
#include "sandbox/draft.h"
#include "sandbox/held_rules.h"
#include "sandbox/home.h"
#include "sandbox/inheritance.h"
#include "sandbox/landlock.h"
#include "sandbox/matches.h"
#include "sandbox/mounts.h"
#include "sandbox/namespace.h"
#include "sandbox/snapshots.h"
#include "sandbox/views.h"
#include "sandbox/ways_out.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

using policy::Entries;
using policy::RuleSet;

bool is_private(const policy::Entry &entry) {
    return entry.kind == policy::Kind::private_tmp;
}

void append(std::vector<std::string> &lines, const std::vector<std::string> &more) {
    std::ranges::copy_if(more, std::back_inserter(lines),
                         [&](const auto &line) { return std::ranges::count(lines, line) == 0; });
}

// Landlock with this refuses no file. It still keeps a workload from its mounts, and from going through another
// process.
RuleSet everything() {
    return {{"/", {policy::read_write_rights, "mode: ownership"}}};
}

// Its steps are in the order of run().
class Launch {
  public:
    Launch(const Options &options, Plan &plan) : options_(options), plan_(plan) {}

    Result<> run() {
        if (plan_.project.caller_is_nested || (options_.project.empty() && !plan_.agent)) {
            plan_.project.entries.clear();
            plan_.project.views.clear();
        }
        if (plan_.project.audit && plan_.has_rules) {
            drop_unenforced_rules();
        }
        TRY(assume(plan_.identity));
        TRY(enter_namespace());
        TRY(take_project());
        TRY(take_policy());
        const MountPlan mounts = plan_the_mounts();
        std::vector<RuleSet> landlock = has_enforced_rules() ? draft_.landlock_sets() : std::vector{everything()};
        TRY(judge_gaps(landlock));
        const policy::Confinement confinement = draft_.confinement(mounts);
        const policy::Subject subject = draft_.subject_within(confinement, bare_node().mounts);
        // Slurm has chosen a step's directory, and has its own way with one that is missing.
        TRY(options_.is_job_step ? Result<>() : check_directory(plan_.directory, subject));
        if (plan_.layers.mounts) {
            TRY(apply_mounts(mounts));
            TRY(mounts_enforce() ? add_own_filesystems(subject) : Result<>());
            TRY(enter_again(plan_.directory, mounts, draft_.views, plan_.notes));
        }
        pass_on_variables(subject, mounts);
        TRY(drop_privileges());
        return restrict(std::move(landlock), confinement);
    }

  private:
    // A mode covers only the project's rules, and never the sandbox's own.
    [[nodiscard]] bool has_enforced_rules() const { return plan_.has_rules || !plan_.project.audit; }
    [[nodiscard]] bool mounts_enforce() const { return !plan_.layers.bpf && has_enforced_rules(); }
    [[nodiscard]] bool mounts_hide_roots() const {
        return !plan_.layers.bpf && plan_.project.mode() != policy::Mode::audit;
    }

    static unsigned rights_of(const policy::Subject &subject, const std::string &path) {
        return decide(bare_node(), subject, {policy::Action::inspect, path}).standing.rights;
    }

    // What remains of the project's rules is its private directories and, where the mounts keep rule 1, its shares.
    void drop_unenforced_rules() {
        const std::string origin = "mode: " + mode_name(plan_.project.mode());
        std::erase_if(plan_.project.entries, [&](const policy::Entry &entry) {
            const auto root = mounts_hide_roots() ? plan_.owners.root_of(policy::place_of(entry.path)) : std::nullopt;
            return !is_private(entry) && !(root && root->is_foreign_to(plan_.project.name));
        });
        plan_.project.entries.push_back({policy::Kind::read_write, "/", origin});
        plan_.project.entries.push_back({policy::Kind::socket, "/", origin});
    }

    Result<> enter_namespace() {
        const bool is_chosen = !options_.layers.empty();
        Layers &layers = plan_.layers;
        layers.mounts &= is_chosen || mounts_hide_roots() || mounts_enforce() || !plan_.project.views.empty() ||
                         std::ranges::any_of(plan_.project.entries, is_private) ||
                         (plan_.has_rules && std::ranges::any_of(plan_.policy.filesystem.with_presets(), is_private));
        if (!layers.mounts) {
            return {};
        }
        const auto tried =
            plan_.project.caller_is_bound ? fail("a confined process cannot mount") : enter_mount_namespace();
        if (tried) {
            return {};
        }
        layers.mounts = false;
        plan_.missing_layers.push_back(tried.error().message);
        if (is_chosen || (!layers.bpf && layers.landlock_abi == 0)) {
            return fail("{}: {}", is_chosen ? "a chosen layer is missing" : "no layer can confine the command",
                        joined(plan_.missing_layers, "; "));
        }
        plan_.notes.push_back("the mounts layer is missing: " + tried.error().message);
        return {};
    }

    // The project's paths are the agent's, so the node's mounts are read before the views hide any.
    Result<> take_project() {
        const control::ProjectInfo &project = plan_.project;
        draft_.has_project_rules = !options_.project.empty() && !project.caller_is_nested;
        std::vector<std::string> view_origins;
        std::ranges::transform(project.views, std::back_inserter(view_origins), &policy::View::origin);
        append(plan_.gaps, find_gaps(plan_.layers, project.entries, view_origins));
        if (plan_.layers.mounts && mounts_hide_roots()) {
            node_mounts_ = policy::Mounts(TRY(os::read_mounts()));
            plan_.project.entries = with_matches(std::move(plan_.project.entries), plan_.owners, project.name);
            hide_snapshots_of_roots(plan_.owners, project.name);
            TRY(mounts_enforce() ? hide_snapshots_of_denied(plan_.owners, project.entries, {}) : Result<>());
        }
        if (plan_.layers.mounts && !project.views.empty()) {
            draft_.views = TRY(resolve_views(project.views, policy::compile_rules(project.entries), plan_.gaps));
            TRY(mount_views(draft_.views));
        }
        return {};
    }

    Result<> take_policy() {
        if (!plan_.has_rules) {
            return {};
        }
        auto resolved =
            TRY(policy::resolve_for_sandbox(plan_.policy.filesystem.with_presets(), plan_.policy.hard_requirement));
        append(plan_.notes, resolved.notes);
        TRY(plan_.agent || plan_.project.mode() == policy::Mode::audit ? Result<>() : refuse_foreign(resolved.entries));
        append(plan_.gaps, find_gaps(plan_.layers, resolved.entries));
        draft_.own = std::move(resolved.entries);
        if (plan_.agent && !plan_.project.takes_patterns &&
            std::ranges::any_of(*draft_.own, policy::is_pattern, &policy::Entry::path)) {
            return fail("the agent is of an earlier release, which knows no patterns; restart it");
        }
        plan_.checkout.settle_index(*draft_.own);
        if (plan_.layers.mounts && mounts_enforce()) {
            draft_.own = with_matches(std::move(*draft_.own), plan_.owners, plan_.project.name);
            append(plan_.notes, plan_.checkout.prepare_for_mounts(*draft_.own));
            return hide_snapshots_of_denied(plan_.owners, *draft_.own, draft_.views);
        }
        return {};
    }

    // As the agent would.
    Result<> refuse_foreign(const Entries &entries) const {
        if (!plan_.owners.is_protected("/")) { // there is no root at all
            return {};
        }
        const policy::Subject subject = draft_.subject(node_mounts_);
        for (const policy::Entry &entry : entries) {
            if (entry.from_preset || entry.kind == policy::Kind::deny || policy::is_pattern(entry.path)) {
                continue;
            }
            if (const auto verdict = decide(node_, subject, {policy::Action::inspect, entry.path}); verdict.refuses()) {
                return points_into(entry, *verdict.standing.owner);
            }
        }
        return {};
    }

    MountPlan plan_the_mounts() {
        if (!plan_.layers.mounts) {
            return {};
        }
        if (mounts_enforce() && inherits_directory()) {
            plan_.gaps.emplace_back(
                "without the agent, an inherited descriptor of a directory leads around the mounts");
        }
        if (mounts_enforce()) {
            // access(2) knows nothing of Landlock, and git stops where it then cannot open one of these.
            for (const std::string &file : global_git_files(own_home())) {
                draft_.to_cover.emplace(policy::resolve(file).path, BH_READ);
            }
            for (std::string &path :
                 plan_.layers.landlock_abi < abi_with_sockets ? named_sockets() : std::vector<std::string>()) {
                draft_.to_cover.emplace(std::move(path), BH_CONNECT);
            }
        }
        const policy::Node *unowned = mounts_enforce() ? &bare_node() : nullptr;
        MountPlan mounts = draft_.plan_mounts(mounts_hide_roots() ? &node_ : unowned, type_on_disk);
        append(plan_.gaps, mounts.gaps);
        return mounts;
    }

    Result<> judge_gaps(const std::vector<RuleSet> &landlock) {
        append(plan_.gaps, find_ownership_gaps(plan_.layers, plan_.owners, plan_.project.name, landlock));
        if (plan_.project.audit) {
            (plan_.agent && !plan_.policy.hard_requirement ? plan_.notes : plan_.gaps)
                .push_back(fmt::format(
                    "project {} is in {} mode: {}{}", plan_.project.name, mode_name(plan_.project.mode()),
                    plan_.project.is_kept_apart ? "only other projects' files are refused" : "nothing is refused",
                    plan_.has_rules ? ", but for what the sandbox's own rules refuse" : ""));
        }
        if (plan_.policy.hard_requirement && !plan_.gaps.empty()) {
            return fail("hard_requirement cannot be met:\n  {}\nmend that, or set compatibility: best_effort to start "
                        "all the same",
                        joined(plan_.gaps, "\n  "));
        }
        append(plan_.notes, plan_.gaps);
        append(plan_.notes, find_ways_out(plan_.layers));
        return {};
    }

    Result<> add_own_filesystems(const policy::Subject &subject) {
        if ((rights_of(subject, "/dev/pts") & BH_OWN_TERMINALS) != 0) {
            const auto lists_terminal = [](const policy::Entry &entry) {
                return !entry.from_preset && parent_of(entry.path) == "/dev/pts";
            };
            const bool is_listed = std::ranges::any_of(draft_.own.value_or(Entries()), lists_terminal) ||
                                   std::ranges::any_of(plan_.project.entries, lists_terminal);
            if (const auto mounted = is_listed ? fail("a rule lists one") : mount_own_terminals(); !mounted) {
                plan_.notes.push_back("without the agent, a workload here can open the user's other terminals: " +
                                      mounted.error().message);
            }
        }
        return copy_ssh_settings([&](const std::string &path) { return (rights_of(subject, path) & BH_READ) != 0; });
    }

    void pass_on_variables(const policy::Subject &subject, const MountPlan &mounts) {
        if (options_.is_job_step || !has_enforced_rules()) {
            return;
        }
        const auto can_write = [&](const std::string &path) { return (rights_of(subject, path) & BH_WRITE) != 0; };
        append(plan_.notes, mend_directory_variables(subject.mounts, can_write));
        if (plan_.policy.filesystem.includes("developer")) {
            redirect_caches(subject.mounts, can_write);
        }
        let_git_pass_covers(mounts);
    }

    Result<> bind_through_agent(const policy::Confinement &confinement) {
        const RuleSet &private_directories = confinement.mounts.private_directories;
        HeldRules held;
        for (const auto &[path, rule] : plan_.has_rules ? confinement.sandboxes.back() : private_directories) {
            TRY(held.add(path, rule, private_directories.contains(path)));
        }
        TRY(plan_.agent->call(control::ConfineRequest{options_.project, options_.session, plan_.has_rules, held.rules(),
                                                      confinement.mounts,
                                                      plan_.policy.filesystem.includes(policy::containers_preset)}));
        return {};
    }

    // Beside the agent, sockets are its to judge. Landlock also stops the signals that fcntl(2) asks for.
    [[nodiscard]] Closed ways_to_close() const {
        const Layers &layers = plan_.layers;
        return {.signals = layers.has_scopes && (!layers.bpf || plan_.has_rules),
                .abstract_sockets = layers.has_scopes && !layers.bpf,
                .sockets = layers.landlock_abi >= abi_with_sockets && !layers.bpf};
    }

    // So that a file can be restored from a snapshot above its tree.
    void open_snapshots_to_bpf(RuleSet &rules) const {
        std::vector<std::string> writable;
        for (const auto &[path, rule] : rules) {
            if (plan_.agent && !rule.from_preset && (rule.rights & BH_WRITE) != 0) {
                writable.push_back(path);
            }
        }
        for (const std::string &directory : snapshot_directories_above(writable, plan_.project.snapshots)) {
            rules.emplace(directory, policy::Rule{BH_READ, "snapshots"});
        }
    }

    Result<> restrict(std::vector<RuleSet> landlock, const policy::Confinement &confinement) {
        for (const auto &[path, rule] : draft_.has_project_rules ? confinement.mounts.private_directories : RuleSet()) {
            landlock.front()[path] = {policy::read_write_rights, rule.origin};
        }
        if (plan_.has_rules) {
            landlock.back() = confinement.sandboxes.back();
        }
        // Opened before the binding, which would record a look at a partitioned directory.
        std::vector<os::Fd> rulesets;
        if (plan_.layers.landlock_abi != 0 && (has_enforced_rules() || mounts_hide_roots())) {
            for (RuleSet &rules : landlock) {
                open_snapshots_to_bpf(rules);
                rulesets.push_back(TRY(landlock_ruleset(plan_.layers.landlock_abi, rules,
                                                        has_enforced_rules() ? ways_to_close() : Closed())));
            }
        }
        if (plan_.agent) {
            TRY(bind_through_agent(confinement));
        } else if (const auto forbidden = mounts_enforce() ? forbid_typing() : Result<>(); !forbidden) {
            plan_.notes.push_back(forbidden.error().message);
        }
        for (const os::Fd &ruleset : rulesets) {
            TRY(landlock_restrict(ruleset));
        }
        return {};
    }

    const Options &options_;
    Plan &plan_;
    Draft draft_{plan_.project};
    policy::Mounts node_mounts_; // read only where the mounts hide roots
    policy::Node node_{plan_.owners, node_mounts_, bare_node().agent_files};
};

Result<> confine(const Options &options, Plan &plan) {
    TRY(make_plan(options, plan));
    append(plan.notes, plan.policy.warnings);
    // Each rule holds a descriptor for a moment, but the command gets the limit it was given.
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
    TRY(Launch(options, plan).run());
    setrlimit(RLIMIT_NOFILE, &limit);

    if (plan.policy.umask) {
        umask(*plan.policy.umask);
    }
    if (!plan.project.name.empty()) {
        setenv("BULKHEAD_PROJECT", plan.project.name.c_str(), 1);
    } else {
        unsetenv("BULKHEAD_PROJECT");
    }
    return {};
}

} // namespace

Result<> confine_self(const Options &options, const Notice &notice) {
    Plan plan;
    auto result = confine(options, plan);
    std::ranges::for_each(plan.notes, notice);
    if (!result) {
        plan.notes.push_back("refused: " + result.error().message);
    }
    if (plan.agent && !plan.notes.empty()) {
        static_cast<void>(plan.agent->call(control::NoteRequest{plan.notes})); // the user has been told
    }
    return result;
}

} // namespace bulkhead::sandbox
