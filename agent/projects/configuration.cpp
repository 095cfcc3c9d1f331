#include "agent/projects/configuration.h"

#include "agent/projects/last_good.h"
#include "base/text.h"
#include "policy/folder/project_edit.h"

#include <fnmatch.h>
#include <malloc.h>

#include <algorithm>

namespace bulkhead::daemon {
namespace {

void add_overrides(const Overrides &overrides, policy::Settings &settings) {
    settings.guard.insert(settings.guard.end(), overrides.guard.begin(), overrides.guard.end());
    if (!overrides.metrics_address.empty()) {
        settings.metrics_address = overrides.metrics_address;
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

Result<policy::Settings> read_settings_to_start(const policy::AgentPaths &paths, const Overrides &overrides) {
    auto config = policy::load_config(paths.config_directory);
    const auto saved = config ? fail("") : load_last_good(paths.state_directory, paths.config_directory);
    policy::Settings settings = TRY(saved ? policy::parse_config(*saved) : std::move(config)).settings;
    add_overrides(overrides, settings);
    return settings;
}

Configuration::Configuration(Projects &projects, const os::Cgroups &cgroups, Overrides overrides,
                             std::function<Result<>()> match_cgroups, Notice notice)
    : projects_(projects), cgroups_(cgroups), overrides_(std::move(overrides)),
      match_cgroups_(std::move(match_cgroups)), notice_(std::move(notice)),
      follower_(projects.agent().config_directory,
                {[this](const policy::ConfigFiles &files) { return apply(files); },
                 [&projects] { return projects.config().discovered; }},
                notice_) {}

Result<> Configuration::check_agent_is_free(const policy::Config &config) const {
    const std::string own = TRY(cgroups_.of_process(getpid()));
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
    if (overrides_.guard.empty() && covers(config.settings.guard) && !covers(config.settings.exempt.cgroups)) {
        return fail("guard covers the agent's own cgroup {}; list that under exempt", inert(own));
    }
    return {};
}

Result<> Configuration::apply(const policy::ConfigFiles &files) {
    expected_ = {};
    policy::Config config = TRY(policy::parse_config(files));
    TRY(check_agent_is_free(config));
    add_overrides(overrides_, config.settings);
    TRY(is_running_ ? config.check_complete() : Result<>()); // projects would vanish from under their workloads
    const std::vector<std::string> &warnings = projects_.config().warnings;
    const std::set<std::string> warned(warnings.begin(), warnings.end());
    const bool patterns_differ = patterns_of(config) != patterns_of(projects_.config());
    Watcher watcher = TRY(Watcher::start());
    TRY(projects_.switch_to(std::move(config)));
    watcher_ = std::move(watcher);

    for (const std::string &warning : projects_.config().warnings) {
        if (!warned.contains(warning)) {
            notice_(warning);
        }
    }
    must_match_ |= patterns_differ && is_running_;
    const auto matched = must_match_ ? match_cgroups_() : Result<>();
    must_match_ = !matched;
    anchor_error_ = matched ? "" : matched.error().message;
    announce(save_last_good(projects_.agent().state_directory, files));
    return {};
}

void Configuration::announce(const Result<> &saved) const {
    if (!saved) {
        notice_("a restart will need a good config folder: " + saved.error().message);
    }
    for (const auto &listener : listeners_) {
        listener();
    }
}

Result<> Configuration::start() {
    auto result = reload();
    if (!result) {
        if (const auto saved = load_last_good(projects_.agent().state_directory, projects_.agent().config_directory)) {
            result = apply(*saved);
        }
        malloc_trim(0); // as after a reload
    }
    is_running_ = true;
    return result;
}

Result<const policy::Project *> Configuration::find(const std::string &name) {
    if (!projects_.find(name)) {
        static_cast<void>(reload_if_changed()); // it reports for itself
    }
    return projects_.find(name);
}

Result<const policy::Project *> Configuration::match(const policy::Matcher &matches) {
    if (policy::matching_project(projects_.config(), matches).value_or(nullptr) == nullptr) {
        static_cast<void>(reload_if_changed());
    }
    return policy::matching_project(projects_.config(), matches);
}

Result<> Configuration::expect_root(const std::string &project, const std::string &path) {
    expected_ = {};
    // Each `project` command, on any node, replaces a name. An edit in place is seen at the next look.
    TRY(follower_.reload_if_names_changed());
    policy::ConfigFiles files = TRY(policy::read_own_file(projects_.agent().config_directory, project));
    if (!follower_.is_in_force(files.path_of(files.texts.begin()->first)) || !anchor_error_.empty()) {
        return fail("the project's file is not the one in force");
    }
    TRY(projects_.find_room(project, path));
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
    if (auto added = projects_.add_root(std::move(grown)); !added) {
        anchor_again();
        return added;
    }
    follower_.took(files.path_of(name), version);
    announce(amend_last_good(projects_.agent().state_directory, files));
    return {};
}

void Configuration::anchor_again() {
    auto anchored = projects_.anchor();
    malloc_trim(0); // two generations were in memory
    anchored = anchored && must_match_ ? match_cgroups_() : anchored;
    must_match_ &= !anchored;
    const std::string error =
        anchored ? "" : "cannot follow a changed path, mount or cgroup: " + anchored.error().message;
    if (std::exchange(anchor_error_, error) != error && !anchored) {
        notice_(error);
    }
}

void Configuration::on_mounts() {
    if (watcher_.mounts_changed(projects_.site())) {
        anchor_again();
    }
}

void Configuration::on_tick() {
    if (watcher_.paths_changed(projects_.site()) || !anchor_error_.empty()) {
        anchor_again();
    }
    follower_.on_tick();
}

} // namespace bulkhead::daemon
