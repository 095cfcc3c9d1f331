#include "sandbox/launch.h"

#include "base/text.h"
#include "policy/folder/resolve.h"
#include "sandbox/landlock.h"
#include "sandbox/mounts.h"
#include "sandbox/namespace.h"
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
        const MountPlan mounts = TRY(plan_the_mounts());
        TRY(judge_gaps());
        if (plan_.layers.mounts) {
            TRY(apply_mounts(mounts));
            TRY(enter_again(directory, mounts));
        }
        TRY(drop_privileges());
        return restrict();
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

    // The project's paths are the agent's, so they are taken before the views and then moved.
    Result<> take_project() {
        const control::ProjectInfo &project = plan_.project;
        territory_.zones = zones_of(plan_.owners, project.name);
        has_project_set_ = !options_.project.empty() && !project.caller_is_nested;
        const RuleSet rules = policy::compile_rules(project.entries);
        if (has_project_set_) {
            territory_.sets.push_back(rules);
            // A Landlock ruleset cannot grow. Beside the agent it takes in the partitioned directories
            // whole, so that a root made later is reachable, and leaves the projects in them to bpf.
            for (const std::string &directory : project.partitions) {
                territory_.sets.back()[directory] = {policy::read_write_rights, "partitioned"};
            }
        }
        std::vector<std::string> view_origins;
        std::ranges::transform(project.views, std::back_inserter(view_origins), &policy::View::origin);
        append(plan_.gaps, find_gaps(plan_.layers, project.entries, view_origins));
        if (plan_.layers.mounts && !project.views.empty()) {
            Territory owned{.zones = territory_.zones};
            TRY(follow_bind_mounts(owned)); // while the roots can still be seen
            territory_.zones = std::move(owned.zones);
            views_ = TRY(mount_views(project.views, rules, plan_.gaps));
            apply_views(territory_, views_);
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
        own_ = std::move(resolved.entries);
        Entries unviewed = own_; // beneath a view, a path is not what the configuration means by it
        std::erase_if(unviewed, [&](const policy::Entry &entry) {
            return entry.kind == policy::Kind::deny || is_viewed(entry.path);
        });
        TRY(plan_.project.audit ? Result<>() : plan_.owners.check_entries(plan_.project.name, unviewed));
        territory_.sets.push_back(policy::compile_rules(own_));
        append(plan_.gaps, find_gaps(plan_.layers, own_));
        return {};
    }

    [[nodiscard]] bool is_viewed(std::string_view path) const {
        return std::ranges::any_of(views_, [&](const Alias &view) { return policy::is_within(path, view.target); });
    }

    static RuleSet with_private(const Entries &entries) {
        return policy::compile_rules(policy::with_private_mounted(entries));
    }

    // A project grants its sandboxes any private tmpfs. A sandbox must list the project's.
    Result<MountPlan> plan_the_mounts() {
        if (!plan_.layers.mounts) {
            return MountPlan();
        }
        MountGoals goals{territory_, {}, mounts_enforce()};
        for (const Entries *entries : {&plan_.project.entries, &own_}) {
            for (const policy::Entry &entry : *entries) {
                if (is_private(entry)) {
                    goals.private_paths.emplace(entry.path, policy::read_write_rights).first->second &=
                        policy::rights_at(with_private(*entries), entry.path);
                }
            }
        }
        if (goals.enforces) {
            TRY(follow_bind_mounts(goals.territory));
            if (inherits_directory()) {
                plan_.gaps.emplace_back(
                    "without the agent, an inherited descriptor of a directory leads around the mounts");
            }
        } else {
            goals.territory.zones.clear();
        }
        if (plan_.has_rules) {
            territory_.sets.back() = with_private(own_);
        }
        for (auto &[path, rights] : goals.private_paths) {
            if (plan_.has_rules && goals.enforces) {
                rights &= policy::rights_at(territory_.sets.back(), path);
            }
        }
        MountPlan mounts = plan_mounts(goals, type_on_disk);
        append(plan_.gaps, mounts.gaps);
        for (const auto &[path, mount] : mounts.mounts) {
            if (mount.kind == PlannedMount::Kind::fresh) {
                private_paths_.insert(path);
            }
        }
        return mounts;
    }

    Result<> judge_gaps() {
        append(plan_.gaps, find_ownership_gaps(plan_.layers, territory_));
        if (plan_.project.audit) {
            (plan_.agent ? plan_.notes : plan_.gaps)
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
            directory.empty() || is_viewed(directory) || policy::nearest(mounts.mounts, directory)->first != "/";
        if (is_covered && chdir(directory.c_str()) != 0) {
            plan_.notes.push_back(fail_errno("starting in /, not in {}", inert(directory)).value().message);
            if (chdir("/") != 0) {
                return fail_errno("cannot enter /");
            }
        }
        return {};
    }

    Result<> bind_through_agent() {
        control::ConfineRequest request{options_.project, options_.session, plan_.has_rules};
        RuleSet rules = plan_.has_rules ? territory_.sets.back() : RuleSet();
        for (const std::string &path : private_paths_) {
            rules.emplace(path, policy::Rule{policy::rights_at(rules, path), "private"});
        }
        std::vector<os::Fd> held;
        for (const auto &[path, rule] : rules) {
            auto [fd, beneath] = TRY(os::open_nearest(path));
            request.rules.push_back({fd.get(), std::move(beneath), rule.rights, rule.pinned, rule.origin,
                                     private_paths_.contains(path), path});
            held.push_back(std::move(fd));
        }
        TRY(plan_.agent->call(request));
        return {};
    }

    Result<> restrict() {
        for (const std::string &path : has_project_set_ ? private_paths_ : std::set<std::string>()) {
            territory_.sets.front()[path] = {policy::read_write_rights, "private"};
        }
        // Opened before the binding, which would record a look at a partitioned directory.
        std::vector<os::Fd> rulesets;
        if (plan_.layers.landlock_abi != 0 && !plan_.project.audit) {
            for (const RuleSet &rules : territory_.sets) {
                rulesets.push_back(TRY(landlock_ruleset(plan_.layers.landlock_abi, rules)));
            }
        }
        if (plan_.agent) {
            TRY(bind_through_agent());
        }
        for (const os::Fd &ruleset : rulesets) {
            TRY(landlock_restrict(ruleset));
        }
        return {};
    }

    const Options &options_;
    Plan &plan_;
    Territory territory_; // the project's set, if it has one here, and then the sandbox's
    bool has_project_set_ = false;
    Entries own_;
    std::vector<Alias> views_;
    std::set<std::string> private_paths_;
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

Result<> confine_self(const Options &options, const std::function<void(std::string_view)> &notice) {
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
