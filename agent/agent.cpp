#include "agent/agent.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

namespace bulkhead::daemon {

constexpr auto tick = std::chrono::seconds(2);

Result<> Agent::start() {
    endpoint_ = TRY(metrics::Endpoint::listen(started_with_.metrics_address,
                                              {kernel_.programs(), kernel_.bindings(), registry_, health_}));
    TRY(options_.nri_socket.empty() ? Result<>() : pods_.release_agent());
    TRY(configuration_.start());
    TRY(kernel_.take_over(cgroups_));
    TRY(sandboxes_.match_other_cgroups());
    publish_health();
    TRY(recorder_.start(kernel_.programs()));
    server_ = TRY(control::Server::listen(options_.paths.socket));
    std::ranges::for_each(projects_.site().notes, options_.notice);
    options_.notice(
        fmt::format("enforcing {} projects; metrics on {}", projects_.config().projects.size(), endpoint_.address()));
    options_.tell_supervisor("READY=1");
    return {};
}

void Agent::on_tick() {
    sandboxes_.on_tick();
    sweeper_.on_tick();
    scheduled_.on_tick();
    configuration_.on_tick();
    pods_.on_tick();
    runtime_.on_tick();
    options_.tell_supervisor(problems().empty() ? "WATCHDOG=1\nSTATUS=enforcing"
                                                : "WATCHDOG=1\nSTATUS=NOT fully enforcing; see `bulkhead status`");
}

Result<> Agent::serve(const os::Fd &signals) {
    enum { signal_slot, mounts_slot, sandboxes_slot, runtime_slot, slots };
    const auto settle = [this] {
        pods_.follow_configuration();
        publish_health();
    };
    const auto handler = [&](const control::Caller &caller, std::string_view line) {
        std::string reply = control::encode(answer(caller, line));
        settle();
        return reply;
    };
    auto next_tick = std::chrono::steady_clock::now();
    while (!is_detached_) {
        std::vector<pollfd> fds = server_.wanted();
        fds.insert(fds.begin(), {{signals.get(), POLLIN},
                                 {configuration_.mounts_fd(), POLLPRI},
                                 {sandboxes_.events_fd(), POLLIN},
                                 {runtime_.fd(), POLLIN}});
        if (poll(fds.data(), fds.size(), std::chrono::milliseconds(tick).count()) < 0 && errno != EINTR) {
            return fail_errno("cannot wait for events");
        }
        // All this comes before any answer, so that a command that follows a mount sees its effect.
        if (fds[mounts_slot].revents != 0) {
            configuration_.on_mounts();
        }
        if (signalfd_siginfo signal{};
            fds[signal_slot].revents != 0 && read(signals.get(), &signal, sizeof(signal)) > 0) {
            if (signal.ssi_signo != SIGHUP) {
                options_.notice("stopping; enforcement goes on until `bulkhead detach`");
                return {}; // the socket stays, and tells the gateway and `run` that the programs still enforce
            }
            static_cast<void>(configuration_.reload()); // it reports for itself
        }
        if (fds[sandboxes_slot].revents != 0) {
            sandboxes_.on_events();
        }
        if (fds[runtime_slot].revents != 0) {
            runtime_.on_readable();
        }
        if (const auto now = std::chrono::steady_clock::now(); now >= next_tick) {
            next_tick = now + tick;
            on_tick();
        }
        settle();
        fds.erase(fds.begin(), fds.begin() + slots);
        server_.serve(fds, handler);
    }
    unlink(options_.paths.socket.c_str());
    return {};
}

} // namespace bulkhead::daemon
