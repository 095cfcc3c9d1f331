#include "agent/daemon.h"

#include "agent/agent.h"

#include <sys/signalfd.h>

#include <csignal>

namespace bulkhead::daemon {
namespace {

// Before any thread starts, so that all of them inherit the mask.
Result<os::Fd> catch_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    os::Fd fd(signalfd(-1, &signals, SFD_CLOEXEC));
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    if (!fd || sigprocmask(SIG_BLOCK, &signals, nullptr) != 0) {
        return fail_errno("cannot catch signals");
    }
    return fd;
}

} // namespace

config::Overrides Options::overrides() const {
    config::Overrides overrides{.metrics_address = metrics_address};
    if (!nri_socket.empty()) {
        overrides.guard.assign(kubernetes::pod_cgroups.begin(), kubernetes::pod_cgroups.end());
    }
    return overrides;
}

Result<> run(const Options &options, const policy::Settings &settings) {
    if (geteuid() != 0) {
        return fail("the agent must run as root");
    }
    const os::Fd signals = TRY(catch_signals());
    os::allow_many_descriptors();
    TRY(options.nri_socket.empty() ? Result<>() : kubernetes::join_node_namespaces());
    auto cgroups = TRY(os::MountedCgroups::find(TRY(os::read_mounts())));
    const auto enforcement = TRY(kernel::Enforcement::prepare(settings.conceal));
    Agent agent(options, settings, cgroups, *enforcement);
    TRY(agent.start());
    return agent.serve(signals);
}

} // namespace bulkhead::daemon
