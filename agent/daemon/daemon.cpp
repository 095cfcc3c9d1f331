#include "agent/daemon/daemon.h"

#include "agent/daemon/denial_log.h"
#include "agent/daemon/requests.h"
#include "agent/daemon/watcher.h"
#include "agent/kernel/bindings.h"
#include "agent/kernel/pins.h"
#include "agent/kernel/self_test.h"
#include "agent/kernel/support.h"
#include "agent/metrics/endpoint.h"
#include "policy/text.h"

#include <fnmatch.h>
#include <sys/resource.h>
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
    os::Fd fd(signalfd(-1, &signals, SFD_CLOEXEC));
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGHUP);
    if (!fd || sigprocmask(SIG_BLOCK, &signals, nullptr) != 0) {
        return fail_errno("cannot catch signals");
    }
    return fd;
}

void allow_many_connections() {
    if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

Result<> check_agent_is_free(const policy::Config &config) {
    const std::string own = TRY(os::cgroup_of_process(getpid()));
    const auto covers = [&](const std::vector<std::string> &patterns) {
        return std::ranges::any_of(patterns, [&](const std::string &pattern) {
            return own != "/" &&
                   fnmatch(pattern.c_str(), own.c_str(), FNM_PATHNAME | FNM_NOESCAPE | FNM_LEADING_DIR) == 0;
        });
    };
    for (const auto &[name, project] : config.projects) {
        if (covers(project.match.cgroups)) {
            return fail("{}: match.cgroups covers the agent's own cgroup {}", project.origin, inert(own));
        }
    }
    if (covers(config.settings.guard) && !covers(config.settings.exempt.cgroups)) {
        return fail("guard covers the agent's own cgroup {}; list that under exempt", inert(own));
    }
    return {};
}

Result<> match_existing_cgroups(const Node &node) {
    for (const std::string &path : node.cgroups.descendants("/")) {
        const auto cgroup = node.cgroups.open(path);
        if (!cgroup || node.sandboxes.contains(cgroup->id)) {
            continue;
        }
        if (auto matched = kernel::match_patterns(node.programs, *cgroup); !matched && matched.error().code != ENOENT) {
            return matched;
        }
    }
    return {};
}

void anchor_again(Node &node, const Options &options) {
    const auto anchored = node.projects.anchor();
    const std::string error = anchored ? "" : "cannot follow a changed path or mount: " + anchored.error().message;
    if (std::exchange(node.anchor_error, error) != error && !anchored) {
        options.notice(error);
    }
}

Result<> serve(Node &node, Server &server, Watcher &watcher, const os::Fd &signals, const Options &options) {
    const auto handler = [&](const Caller &caller, std::string_view line) {
        const auto request = control::decode_request(line);
        return control::encode(request ? answer(node, caller, *request) : Failure(request.error()));
    };
    auto next_tick = std::chrono::steady_clock::now();
    while (!node.is_detached) {
        std::vector<pollfd> fds = server.wanted();
        fds.insert(fds.begin(),
                   {{signals.get(), POLLIN}, {watcher.mounts_fd(), POLLPRI}, {node.sandboxes.events_fd(), POLLIN}});
        if (poll(fds.data(), fds.size(), std::chrono::milliseconds(tick).count()) < 0 && errno != EINTR) {
            return fail_errno("cannot wait for events");
        }
        if (fds[0].revents != 0) {
            options.notice("stopping; enforcement goes on until `bulkhead detach`");
            break;
        }
        bool is_stale = fds[1].revents != 0 && watcher.mounts_changed();
        if (fds[2].revents != 0) {
            node.sandboxes.on_events();
        }
        if (const auto now = std::chrono::steady_clock::now(); now >= next_tick) {
            next_tick = now + tick;
            node.sandboxes.on_tick();
            is_stale |= watcher.paths_changed() || !node.anchor_error.empty();
        }
        // Before any answer, so that a command that follows a mount sees its effect.
        if (is_stale) {
            anchor_again(node, options);
        }
        server.serve(fds, handler);
    }
    unlink(options.socket.c_str());
    return {};
}

} // namespace

Result<> run(Options options) {
    if (geteuid() != 0) {
        return fail("the agent must run as root");
    }
    const os::Fd signals = TRY(catch_signals());
    allow_many_connections();
    const auto cgroups = TRY(os::Cgroups::find(TRY(os::read_mounts())));
    TRY(check_agent_is_free(options.config));
    const auto pins = TRY(kernel::Pins::lock());
    const policy::Settings settings = options.config.settings;
    auto programs = TRY(advised(kernel::Programs::load({settings.conceal, count_patterns(options.config), &pins})));

    audit::Labels labels;
    std::atomic<uint64_t> unwritten_lines = 0;
    kernel::TreeStore trees(programs);
    Sandboxes sandboxes(programs, trees, labels, cgroups);
    Watcher watcher = TRY(Watcher::start(options.config));
    OwnFiles own_files{
        {options.config_directory + "/agent.yaml", options.config_directory + "/projects", options.state_directory},
        options.socket};
    Projects projects(programs, trees, labels, std::move(options.config), std::move(own_files));
    const auto endpoint = TRY(metrics::Endpoint::listen(settings.metrics_address, {programs, labels, unwritten_lines}));
    Node node{pins, programs, cgroups, labels, projects, sandboxes, LaunchLog(options.notice), endpoint.address()};

    // The previous agent's programs, if any, enforce from the same maps until ours have passed.
    TRY(programs.set_patterns(TRY(projects.patterns())));
    TRY(projects.anchor());
    TRY(advised(programs.attach()));
    TRY(advised(kernel::self_test(programs, cgroups)));
    TRY(programs.take_over(pins));
    TRY(match_existing_cgroups(node));

    const std::jthread log = TRY(start_denial_log(programs, labels, options.log_denial, unwritten_lines));
    Server server = TRY(Server::listen(options.socket));
    std::ranges::for_each(projects.site().notes, options.notice);
    options.notice(
        fmt::format("enforcing {} projects; metrics on {}", projects.config().projects.size(), endpoint.address()));
    return serve(node, server, watcher, signals, options);
}

} // namespace bulkhead::daemon
