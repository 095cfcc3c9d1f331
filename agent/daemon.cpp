#include "agent/daemon.h"

#include "agent/kernel/pins.h"
#include "agent/kernel/self_test.h"
#include "agent/kernel/support.h"
#include "agent/metrics/endpoint.h"
#include "agent/requests/requests.h"
#include "agent/slurm/jobs.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

namespace bulkhead::daemon {
namespace {

constexpr auto tick = std::chrono::seconds(2);

template <typename T> Result<T> advised(Result<T> result) {
    return result ? std::move(result) : Failure(kernel::with_advice(result.error()));
}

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

void publish_state(const Node &node, const kernel::TreeStore &trees, metrics::Health &health) {
    health.heartbeat = std::chrono::steady_clock::now();
    health.has_problems = !problems_of(node).empty();
    health.is_attached = !node.is_detached;
    health.hooks = node.programs.hooks();
    health.projects = node.projects.config().projects.size();
    health.edges = trees.edge_count();
    node.recorder.set_retention(node.projects.config().settings.retention);
}

Result<> serve(Node &node, Server &server, const os::Fd &signals, const std::function<void()> &publish) {
    const auto handler = [&](const Caller &caller, std::string_view line) {
        const auto request = control::decode_request(line);
        std::string reply = control::encode(request ? answer(node, caller, *request) : Failure(request.error()));
        publish();
        return reply;
    };
    auto next_tick = std::chrono::steady_clock::now();
    while (!node.is_detached) {
        std::vector<pollfd> fds = server.wanted();
        fds.insert(fds.begin(), {{signals.get(), POLLIN},
                                 {node.configuration.mounts_fd(), POLLPRI},
                                 {node.sandboxes.events_fd(), POLLIN},
                                 {node.pods.fd(), POLLIN}});
        if (poll(fds.data(), fds.size(), std::chrono::milliseconds(tick).count()) < 0 && errno != EINTR) {
            return fail_errno("cannot wait for events");
        }
        // All this comes before any answer, so that a command that follows a mount sees its effect.
        if (fds[1].revents != 0) {
            node.configuration.on_mounts();
        }
        if (signalfd_siginfo signal{}; fds[0].revents != 0 && read(signals.get(), &signal, sizeof(signal)) > 0) {
            if (signal.ssi_signo != SIGHUP) {
                node.options.notice("stopping; enforcement goes on until `bulkhead detach`");
                break;
            }
            static_cast<void>(node.configuration.reload()); // it reports for itself
        }
        if (fds[2].revents != 0) {
            node.sandboxes.on_events();
        }
        if (fds[3].revents != 0) {
            node.pods.on_readable();
        }
        if (const auto now = std::chrono::steady_clock::now(); now >= next_tick) {
            next_tick = now + tick;
            node.sandboxes.on_tick();
            sweep_jobs(node);
            node.workloads.on_tick();
            node.configuration.on_tick();
            node.pods.on_tick();
            node.options.tell_supervisor(problems_of(node).empty()
                                             ? "WATCHDOG=1\nSTATUS=enforcing"
                                             : "WATCHDOG=1\nSTATUS=NOT fully enforcing; see `bulkhead status`");
        }
        publish();
        fds.erase(fds.begin(), fds.begin() + 4);
        server.serve(fds, handler);
    }
    if (node.is_detached) { // or the socket tells the gateway and `run` that the programs may still enforce
        unlink(node.options.socket.c_str());
    }
    return {};
}

} // namespace

Result<> run(const Options &options, const policy::Settings &settings) {
    if (geteuid() != 0) {
        return fail("the agent must run as root");
    }
    const os::Fd signals = TRY(catch_signals());
    os::allow_many_descriptors();
    TRY(options.nri_socket.empty() ? Result<>() : join_node_namespaces());
    const auto cgroups = TRY(os::Cgroups::find(TRY(os::read_mounts())));
    const auto pins = TRY(kernel::Pins::lock());
    auto programs = TRY(advised(kernel::Programs::load({settings.conceal, &pins})));

    audit::Labels labels;
    metrics::Health health{};
    kernel::TreeStore trees(programs, TRY(kernel::EdgeMap::open(programs)));
    Sandboxes sandboxes(programs, trees, labels, cgroups);
    Workloads workloads(programs, trees, labels);
    Projects projects(programs, trees, labels,
                      {{options.config_directory + "/agent.yaml", options.config_directory + "/projects"},
                       options.state_directory,
                       options.socket});
    Configuration configuration({options, programs, cgroups, projects, sandboxes, health});
    Pods pods({options, programs, cgroups, projects, workloads, configuration, labels, health});
    Recorder recorder(options, labels, health);
    const auto endpoint = TRY(metrics::Endpoint::listen(settings.metrics_address, {programs, labels, health}));
    Node node{options,
              settings,
              pins,
              programs,
              cgroups,
              labels,
              projects,
              sandboxes,
              workloads,
              configuration,
              pods,
              recorder,
              LaunchLog(options.notice),
              endpoint.address()};

    // The previous agent's programs, if any, enforce from the same maps until ours have passed.
    TRY(options.nri_socket.empty() ? Result<>() : pods.release_agent());
    TRY(configuration.start());
    TRY(advised(programs.attach()));
    TRY(advised(kernel::self_test(programs, cgroups)));
    TRY(programs.take_over(pins));
    TRY(configuration.match_existing_cgroups());

    const auto publish = [&] {
        pods.follow_reload();
        publish_state(node, trees, health);
    };
    publish();
    TRY(recorder.start(programs));
    Server server = TRY(Server::listen(options.socket));
    std::ranges::for_each(projects.site().notes, options.notice);
    options.notice(
        fmt::format("enforcing {} projects; metrics on {}", projects.config().projects.size(), endpoint.address()));
    options.tell_supervisor("READY=1");
    return serve(node, server, signals, publish);
}

} // namespace bulkhead::daemon
