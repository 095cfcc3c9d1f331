// Answers `bulkhead run`: tells it of its project, and then confines it.
#pragma once

#include "agent/projects/name_service.h"
#include "agent/server/permissions.h"
#include "agent/workloads/sandboxes.h"

namespace bulkhead::daemon {

// `project` is what project_for() gives the requester.
class SandboxService {
  public:
    SandboxService(const os::Cgroups &cgroups, const maps::Bindings &bindings, maps::Locator &locator,
                   const maps::Registry &registry, Projects &projects, Sandboxes &sandboxes, NameService &names)
        : cgroups_(cgroups), bindings_(bindings), locator_(locator), registry_(registry), projects_(projects),
          sandboxes_(sandboxes), names_(names) {}

    Result<api::ProjectInfo> describe(const Requester &requester, const policy::Project *project) const;
    Result<> start_launcher(const Requester &requester, const policy::Project *project, bool has_relay);
    Result<> confine(const Requester &requester, const policy::Project *project, const api::ConfineRequest &request);

  private:
    [[nodiscard]] bool is_unconfined_root(const Requester &requester) const;
    Result<NewSandbox> new_sandbox(const Requester &requester, const policy::Project *project);
    Result<os::Cgroup> cgroup_of(const Requester &requester) const;
    Result<compile::Location> locate(const Requester &requester, const api::FdRule &rule, bool is_private,
                                     const NewSandbox &sandbox);
    Result<NewSandbox> with_users_grants(const policy::Project &project, uid_t user, NewSandbox outer);
    [[nodiscard]] bool may_name(const policy::Project *project, const std::string &path) const;
    Result<> add_rule(const Requester &requester, const api::FdRule &rule, const policy::Project *project,
                      NewSandbox &sandbox);

    const os::Cgroups &cgroups_;
    const maps::Bindings &bindings_;
    maps::Locator &locator_;
    const maps::Registry &registry_;
    Projects &projects_;
    Sandboxes &sandboxes_;
    NameService &names_;
};

// Repeats in the agent's log what launchers tell their users. Any user can write here, so it is rate-limited.
class LaunchLog {
  public:
    explicit LaunchLog(Notice notice) : notice_(std::move(notice)) {}

    void add(const Caller &caller, std::string_view line);

  private:
    Notice notice_;
    std::chrono::steady_clock::time_point window_end_;
    std::map<uid_t, unsigned> lines_in_window_;
};

} // namespace bulkhead::daemon
