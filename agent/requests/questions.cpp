#include "agent/requests/questions.h"

#include "agent/audit/denial_json.h"
#include "agent/workloads/record.h"

namespace bulkhead::daemon {
namespace {

constexpr int64_t rows_per_page = 2000; // searched, so that no caller holds the agent for long

void add_rule_sets(const audit::SandboxLabels &labels, const bh_subject &subject, policy::Question &question) {
    for (const auto &set : labels.sets) {
        const bool is_grants = (subject.flags & BH_GRANTS) != 0 && &set == labels.sets.data();
        policy::RuleSet &rules = is_grants ? question.grants : question.sandboxes.emplace_back();
        for (const auto &[origin, path, rights] : set) {
            rules[path] = {rights, origin};
        }
    }
}

Result<> add_process(const Node &node, pid_t pid, policy::Question &question) {
    const os::Cgroup cgroup = TRY(node.cgroups.open(TRY(os::cgroup_of_process(pid))));
    const bh_subject subject = TRY(kernel::read_binding(node.programs, cgroup)).effective;
    const std::string project = node.labels.project(subject.project);
    if ((subject.flags & (BH_BOUND | BH_GUARD)) == 0) {
        return fail("process {} is not confined", pid);
    }
    if ((subject.flags & BH_BROKEN) != 0) {
        return fail("process {} is denied everything: {}", pid, policy::remedy("bad_binding", "", "", "", ""));
    }
    if (!question.project.empty() && question.project != project) {
        return fail("process {} is not in that project", pid);
    }
    question.project = project;
    const auto labels = node.labels.sandbox(TRY(holder_of(node, pid)));
    if (!labels->pod.empty()) {
        return fail("process {} is in a pod, whose paths are its own; use `why --denial`", pid);
    }
    if ((subject.flags & BH_BOUND) == 0 && !project.empty()) {
        return fail("process {} is Slurm's own, and is kept only out of other projects' roots", pid);
    }
    add_rule_sets(*labels, subject, question);
    return {};
}

} // namespace

Result<uint64_t> holder_of(const Node &node, pid_t pid) {
    return labelled_ancestor(node.labels, node.cgroups, TRY(os::cgroup_of_process(pid)));
}

std::vector<std::string> problems_of(const Node &node) {
    std::vector<std::string> problems = node.pods.problems();
    if (const uint64_t lost = kernel::read_losses(node.programs)[BH_LOST_BINDING]; lost != 0) {
        problems.push_back(fmt::format("{} matched cgroups found no room in the map of bindings", lost));
    }
    if (!node.configuration.anchor_error().empty()) {
        problems.push_back(node.configuration.anchor_error());
    }
    return problems;
}

control::Status brief_status_of(const Node &node) {
    control::Status status{.version = BULKHEAD_VERSION,
                           .hooks = node.programs.hooks(),
                           .projects = node.projects.config().projects.size(),
                           .conceal = node.started_with.conceal,
                           .metrics_address = node.metrics_address,
                           .problems = problems_of(node),
                           .config_directory = node.options.config_directory,
                           .state_directory = node.options.state_directory,
                           .reload_error = node.configuration.reload_error()};
    status.enforcing = status.problems.empty();
    return status;
}

control::Status status_of(const Node &node, bool is_for_root) {
    const policy::Config &config = node.projects.config();
    control::Status status = brief_status_of(node);
    if (is_for_root) { // they name every project's paths
        status.notes = node.projects.site().notes;
    }
    size_t conflicts = 0;
    for (const auto &[cgroup, binding] : kernel::all_bindings(node.programs)) {
        status.bindings += kernel::is_bound(binding) ? 1 : 0;
        conflicts += binding.matched == BH_CONFLICT ? 1 : 0;
    }
    if (conflicts != 0) {
        status.notes.push_back(fmt::format("{} cgroups match two projects, and are denied everything", conflicts));
    }
    if (config.settings.conceal != status.conceal ||
        config.settings.metrics_address != node.started_with.metrics_address) {
        status.notes.emplace_back("the change of conceal or metrics_address takes a restart of the agent");
    }
    if (std::string error = node.recorder.store_error(); !error.empty()) {
        status.notes.push_back(std::move(error));
    }
    return status;
}

Result<control::DenialPage> own_denials(const Node &node, const Caller &caller, const kernel::Peer &peer,
                                        int64_t after) {
    const bool is_root = caller.credentials.uid == 0 && !peer.is_confined();
    node.recorder.catch_up(std::chrono::milliseconds(is_root ? 2000 : 20));
    control::DenialPage page{.reached = after};
    if (after < 0 || after > INT64_MAX - rows_per_page) {
        return page;
    }
    // Cgroup ids start again with each boot.
    const audit::Filter filter{.since = peer.is_confined() ? audit::time_since_boot(0) : audit::Time()};
    const uint64_t cgroup = (peer.subject.flags & BH_OWNERSHIP) != 0 ? TRY(holder_of(node, caller.pid)) : peer.cgroup;
    const auto add = [&](audit::Denial denial) {
        if (peer.is_confined() ? denial.cgroup == cgroup : denial.uid == caller.credentials.uid) {
            denial.owner_project.clear();
            page.lines.push_back(audit::json_line(denial));
        }
    };
    const std::string path = audit::store_path(node.options.state_directory);
    after = std::max(after, TRY(audit::first_stored_id(path)) - 1);
    page.reached = TRY(audit::read_store(path, filter, {after, after + rows_per_page}, add));
    page.is_last = page.reached < after + rows_per_page;
    return page;
}

// The cgroup must still exist: one that has ended has lost its binding, and would pass for unconfined.
Result<control::CallerInfo> describe_cgroup(const Node &node, uint64_t id) {
    const os::Cgroup cgroup = TRY(node.cgroups.open(id));
    const kernel::Peer peer{id, TRY(kernel::read_binding(node.programs, cgroup)).effective};
    const auto labels = node.labels.sandbox(labelled_ancestor(node.labels, node.cgroups, cgroup.path));
    TRY(node.cgroups.open(id));
    if (!peer.is_confined() || (peer.subject.flags & BH_BROKEN) != 0 || labels->sets.size() != peer.subject.sandboxes) {
        return control::CallerInfo{.is_confined = peer.is_confined()};
    }
    policy::Question question;
    add_rule_sets(*labels, peer.subject, question);
    return control::CallerInfo{true, node.labels.project(peer.subject.project), std::move(question.sandboxes)};
}

Result<policy::Explanation> explain(const Node &node, const control::WhyRequest &request) {
    policy::Question question = request.question;
    if (request.pid != 0) {
        TRY(add_process(node, request.pid, question));
    }
    return policy::explain(node.projects.config(), node.projects.site(), question);
}

} // namespace bulkhead::daemon
