#include "agent/daemon/configuration.h"

#include "agent/daemon/last_good.h"
#include "agent/kernel/bindings.h"
#include "policy/text.h"

#include <fnmatch.h>

#include <algorithm>

namespace bulkhead::daemon {
namespace {

constexpr int rest_per_look = 20; // a large or remote folder takes at most this share of the time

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

auto patterns_of(const policy::Config &config) {
    std::map<std::string, std::vector<std::string>> patterns = {{"/guard", config.settings.guard},
                                                                {"/exempt", config.settings.exempt.cgroups}};
    for (const auto &[name, project] : config.projects) {
        if (!project.match.cgroups.empty()) {
            patterns[name] = project.match.cgroups;
        }
    }
    return patterns;
}

} // namespace

Result<policy::Config> read_config_to_start(const Options &options) {
    auto config = policy::load_config(options.config_directory);
    const auto saved = config ? fail("") : load_last_good(options.state_directory, options.config_directory);
    return saved ? policy::parse_config(*saved) : config;
}

std::string Configuration::fingerprint() const {
    return policy::config_fingerprint(parts_.options.config_directory, parts_.projects.config().discovered);
}

Result<> Configuration::match_existing_cgroups() const {
    for (const std::string &path : parts_.cgroups.descendants("/")) {
        const auto cgroup = parts_.cgroups.open(path);
        if (!cgroup || parts_.sandboxes.contains(cgroup->id)) {
            continue;
        }
        if (auto matched = kernel::match_patterns(parts_.programs, *cgroup);
            !matched && matched.error().code != ENOENT) {
            return matched;
        }
    }
    return {};
}

Result<> Configuration::apply(const policy::ConfigFiles &files) {
    policy::Config config = TRY(policy::parse_config(files));
    TRY(check_agent_is_free(config));
    if (config.is_incomplete && is_running_) { // its projects would vanish from under their workloads
        return fail("a template's directory cannot be listed: {}", joined(config.warnings, "; "));
    }
    const std::vector<std::string> warned = parts_.projects.config().warnings;
    const bool patterns_differ = patterns_of(config) != patterns_of(parts_.projects.config());
    Watcher watcher = TRY(Watcher::start(config));
    TRY(parts_.projects.switch_to(std::move(config)));
    watcher_ = std::move(watcher);

    for (const std::string &warning : parts_.projects.config().warnings) {
        if (std::ranges::count(warned, warning) == 0) {
            parts_.options.notice(warning);
        }
    }
    must_match_ |= patterns_differ && is_running_;
    const auto matched = must_match_ ? match_existing_cgroups() : Result<>();
    must_match_ = !matched;
    anchor_error_ = matched ? "" : matched.error().message;
    if (const auto saved = save_last_good(parts_.options.state_directory, files); !saved) {
        parts_.options.notice("a restart will need a good config folder: " + saved.error().message);
    }
    return {};
}

Result<> Configuration::start() {
    auto result = reload();
    const auto saved =
        result ? fail("") : load_last_good(parts_.options.state_directory, parts_.options.config_directory);
    result = saved ? apply(*saved) : result;
    is_running_ = true;
    return result;
}

Result<> Configuration::reload() {
    read_ = pending_ = fingerprint(); // first, so that a change made during the reload is seen
    const auto files = policy::read_config_files(parts_.options.config_directory);
    auto result = files ? apply(*files) : Failure(files.error());
    (result ? parts_.health.reloads : parts_.health.failed_reloads)++;
    parts_.health.is_config_current = result.has_value();
    const std::string error = result ? "" : result.error().message;
    if (std::exchange(reload_error_, error) != error) {
        parts_.options.notice(result ? "the config folder is in force again"
                                     : "the config folder is not taken: " + error);
    }
    return result;
}

Result<> Configuration::reload_if_changed() {
    if (fingerprint() != read_) {
        return reload();
    }
    return reload_error_.empty() ? Result<>() : fail("{}", reload_error_);
}

void Configuration::anchor_again() {
    auto anchored = parts_.projects.anchor();
    anchored = anchored && must_match_ ? match_existing_cgroups() : anchored;
    must_match_ &= !anchored;
    const std::string error =
        anchored ? "" : "cannot follow a changed path, mount or cgroup: " + anchored.error().message;
    if (std::exchange(anchor_error_, error) != error && !anchored) {
        parts_.options.notice(error);
    }
}

void Configuration::on_mounts() {
    if (watcher_.mounts_changed()) {
        anchor_again();
    }
}

// The folder is polled, since inotify hears nothing of another machine's writes.
void Configuration::on_tick() {
    if (watcher_.paths_changed() || !anchor_error_.empty()) {
        anchor_again();
    }
    const auto start = std::chrono::steady_clock::now();
    if (start < next_look_) {
        return;
    }
    const std::string seen = fingerprint();
    next_look_ = start + (std::chrono::steady_clock::now() - start) * rest_per_look;
    // It must look the same twice: half of a file can be valid, and allow more than the whole.
    if (std::exchange(pending_, seen) == seen && seen != read_) {
        static_cast<void>(reload()); // it reports for itself
    }
}

} // namespace bulkhead::daemon
