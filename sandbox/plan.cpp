#include "sandbox/plan.h"

#include "base/storage.h"
#include "base/text.h"
#include "policy/decision/exposure.h"
#include "policy/decision/presets.h"
#include "policy/format/typed_name.h"
#include "sandbox/landlock.h"
#include "sandbox/own_rules.h"

#include <sys/prctl.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

Result<> find_layers(const Options &options, Plan &plan) {
    const bool is_chosen = !options.layers.empty();
    const auto wants = [&](const char *layer) { return !is_chosen || std::ranges::count(options.layers, layer) != 0; };
    plan.layers.mounts = wants("mounts");
    std::vector<std::string> &causes = plan.missing_layers;
    if (wants("bpf")) {
        if (auto agent = control::Client::connect()) {
            plan.agent = std::move(*agent);
            plan.layers.bpf = true;
        } else {
            causes.push_back(agent.error().message);
            if (agent.error().code != ENOENT) {
                plan.notes.push_back(agent.error().message);
            }
        }
    }
    if (wants("landlock")) {
        const auto abi = landlock_abi();
        plan.layers.landlock_abi = abi.value_or(0);
        plan.layers.has_scopes = abi && landlock_has_scopes(*abi);
        if (!abi) {
            causes.push_back(abi.error().message);
        }
    }
    if (is_chosen && !causes.empty()) {
        return fail("a chosen layer is missing: {}; change --layers, or leave it out", joined(causes, "; "));
    }
    return {};
}

// With no agent to ask, the outer launcher's variable is all that tells of a sandbox around this one.
std::string outer_project() {
    const char *name = getenv("BULKHEAD_PROJECT");
    return name != nullptr && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ? name : "";
}

Result<policy::Config> load_without_waiting(const std::string &directory) {
    policy::wait_only_for(directory);
    return policy::load_config(directory);
}

Result<> check_member(const policy::Project &project) {
    if (!os::is_member(os::own_credentials(), project.users, project.groups)) {
        return fail("user {} is not among the members of project {} ({}); an administrator can add to its `members`",
                    geteuid(), project.name, project.origin);
    }
    return {};
}

// A sandbox of no project is kept out of every project's roots. The variable is anyone's to set, so it opens only those
// of a project that the user could name.
Result<> read_owners(const Options &options, Plan &plan) {
    plan.project.name = outer_project();
    const bool is_missing = access(options.config_directory.c_str(), F_OK) != 0 && errno == ENOENT;
    if (is_missing && !options.is_config_named && plan.project.name.empty()) {
        return {};
    }
    const auto config = load_without_waiting(options.config_directory);
    auto site = config ? policy::resolve_site(*config) : Failure(config.error());
    if (!site && options.is_config_named && plan.project.name.empty()) {
        return Failure(site.error());
    }
    if (!site) {
        plan.gaps.push_back("projects' roots are not hidden: " + site.error().message);
        return {};
    }
    if (const auto outer = config->find(plan.project.name); !outer || !check_member(**outer)) {
        plan.project.name.clear();
    }
    plan.owners = std::move(site->owners);
    return {};
}

Result<> read_project(const Options &options, Plan &plan) {
    if (const std::string outer = outer_project(); !outer.empty() && outer != options.project) {
        return fail("a confined process cannot change project");
    }
    const policy::Config config = TRY(load_without_waiting(options.config_directory));
    const auto found = config.projects.find(options.project);
    if (found == config.projects.end()) {
        const std::string hint = policy::project_hint(config, options.project);
        return fail("there is no project {} in {}{}", inert(options.project), inert(options.config_directory),
                    hint.empty() ? "; `bulkhead project list` shows those there, and --config names another folder"
                                 : hint);
    }
    const policy::Project &project = found->second;
    TRY(check_member(project));
    for (const policy::Entry &entry : project.entries()) { // its own storage is worth waiting for
        os::insist_on(policy::resolve(entry.path).path);
    }
    policy::Site site = TRY(policy::resolve_site(config));
    plan.project = describe_project(site, project);
    plan.owners = std::move(site.owners);
    std::ranges::move(policy::resolve_for_project(project.entries(), site.resolutions).flaws,
                      std::back_inserter(plan.notes));
    return {};
}

