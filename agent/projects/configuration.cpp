#include "agent/projects/configuration.h"

#include "agent/projects/last_good.h"
#include "base/storage.h"
#include "base/text.h"
#include "policy/folder/independence.h"
#include "policy/format/losses.h"

#include <fnmatch.h>
#include <malloc.h>

#include <algorithm>
#include <set>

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

uint64_t digest_of(const policy::ConfigFiles &files) {
    uint64_t sum = 0;
    for (const auto &[name, text] : files.texts) {
        sum += policy::digest_of_file(name, text);
    }
    return sum;
}

uint64_t digest_of(const policy::Config &part) {
    uint64_t sum = 0;
    for (const auto &[name, project] : part.projects) {
        sum += project.digest;
    }
    for (const auto &[file, hidden] : part.hidden) {
        sum += hidden.digest;
    }
    return sum;
}

} // namespace

Result<policy::Settings> read_settings_to_start(const policy::AgentPaths &paths, const Overrides &overrides) {
    const auto settings_in = [](policy::ConfigFiles files) -> Result<policy::Settings> {
        std::erase_if(files.texts, [](const auto &file) { return file.first != "agent.yaml"; });
        return TRY(policy::parse_config(files)).settings;
    };
    const auto files = os::watched([&] { return policy::read_config_files(paths.config_directory); });
    auto config = files ? os::watched([&] { return policy::parse_config(*files); }) : Failure(files.error());
    const auto saved = config && files->has_projects_directory
                           ? fail("")
                           : load_last_good(paths.state_directory, paths.config_directory);
    policy::Settings settings = saved ? TRY(settings_in(*saved)) : TRY(std::move(config)).settings;
    add_overrides(overrides, settings);
    return settings;
}

Configuration::Configuration(Projects &projects, const os::Cgroups &cgroups, Overrides overrides,
                             std::function<Result<>()> match_cgroups, Notice notice,
                             policy::Follower::Patience patience)
    : projects_(projects), cgroups_(cgroups), overrides_(std::move(overrides)),
      match_cgroups_(std::move(match_cgroups)), notice_(std::move(notice)),
      follower_(projects.agent().config_directory,
                {std::bind_front(&Configuration::apply, this), std::bind_front(&Projects::discovered, &projects),
                 std::bind_front(&Configuration::find_losses, this), std::bind_front(&Configuration::parse_edits, this),
                 std::bind_front(&Configuration::apply_edits, this)},
                notice_, patience) {}

Result<policy::Config> Configuration::parse(const policy::ConfigFiles &files) const {
    return os::watched([&] { return policy::parse_config(files, projects_.discovered()); });
}

std::vector<std::string> Configuration::find_losses(const policy::ConfigFiles &files,
                                                    const policy::Config &config) const {
    std::vector<std::string> losses;
    if (is_running_) {
        losses = policy::find_losses(projects_.config(), config);
    } else if (last_good_ && last_good_->texts != files.texts) {
        losses = policy::find_losses(parse(*last_good_).value_or(policy::Config()), config);
    }
    for (const std::string &guard : overrides_.guard) { // which no file has
        std::erase(losses, fmt::format("the guard {} of agent.yaml", guard));
    }
    return losses;
}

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

Result<> Configuration::apply(const policy::ConfigFiles &files, policy::Config config) {
    TRY(check_agent_is_free(config));
    add_overrides(overrides_, config.settings);
    const std::vector<std::string> &warnings = projects_.config().warnings;
    std::set<std::string> warned(warnings.begin(), warnings.end());
    warned.insert(projects_.site().flaws.begin(), projects_.site().flaws.end());
    warned.insert(projects_.site().problems.begin(), projects_.site().problems.end());
    const bool patterns_differ = patterns_of(config) != patterns_of(projects_.config()) ||
                                 config.settings.unmatched_jobs != projects_.config().settings.unmatched_jobs;
    const std::vector<std::string> job_patterns = projects_.job_patterns();
    Watcher watcher = TRY(Watcher::start());
    TRY(projects_.switch_to(std::move(config)));
    watcher_ = std::move(watcher);
    digest_ = digest_of(files);

    for (const auto *lines : {&projects_.config().warnings, &projects_.site().flaws, &projects_.site().problems}) {
        for (const std::string &line : *lines) {
            if (!warned.contains(line)) {
                notice_(line);
            }
        }
    }
    finish_change((patterns_differ || job_patterns != projects_.job_patterns()) && is_running_,
                  save_last_good(projects_.agent().state_directory, files));
    return {};
}

Result<policy::Change> Configuration::parse_edits(const policy::Edits &edits) const {
    if (!anchor_error_.empty() || !is_saved_) {
        return policy::bears_on_more("a configuration that is not wholly in force, or not saved");
    }
    return policy::parse_change(projects_.config(), edits);
}

