#include "agent/agent.h"
#include "base/text.h"

#include <algorithm>

namespace bulkhead::daemon {

std::vector<std::string> Agent::problems() const {
    std::vector<std::string> problems = pods_.problems();
    if (const auto problem = runtime_.problem()) {
        problems.insert(problems.begin(), *problem);
    }
    const maps::Overflow overflow = kernel_.bindings().overflow();
    if (overflow.cgroups != 0) {
        problems.push_back(fmt::format("{} matched cgroups are not bound, and those of a project are denied "
                                       "everything: the map of bindings is full, or they are {} or more levels deep",
                                       overflow.cgroups, int{BH_MAX_CGROUP_LEVEL}));
    }
    if (overflow.is_unrecorded) {
        problems.emplace_back("the kernel had no room to record some matched cgroups, so they and all that were made "
                              "between them are denied everything; make room, and restart the agent");
    }
    if (missed_runs_ != 0) {
        problems.push_back(fmt::format("the kernel has skipped {} runs of the programs, so calls may have gone "
                                       "unchecked; upgrade the kernel, or restart the agent to count anew",
                                       missed_runs_));
    }
    for (const std::string &error :
         {configuration_.sync_error(), own_pod_error_, boot_files_.error(), access_recorder_.store_error()}) {
        if (!error.empty()) {
            problems.push_back(error);
        }
    }
    std::ranges::move(projects_.problems(), std::back_inserter(problems));
    std::ranges::move(machine_.problems(), std::back_inserter(problems));
    return problems;
}

std::vector<std::string> Agent::describe_stalls(bool is_for_root) const {
    constexpr size_t most_named = 10;
    std::vector<std::string> lines;
    for (const std::string &place : stalled_) {
        std::vector<std::string> roots;
        const PathMap<policy::Owners::Claim> &all = projects_.site().owners.roots();
        if (const auto *above = nearest(all, place)) {
            roots.push_back(quote(above->first));
        }
        for (auto root = all.lower_bound(place + "/");
             root != all.end() && is_within(root->first, place) && roots.size() <= most_named; ++root) {
            roots.push_back(roots.size() < most_named ? quote(root->first) : "and more");
        }
        lines.push_back(fmt::format("the storage at {} does not answer", quote(place)));
        lines.back() +=
            is_for_root && !roots.empty() ? "; these roots keep the rules that they had: " + joined(roots, ", ") : "";
    }
    return lines;
}

void Agent::publish_health() {
    const auto reloads = configuration_.reloads();
    health_.reloads = reloads.applied;
    health_.failed_reloads = reloads.refused;
    health_.is_config_current = reloads.error.empty();
    health_.heartbeat = std::chrono::steady_clock::now();
    std::vector<std::string> found = problems();
    health_.has_problems = !found.empty();
    health_.is_attached = !is_detached_;
    health_.hooks = kernel_.programs().hooks();
    health_.projects = projects_.config().projects.size();
    health_.set_stalled(stalled_);
    health_.edges = trees_.edge_count();
    recorder_.set_retention(projects_.config().settings.retention);
    access_recorder_.set_retention(projects_.config().settings.record_retention);
    if (!reloads.error.empty()) {
        found.push_back("the last good configuration is in force: " + reloads.error);
    }
    recorder_.set_report({.projects = static_cast<int64_t>(projects_.config().projects.size()),
                          .version = BULKHEAD_VERSION,
                          .configuration = configuration_.digest(),
                          .problems = joined(found, "; ")});
}

api::Status Agent::brief_status() const {
    api::Status status{.version = BULKHEAD_VERSION,
                       .hooks = kernel_.programs().hooks(),
                       .projects = projects_.config().projects.size(),
                       .conceal = started_with_.conceal,
                       .metrics_address = endpoint_.address(),
                       .problems = problems(),
                       .config_directory = options_.paths.config_directory,
                       .state_directory = options_.paths.state_directory,
                       .reload_error = configuration_.reloads().error};
    status.enforcing = status.problems.empty();
    return status;
}

api::Status Agent::status(bool is_for_root) const {
    const policy::Settings &settings = projects_.config().settings;
    api::Status status = brief_status();
    if (is_for_root) { // they name every project's paths
        for (const auto &[project, note] : projects_.site().notes) {
            status.notes.push_back(note);
        }
        std::ranges::copy(projects_.site().unjoined, std::back_inserter(status.notes));
        std::ranges::copy(projects_.site().flaws, std::back_inserter(status.notes));
        std::ranges::move(describe_skipped(projects_.config()), std::back_inserter(status.notes));
        size_t hidden = 0;
        for (const auto &[file, each] : projects_.config().hidden) {
            hidden += each.roots.size();
        }
        if (hidden != 0) {
            status.notes.push_back(fmt::format("removed roots that stay hidden: {}; `bulkhead check {}` lists them",
                                               hidden, quote(status.config_directory)));
        }
    }
    std::ranges::move(describe_stalls(is_for_root), std::back_inserter(status.notes));
    if (const std::string pending = configuration_.reloads().pending; !pending.empty()) {
        status.notes.push_back("the config folder is not taken yet: " + pending);
    }
    if (!state_warning_.empty()) {
        status.notes.push_back(state_warning_);
    }
    const api::KernelFeatures &features = kernel_.programs().features();
    status.fast_paths = features.fast_paths;
    status.absent_hooks = features.absent_hooks;
    status.unknown_hooks = features.unknown_hooks;
    std::ranges::move(features.notes(), std::back_inserter(status.notes));
    size_t conflicts = 0;
    for (const auto &[cgroup, binding] : kernel_.bindings().all()) {
        status.bindings += maps::is_bound(binding) ? 1 : 0;
        conflicts += binding.matched == BH_CONFLICT ? 1 : 0;
    }
    if (conflicts != 0) {
        status.notes.push_back(fmt::format("{} cgroups match two projects, and are denied everything", conflicts));
    }
    if (settings.conceal != status.conceal || settings.metrics_address != started_with_.metrics_address) {
        status.notes.emplace_back("the change of conceal or metrics_address takes a restart of the agent");
    }
    if (const std::string error = recorder_.store_error(); !error.empty()) {
        status.notes.push_back(error);
    }
    return status;
}

} // namespace bulkhead::daemon
