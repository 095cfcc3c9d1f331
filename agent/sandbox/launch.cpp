#include "agent/sandbox/launch.h"

#include "agent/sandbox/landlock.h"
#include "policy/resolve.h"
#include "policy/text.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

std::vector<std::string> gaps_of(const Plan &plan, const policy::Entries &own,
                                 const std::vector<policy::RuleSet> &sets) {
    std::vector<std::string> views;
    std::ranges::transform(plan.project.views, std::back_inserter(views), &policy::View::origin);
    std::vector<std::string> gaps;
    for (const auto &more : {find_gaps(plan.layers, plan.project.entries, views), find_gaps(plan.layers, own),
                             find_ownership_gaps(plan.layers, plan.owners, plan.project.name, sets)}) {
        std::ranges::copy_if(more, std::back_inserter(gaps),
                             [&](const auto &gap) { return std::ranges::count(gaps, gap) == 0; });
    }
    return gaps;
}

// A ruleset cannot grow. Beside the agent it takes in the partitioned directories whole, so that a
// root made later is reachable, and leaves the projects in them to the bpf layer.
policy::RuleSet project_rules(const control::ProjectInfo &project) {
    policy::RuleSet rules = policy::compile_rules(project.entries);
    for (const std::string &directory : project.partitions) {
        rules[directory] = {policy::read_write_rights, "partitioned"};
    }
    return rules;
}

Result<> bind_through_agent(control::Client &agent, const Options &options, const policy::RuleSet *rules) {
    // Each rule holds a descriptor for a moment, but the command gets the limit it was given.
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);

    control::ConfineRequest request{options.project, options.session, rules != nullptr};
    std::vector<os::Fd> held;
    for (const auto &[path, rule] : rules != nullptr ? *rules : policy::RuleSet()) {
        auto [fd, beneath] = TRY(os::open_nearest(path));
        request.rules.push_back({fd.get(), std::move(beneath), rule.rights, rule.pinned, rule.origin});
        held.push_back(std::move(fd));
    }
    TRY(agent.call(request));
    setrlimit(RLIMIT_NOFILE, &limit);
    return {};
}

Result<> apply_layers(Plan &plan, const Options &options, const std::vector<policy::RuleSet> &sets) {
    // Opened before the binding, which would record a look at a partitioned directory.
    std::vector<os::Fd> rulesets;
    if (plan.layers.landlock_abi != 0 && !plan.project.audit) {
        for (const policy::RuleSet &rules : sets) {
            rulesets.push_back(TRY(landlock_ruleset(plan.layers.landlock_abi, rules)));
        }
    }
    if (plan.agent) {
        TRY(bind_through_agent(*plan.agent, options, plan.has_rules ? &sets.back() : nullptr));
    }
    for (const os::Fd &ruleset : rulesets) {
        TRY(landlock_restrict(ruleset));
    }
    return {};
}

} // namespace

Result<> confine_self(const Options &options, const std::function<void(std::string_view)> &notice) {
    Plan plan = TRY(make_plan(options));
    std::ranges::for_each(plan.notes, notice);
    std::ranges::for_each(plan.policy.warnings, notice);
    // First, so that paths are reached as the command will reach them.
    TRY(assume(plan.identity));

    std::vector<policy::RuleSet> sets;
    if (!options.project.empty()) {
        sets.push_back(project_rules(plan.project));
    }
    policy::Entries own;
    if (plan.has_rules) {
        auto resolved =
            TRY(policy::resolve_for_sandbox(plan.policy.filesystem.with_presets(), plan.policy.hard_requirement));
        std::ranges::for_each(resolved.notes, notice);
        own = std::move(resolved.entries);
        TRY(plan.owners.check_entries(plan.project.name, own));
        sets.push_back(policy::compile_rules(own));
    }

    std::vector<std::string> gaps = gaps_of(plan, own, sets);
    if (plan.project.audit) {
        gaps = {fmt::format("project {} is in audit mode: nothing is refused", plan.project.name)};
    }
    if (plan.policy.hard_requirement && !gaps.empty() && !(plan.project.audit && plan.agent)) {
        return fail("hard_requirement cannot be met:\n  {}", joined(gaps, "\n  "));
    }
    std::ranges::for_each(gaps, notice);
    TRY(apply_layers(plan, options, sets));

    if (plan.policy.umask) {
        umask(*plan.policy.umask);
    }
    if (!plan.project.name.empty()) {
        setenv("BULKHEAD_PROJECT", plan.project.name.c_str(), 1);
    } else if (plan.agent) {
        unsetenv("BULKHEAD_PROJECT");
    }
    return {};
}

} // namespace bulkhead::sandbox