Result<> Configuration::apply_edits(const policy::Edits &edits, const policy::Change &change) {
    if (!check_agent_is_free(change.after)) {
        return policy::bears_on_more("the agent");
    }
    policy::Revision revision = TRY(projects_.revise(change));
    TRY(projects_.amend(revision));
    digest_ += digest_of(change.after) - digest_of(change.before);
    policy::Config &before = revision.before.config;
    static_cast<void>(policy::check_projects(before, projects_.config())); // for its warnings
    for (const std::string &line : revision.after.config.warnings) {
        if (std::ranges::count(before.warnings, line) == 0) {
            notice_(line);
        }
    }
    finish_change(patterns_of(change.before) != patterns_of(change.after),
                  amend_last_good(projects_.agent().state_directory, edits));
    return {};
}

Result<> Configuration::vouch_for(const policy::Versions &read, const policy::Edits &edits) const {
    for (const auto &[name, version] : read) {
        if (!follower_.is_in_force(name, version)) {
            return fail("{} is not the file in force", inert(name));
        }
    }
    const policy::Revision revision = TRY(projects_.revise(TRY(parse_edits(edits))));
    return policy::may_expose_a_root(projects_.whole(), revision) ? policy::bears_on_more("who can read a root")
                                                                  : Result<>();
}

void Configuration::finish_change(bool patterns_differ, const Result<> &saved) {
    must_match_ |= patterns_differ;
    const auto matched = must_match_ ? match_cgroups_() : Result<>();
    must_match_ = !matched;
    anchor_error_ = matched ? "" : matched.error().message;
    if (is_saved_ = saved.has_value(); !saved) {
        notice_("a restart will need a good config folder: " + saved.error().message);
    }
    for (const auto &listener : listeners_) {
        listener();
    }
}

Result<> Configuration::start() {
    const policy::AgentPaths &paths = projects_.agent();
    os::remove_unfinished_replacements(paths.state_directory);
    if (auto saved = load_last_good(paths.state_directory, paths.config_directory)) {
        last_good_ = std::move(*saved);
    }
    auto result = follower_.start(last_good_.value_or(policy::ConfigFiles()));
    if (!result && last_good_) {
        auto config = parse(*last_good_);
        result = config ? apply(*last_good_, std::move(*config)) : Failure(config.error());
    }
    if (!result && result.error().code == ENOSPC) {
        const auto files = last_good_
                               ? *last_good_
                               : TRY(os::watched([&] { return policy::read_config_files(paths.config_directory); }));
        policy::Config config = TRY(parse(files));
        add_overrides(overrides_, config.settings);
        watcher_ = TRY(Watcher::start());
        anchor_error_ = "the last agent's rules stay in force: " + result.error().message;
        must_match_ = true;
        result = projects_.keep_generation(std::move(config)) ? Result<>() : result;
    }
    last_good_.reset();
    malloc_trim(0); // as after a reload
    is_running_ = true;
    return result;
}

// Any other error is the follower's to report, and what is in force answers.
Result<> Configuration::look_again(bool may_wait) {
    auto looked = reload_if_changed();
    return may_wait && !looked && looked.error().is_pending() ? std::move(looked) : Result<>();
}

Result<const policy::Project *> Configuration::find(const std::string &name, bool may_wait) {
    TRY(projects_.find(name) ? Result<>() : look_again(may_wait));
    return projects_.find(name);
}

Result<const policy::Project *> Configuration::match(const policy::Matcher &matches, bool may_wait) {
    if (policy::matching_project(projects_.config(), matches).value_or(nullptr) == nullptr) {
        TRY(look_again(may_wait));
    }
    return policy::matching_project(projects_.config(), matches);
}

void Configuration::guard_jobs_in(const std::string &scope) {
    must_anchor_ |= projects_.guard_jobs_in(scope);
}

void Configuration::anchor_again() {
    must_anchor_ = false;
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

// A path in a root that appears or goes concerns only that project, as a rule.
bool Configuration::follow_path(const std::string &path) {
    const policy::Site &site = projects_.site();
    const auto *root = nearest(site.owners.roots(), site.resolutions.of(path).path);
    policy::Change change = policy::Change::of_nothing(projects_.config());
    const policy::Config &config = projects_.config();
    if (root == nullptr || !(change.take_in(config, root->second.project()) ||
                             change.take_in_hidden(config, config.hidden_file_at(root->second.origin())))) {
        return false;
    }
    const auto revision = projects_.revise(change);
    return revision && projects_.amend(*revision) && os::watched([&] { return site.is_current(path); });
}

void Configuration::on_tick() {
    constexpr int most_paths = 16;
    must_anchor_ |= !anchor_error_.empty();
    for (int count = 0; !must_anchor_; count++) {
        const auto path = watcher_.changed_path(projects_.site());
        if (!path) {
            break;
        }
        must_anchor_ = count == most_paths || !follow_path(*path);
    }
    if (must_anchor_) {
        anchor_again();
    }
    follower_.on_tick();
}

} // namespace bulkhead::daemon
