// The agent's parts over a kernel in memory, and a config folder with the projects p and q.
#pragma once

#include "agent/kubernetes/pods.h"
#include "agent/requests/launches.h"
#include "agent/requests/manual_bindings.h"
#include "agent/requests/questions.h"
#include "agent/slurm/jobs.h"
#include "agent/slurm/sweeper.h"
#include "tests/unit/fake_kernel.h"
#include "tests/unit/helpers.h"

namespace bulkhead::daemon {

struct Parts {
    FakeKernel &kernel;
    policy::AgentPaths paths;
    policy::Follower::Patience patience;
    std::vector<std::string> log;
    Notice notice = [this](std::string_view line) { log.emplace_back(line); };

    maps::Registry registry;
    maps::TreeStore trees{kernel.edges};
    maps::Publisher publisher{trees, kernel.edges, kernel.generations};
    Sandboxes sandboxes{kernel.cgroups, kernel.bindings, kernel.handover, trees, registry};
    ScheduledWorkloads scheduled{kernel.bindings, kernel.handover, trees, registry};
    Projects projects{kernel.locator, kernel.handover, publisher, registry, paths};
    Configuration configuration{projects, kernel.cgroups, {}, [this] { return sandboxes.match_other_cgroups(); },
                                notice,   patience};
    Jobs jobs{kernel.cgroups, kernel.locator, registry, projects, configuration, scheduled};
    Sweeper sweeper{kernel.cgroups, sandboxes, scheduled};
    Pods pods{kernel.cgroups, kernel.locator, registry, projects, configuration, scheduled, notice};
    Launches launches{kernel.cgroups, kernel.bindings, kernel.locator, registry, projects, sandboxes};
    ManualBindings manual{kernel.cgroups, kernel.bindings, registry, sandboxes, scheduled};
    Questions questions{kernel.cgroups, kernel.bindings, registry, projects};
};

struct FakeNode : testing::Test {
    FakeNode() { restart(); }

    void restart() {
        agent.reset();
        agent.reset(
            new Parts{kernel, {folder / "config", folder / "state", folder / "socket"}, patience}); // an aggregate
        must(agent->configuration.start());
    }

    // Starts a process there, whose pid is also its socket.
    Asker process_in(const std::string &cgroup, uid_t uid = 0) {
        kernel.cgroups.make(cgroup);
        kernel.cgroups.processes[++last_pid] = cgroup;
        return again({{last_pid, last_pid, {uid, uid}}});
    }
    [[nodiscard]] Asker again(const Asker &asker) const {
        return {asker.caller, must(kernel.bindings.peer_of(asker.caller.socket))};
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
    policy::Follower::Patience patience{{}, {}};
    FakeKernel kernel;
    std::unique_ptr<Parts> agent;
    pid_t last_pid = 1 << 24; // above any real one
};

} // namespace bulkhead::daemon
