#include "agent/agent.h"

namespace bulkhead::daemon {

std::vector<std::string> Agent::problems() const {
    std::vector<std::string> problems = pods_.problems();
    if (const auto problem = runtime_.problem()) {
        problems.insert(problems.begin(), *problem);
    }
    if (const uint64_t lost = kernel::read_losses(kernel_.programs())[BH_LOST_BINDING]; lost != 0) {
        problems.push_back(fmt::format("{} matched cgroups found no room in the map of bindings", lost));
    }
    if (!configuration_.anchor_error().empty()) {
        problems.push_back(configuration_.anchor_error());
    }
    return problems;
}

void Agent::publish_health() {
    const auto reloads = configuration_.reloads();
    health_.reloads = reloads.taken;
    health_.failed_reloads = reloads.refused;
    health_.is_config_current = reloads.error.empty();
    health_.heartbeat = std::chrono::steady_clock::now();
    health_.has_problems = !problems().empty();
    health_.is_attached = !is_detached_;
    health_.hooks = kernel_.programs().hooks();
    health_.projects = projects_.config().projects.size();
    health_.edges = trees_.edge_count();
    recorder_.set_retention(projects_.config().settings.retention);
}

control::Status Agent::brief_status() const {
    control::Status status{.version = BULKHEAD_VERSION,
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

control::Status Agent::status(bool is_for_root) const {
    const policy::Settings &settings = projects_.config().settings;
    control::Status status = brief_status();
    if (is_for_root) { // they name every project's paths
        status.notes = projects_.site().notes;
    }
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
    if (std::string error = recorder_.store_error(); !error.empty()) {
        status.notes.push_back(std::move(error));
    }
    return status;
}

} // namespace bulkhead::daemon
