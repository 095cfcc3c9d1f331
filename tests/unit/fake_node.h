// The agent's parts over a kernel in memory, and a config folder with the projects p and q.
#pragma once

#include "agent/server/manual_bindings.h"
#include "agent/server/policy_queries.h"
#include "agent/server/sandbox_service.h"
#include "agent/workloads/jobs.h"
#include "agent/workloads/pods.h"
#include "agent/workloads/sweeper.h"
#include "tests/unit/fake_kernel.h"
#include "tests/unit/helpers.h"

namespace bulkhead::daemon {

struct Parts {
    FakeKernel &kernel;
    site::AgentPaths paths;
    config::Debounce debounce;
    std::vector<std::string> log;
    Notice notice = [this](std::string_view line) { log.emplace_back(line); };

    maps::Registry registry;
    maps::TreeStore trees{kernel.edges};
    maps::Publisher publisher{trees, kernel.edges, kernel.generations};
    Sandboxes sandboxes{kernel.cgroups, kernel.bindings, kernel.pinned_store, trees, registry};
    ScheduledWorkloads scheduled{kernel.bindings, kernel.pinned_store, trees, registry};
    Projects projects{kernel.locator, kernel.pinned_store, publisher, registry, paths};
    Configuration configuration{projects, kernel.cgroups, {}, [this] { return sandboxes.match_other_cgroups(); },
                                notice,   debounce};
    Tickets tickets;
    Jobs jobs{kernel.cgroups, kernel.locator, registry, projects, configuration, scheduled, tickets};
    Sweeper sweeper{kernel.cgroups, sandboxes, scheduled};
    Pods pods{kernel.cgroups, kernel.locator, registry, projects, configuration, scheduled, notice};
    SandboxService sandbox_service{kernel.cgroups, kernel.bindings, kernel.locator,       registry,
                                   projects,       sandboxes,       configuration.names()};
    ManualBindings manual{kernel.cgroups, kernel.bindings, registry, sandboxes, scheduled};
    PolicyQueries policy_queries{kernel.cgroups, kernel.bindings, registry, projects};
};

struct FakeNode : testing::Test {
    FakeNode() { restart(); }

    void restart() {
        agent.reset();
        agent.reset(
            new Parts{kernel, {folder / "config", folder / "state", folder / "socket"}, debounce}); // an aggregate
        must(agent->configuration.start());
    }

    // Starts a process there, whose pid is also its socket.
    Requester process_in(const std::string &cgroup, uid_t uid = 0) {
        kernel.cgroups.make(cgroup);
        kernel.cgroups.processes[++last_pid] = cgroup;
        return again({{last_pid, last_pid, {uid, uid}}});
    }
    [[nodiscard]] Requester again(const Requester &requester) const {
        return {requester.caller, must(kernel.bindings.peer_of(requester.caller.socket))};
    }

    [[nodiscard]] std::string owner_of(const std::string &path) const {
        return agent->registry.project(agent->publisher.owner_at(FakeLocator::at(path)));
    }
    [[nodiscard]] bh_binding binding_of(const std::string &cgroup) const {
        return must(kernel.bindings.read(must(kernel.cgroups.open(cgroup)))).own;
    }
    [[nodiscard]] std::string project_of(const std::string &cgroup) const {
        return agent->registry.project(binding_of(cgroup).project);
    }

    Folder folder{{"config/projects/p.yaml", "name: p\nroots: [/d/p]\nmembers: {users: [1000]}\n"
                                             "match: {slurm_accounts: [p], kubernetes: [{namespace: p}]}\n"
                                             "filesystem_policy: {include: [], read_write: ['/scratch/${JOB_ID}']}"},
                  {"config/projects/q.yaml", "{name: q, roots: [/d/q], filesystem_policy: {include: []}}"}};
    config::Debounce debounce{{}, {}};
    FakeKernel kernel;
    std::unique_ptr<Parts> agent;
    pid_t last_pid = 1 << 24; // above any real one
};

} // namespace bulkhead::daemon
