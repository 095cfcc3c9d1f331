#include "sandbox/launch.h"

#include "base/text.h"
#include "policy/folder/resolve.h"
#include "sandbox/draft.h"
#include "sandbox/landlock.h"
#include "sandbox/mounts.h"
#include "sandbox/namespace.h"
#include "sandbox/snapshots.h"
#include "sandbox/views.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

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

// Its steps are in the order of run().
class Launch {
  public:
    Launch(const Options &options, Plan &plan) : options_(options), plan_(plan) {}

    Result<> run() {
        std::error_code deleted;
        const std::string directory = std::filesystem::current_path(deleted);
        if (plan_.project.caller_is_nested || (options_.project.empty() && !plan_.agent)) {
            plan_.project.entries.clear();
            plan_.project.views.clear();
        }
        TRY(assume(plan_.identity));
        TRY(enter_namespace());
        TRY(take_project());
        TRY(take_policy());
        const MountPlan mounts = plan_the_mounts();
        std::vector<RuleSet> landlock = draft_.landlock_sets();
        TRY(judge_gaps(landlock));
        if (plan_.layers.mounts) {
            TRY(apply_mounts(mounts));
            TRY(enter_again(directory, mounts));
        }
        TRY(drop_privileges());
        return restrict(std::move(landlock), draft_.confinement(mounts));
    }

  private:
    [[nodiscard]] bool mounts_enforce() const { return !plan_.layers.bpf && !plan_.project.audit; }

    Result<> enter_namespace() {
        const bool is_chosen = !options_.layers.empty();
        Layers &layers = plan_.layers;
        layers.mounts &= is_chosen || mounts_enforce() || !plan_.project.views.empty() ||
                         std::ranges::any_of(plan_.project.entries, is_private) ||
                         std::ranges::any_of(plan_.policy.filesystem.entries, is_private);
        if (!layers.mounts) {
            return {};
        }
        const auto tried =
            plan_.project.caller_is_bound ? fail("a confined process cannot mount") : try_mount_namespace();
        if (tried) {
            return enter_mount_namespace();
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
        if (plan_.layers.mounts && mounts_enforce()) {
            node_mounts_ = policy::Mounts(TRY(os::read_mounts()));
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
        TRY(plan_.agent || plan_.project.audit ? Result<>() : refuse_foreign(resolved.entries));
        append(plan_.gaps, find_gaps(plan_.layers, resolved.entries));
        draft_.own = std::move(resolved.entries);
        return {};
    }

    // As the agent would.
    Result<> refuse_foreign(const Entries &entries) const {
        const policy::Subject subject = draft_.subject(node_mounts_);
        for (const policy::Entry &entry : entries) {
            if (entry.from_preset || entry.kind == policy::Kind::deny) {
                continue;
            }
            if (const auto verdict = decide(node_, subject, {policy::Action::inspect, entry.path}); verdict.refuses()) {
                return points_into(entry, *verdict.standing.owner);
            }
        }
        return {};
    }

    [[nodiscard]] bool is_viewed(std::string_view path) const {
        return std::ranges::any_of(draft_.views,
                                   [&](const policy::View &view) { return is_within(path, view.target); });
    }

    MountPlan plan_the_mounts() {
        if (!plan_.layers.mounts) {
            return {};
        }
        if (mounts_enforce() && inherits_directory()) {
            plan_.gaps.emplace_back(
                "without the agent, an inherited descriptor of a directory leads around the mounts");
        }
        MountPlan mounts = draft_.plan_mounts(mounts_enforce() ? &node_ : nullptr, type_on_disk);
        append(plan_.gaps, mounts.gaps);
        return mounts;
    }

    Result<> judge_gaps(const std::vector<RuleSet> &landlock) {
        append(plan_.gaps, find_ownership_gaps(plan_.layers, plan_.owners, plan_.project.name, landlock));
        if (plan_.project.audit) {
            (plan_.agent && !plan_.policy.hard_requirement ? plan_.notes : plan_.gaps)
                .push_back(fmt::format("project {} is in audit mode: nothing is refused", plan_.project.name));
        }
        if (plan_.policy.hard_requirement && !plan_.gaps.empty()) {
            return fail("hard_requirement cannot be met:\n  {}", joined(plan_.gaps, "\n  "));
        }
        append(plan_.notes, plan_.gaps);
        return {};
    }

    // The old working directory lies beneath whatever was mounted over it.
    Result<> enter_again(const std::string &directory, const MountPlan &mounts) {
        const bool is_covered =
            directory.empty() || is_viewed(directory) || nearest(mounts.mounts, directory)->first != "/";
        if (is_covered && chdir(directory.c_str()) != 0) {
            plan_.notes.push_back(fail_errno("starting in /, not in {}", inert(directory)).value().message);
            if (chdir("/") != 0) {
                return fail_errno("cannot enter /");
            }
        }
        return {};
    }

    Result<> bind_through_agent(const policy::Confinement &confinement) {
        const RuleSet &private_directories = confinement.mounts.private_directories;
        control::ConfineRequest request{options_.project, options_.session, plan_.has_rules, {}, confinement.mounts};
        std::vector<os::Fd> held;
        for (const auto &[path, rule] : plan_.has_rules ? confinement.sandboxes.back() : private_directories) {
            auto [fd, beneath] = TRY(os::open_nearest(path));
            request.rules.push_back({fd.get(), std::move(beneath), rule.rights, rule.is_protected, rule.origin,
                                     private_directories.contains(path), path});
            held.push_back(std::move(fd));
        }
        TRY(plan_.agent->call(request));
        return {};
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
        if (plan_.layers.landlock_abi != 0 && !plan_.project.audit) {
            for (RuleSet &rules : landlock) {
                open_snapshots_to_bpf(rules);
                rulesets.push_back(TRY(landlock_ruleset(plan_.layers.landlock_abi, rules)));
            }
        }
        if (plan_.agent) {
            TRY(bind_through_agent(confinement));
        }
        for (const os::Fd &ruleset : rulesets) {
            TRY(landlock_restrict(ruleset));
        }
        return {};
    }

    const Options &options_;
    Plan &plan_;
    Draft draft_{plan_.project};
    policy::Mounts node_mounts_; // read only where the mounts enforce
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
