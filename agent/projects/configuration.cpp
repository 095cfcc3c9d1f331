#include "agent/projects/configuration.h"

#include "agent/kernel/bindings.h"
#include "agent/kubernetes/pod.h"
#include "agent/projects/last_good.h"
#include "base/text.h"
#include "policy/folder/project_edit.h"

#include <fnmatch.h>
#include <malloc.h>

#include <algorithm>

namespace bulkhead::daemon {
namespace {

constexpr int rest_per_look = 20; // a large or remote folder takes at most this share of the time

Result<> check_agent_is_free(const policy::Config &config, bool is_released) {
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
    if (!is_released && covers(config.settings.guard) && !covers(config.settings.exempt.cgroups)) {
        return fail("guard covers the agent's own cgroup {}; list that under exempt", inert(own));
    }
    return {};
}

void add_options(const Options &options, policy::Settings &settings) {
    if (!options.nri_socket.empty()) {
        settings.guard.insert(settings.guard.end(), kubernetes::pod_cgroups.begin(), kubernetes::pod_cgroups.end());
    }
    if (!options.metrics_address.empty()) {
        settings.metrics_address = options.metrics_address;
    }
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
    config = saved ? policy::parse_config(*saved) : std::move(config);
    if (config) {
        add_options(options, config->settings);
    }
    return config;
}

std::string Configuration::names_version() const {
    return policy::version_of(parts_.options.config_directory + "/projects");
}

policy::Fingerprint Configuration::fingerprint() const {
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
    TRY(check_agent_is_free(config, !parts_.options.nri_socket.empty()));
    add_options(parts_.options, config.settings);
    if (config.is_incomplete && is_running_) { // its projects would vanish from under their workloads
        return fail("a template's directory cannot be listed: {}", joined(config.warnings, "; "));
    }
    const std::vector<std::string> &warnings = parts_.projects.config().warnings;
    const std::set<std::string> warned(warnings.begin(), warnings.end());
    const bool patterns_differ = patterns_of(config) != patterns_of(parts_.projects.config());
    Watcher watcher = TRY(Watcher::start());
    TRY(parts_.projects.switch_to(std::move(config)));
    watcher_ = std::move(watcher);

    for (const std::string &warning : parts_.projects.config().warnings) {
        if (!warned.contains(warning)) {
            parts_.options.notice(warning);
        }
    }
    must_match_ |= patterns_differ && is_running_;
    const auto matched = must_match_ ? match_existing_cgroups() : Result<>();
    must_match_ = !matched;
    anchor_error_ = matched ? "" : matched.error().message;
    keep_for_restart(save_last_good(parts_.options.state_directory, files));
    return {};
}

void Configuration::keep_for_restart(const Result<> &saved) const {
    if (!saved) {
        parts_.options.notice("a restart will need a good config folder: " + saved.error().message);
    }
}

Result<> Configuration::expect_root(const std::string &project, const std::string &path) {
    expected_ = {};
    // Each `project` command, on any node, replaces a name. An edit in place is seen at the next look.
    if (names_version() != names_read_) {
        TRY(reload_if_changed());
    }
    policy::ConfigFiles files = TRY(policy::read_own_file(parts_.options.config_directory, project));
    const auto read = read_.find(files.path_of(files.texts.begin()->first));
    if (read == read_.end() || read->second != policy::version_of(read->first) || !reload_error_.empty() ||
        !anchor_error_.empty()) {
        return fail("the project's file is not the one in force");
    }
    TRY(parts_.projects.find_room(project, path));
    TRY(policy::add_root(files, project, path));
    expected_ = std::move(files);
    return {};
}

Result<> Configuration::add_root(const std::string &project, const std::string &path) {
    const policy::ConfigFiles files = std::exchange(expected_, {});
    if (files.texts.empty()) {
        return fail("no root is expected");
    }
    const auto &[name, text] = *files.texts.begin();
    const std::string version = policy::version_of(files.path_of(name));
    policy::Project grown = TRY(policy::parse_project(TRY(policy::parse_yaml(text, files.path_of(name)))));
    if (TRY(policy::read_own_file(files.directory, project)) != files || grown.roots.back().path != path) {
        return fail("the project's file is not as expected");
    }
    if (auto added = parts_.projects.add_root(std::move(grown)); !added) {
        anchor_again();
        return added;
    }
    read_[files.path_of(name)] = pending_[files.path_of(name)] = version;
    names_read_ = names_version();
    parts_.health.reloads++;
    keep_for_restart(amend_last_good(parts_.options.state_directory, files));
    return {};
}

Result<> Configuration::start() {
    auto result = reload();
    if (!result) {
        if (const auto saved = load_last_good(parts_.options.state_directory, parts_.options.config_directory)) {
            result = apply(*saved);
        }
        malloc_trim(0); // as after a reload
    }
    is_running_ = true;
    return result;
}

Result<> Configuration::reload() {
    expected_ = {};
    names_read_ = names_version();
    read_ = pending_ = fingerprint(); // first, so that a change made during the reload is seen
    auto result = [&]() -> Result<> {
        return apply(TRY(policy::read_config_files(parts_.options.config_directory)));
    }();
    malloc_trim(0); // two configurations were in memory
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
    std::string names = names_version();
    if (fingerprint() != read_) {
        return reload();
    }
    names_read_ = std::move(names);
    return reload_error_.empty() ? Result<>() : fail("{}", reload_error_);
}

void Configuration::anchor_again() {
    auto anchored = parts_.projects.anchor();
    malloc_trim(0); // two generations were in memory
    anchored = anchored && must_match_ ? match_existing_cgroups() : anchored;
    must_match_ &= !anchored;
    const std::string error =
        anchored ? "" : "cannot follow a changed path, mount or cgroup: " + anchored.error().message;
    if (std::exchange(anchor_error_, error) != error && !anchored) {
        parts_.options.notice(error);
    }
}

void Configuration::on_mounts() {
    if (watcher_.mounts_changed(parts_.projects.site())) {
        anchor_again();
    }
}

// The folder is polled, since inotify hears nothing of another machine's writes.
void Configuration::on_tick() {
    if (watcher_.paths_changed(parts_.projects.site()) || !anchor_error_.empty()) {
        anchor_again();
    }
    const auto start = std::chrono::steady_clock::now();
    if (start < next_look_) {
        return;
    }
    const policy::Fingerprint seen = fingerprint();
    next_look_ = start + (std::chrono::steady_clock::now() - start) * rest_per_look;
    // It must look the same twice: half of a file can be valid, and allow more than the whole.
    if (std::exchange(pending_, seen) == seen && seen != read_) {
        static_cast<void>(reload()); // it reports for itself
    }
}

} // namespace bulkhead::daemon