// Nothing can be mounted on a root whose storage hangs, so the whole of that mount is hidden in its place.
Result<> hide_stalled_roots(Plan &plan) {
    for (const policy::Entry &entry : plan.policy.filesystem.entries) {
        os::insist_on(policy::resolve(entry.path).path);
    }
    PathMap<bool> stalled;
    for (const std::string &point : os::stalled_places()) {
        if (plan.owners.is_protected(point) && !plan.owners.root_of(point)) {
            stalled[point] = true;
            plan.gaps.push_back(fmt::format(
                "the storage at {} does not answer, so all of it is hidden, and no root's symlink in it is followed",
                inert(point)));
        }
    }
    if (stalled.empty()) {
        return {};
    }
    policy::Owners owners;
    owners.set_snapshot_names(plan.owners.snapshot_names());
    for (const auto &[path, claim] : plan.owners.roots()) {
        TRY(nearest(stalled, path) != nullptr
                ? Result<>()
                : owners.add_root(claim.project(), {policy::Kind::read_write, path, claim.origin()}));
    }
    for (const auto &[path, unused] : stalled) {
        owners.hide(path, "stalled");
    }
    for (const auto &[path, unused] : plan.owners.partitions()) {
        if (nearest(stalled, path) == nullptr) {
            owners.add_partition(path);
        }
    }
    plan.owners = std::move(owners);
    return {};
}

// Empty if nothing keeps the workload from mounting.
std::string why_no_container(const Options &options, const Plan &plan) {
    if (!plan.agent) {
        return "it needs the agent";
    }
    if (!plan.project.name.empty() && !plan.project.audit && !plan.project.has_containers) {
        return fmt::format("project {} does not include it", plan.project.name);
    }
    if (!plan.project.caller_may_mount) {
        return "the workload around this one lacks it or is in a container, or the agent is of an earlier release";
    }
    return std::ranges::count(options.layers, "landlock") != 0 ? "Landlock forbids mounts; change --layers" : "";
}

void make_way_for_containers(const Options &options, Plan &plan) {
    const bool is_wanted = plan.has_rules ? plan.policy.filesystem.includes(policy::containers_preset)
                                          : plan.project.has_containers && !plan.project.caller_is_nested;
    if (!is_wanted) {
        return;
    }
    if (const std::string cause = why_no_container(options, plan); !cause.empty()) {
        plan.gaps.push_back("preset containers: no container can start, since " + cause);
    } else {
        plan.layers.landlock_abi = 0;
    }
}

void warn_of_spanning_rules(Plan &plan) {
    for (const policy::Entries *entries : {&plan.project.entries, &plan.policy.filesystem.entries}) {
        std::ranges::move(find_spanning_rules(plan.owners, plan.project.name, *entries),
                          std::back_inserter(plan.notes));
    }
}

} // namespace

control::ProjectInfo describe_project(const policy::Site &site, const policy::Project &project) {
    control::ProjectInfo info{.name = project.name, .entries = site.entries_of(project), .views = project.views};
    info.set_mode(project.mode);
    info.has_containers = project.filesystem.includes(policy::containers_preset);
    return info;
}

Result<> make_plan(const Options &options, Plan &plan) {
    TRY(find_layers(options, plan));
    if (plan.agent) {
        plan.project = TRY(plan.agent->call(control::ProjectRequest{options.project}));
    } else if (!options.project.empty()) {
        TRY(read_project(options, plan));
    } else {
        TRY(read_owners(options, plan));
    }
    TRY(add_own_rules(options, plan));
    if (options.is_job_step || plan.policy.filesystem.includes("slurm")) {
        std::ranges::copy(plan.project.job_entries, std::back_inserter(plan.policy.filesystem.entries));
    }
    make_way_for_containers(options, plan);
    warn_of_spanning_rules(plan);
    return plan.agent ? Result<>() : hide_stalled_roots(plan);
}

} // namespace bulkhead::sandbox
