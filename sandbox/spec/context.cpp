#include "sandbox/spec/context.h"

#include "base/storage.h"
#include "base/text.h"
#include "base/users.h"
#include "config/files.h"
#include "policy/decision/presets.h"
#include "policy/format/config.h"

#include <sys/prctl.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

// With no agent to ask, the outer launcher's variable is all that tells of a sandbox around this one.
std::string outer_project() {
    const char *name = getenv("BULKHEAD_PROJECT");
    return name != nullptr && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ? name : "";
}

Result<policy::Config> load_without_waiting(const std::string &directory) {
    site::probe_mounts_except(directory);
    return config::load_config(directory);
}

Result<> check_member(const policy::Project &project) {
    if (!os::is_member(os::own_credentials(), project.users, project.groups)) {
        return fail("user {} is not among the members of project {} ({}); an administrator can add to its `members`",
                    geteuid(), project.name, project.origin);
    }
    return {};
}

// A sandbox of no project is kept out of every project's roots. Anyone can set BULKHEAD_PROJECT, so it counts only for
// a project that the user is a member of.
Result<Context> context_of_no_project(const Options &options) {
    Context context{.project = {.name = outer_project()}};
    const bool is_missing = access(options.config_directory.c_str(), F_OK) != 0 && errno == ENOENT;
    if (is_missing && !options.is_config_named && context.project.name.empty()) {
        return context;
    }
    const auto config = load_without_waiting(options.config_directory);
    auto site = config ? site::resolve_site(*config) : Failure(config.error());
    if (!site && options.is_config_named && context.project.name.empty()) {
        return Failure(site.error());
    }
    if (!site) {
        context.owners_error = site.error().message;
        return context;
    }
    if (const auto outer = config->find(context.project.name); !outer || !check_member(**outer)) {
        context.project.name.clear();
    }
    context.owners = std::move(site->owners);
    return context;
}

Result<Context> context_of_project(const Options &options) {
    if (const std::string outer = outer_project(); !options.is_preview && !outer.empty() && outer != options.project) {
        return fail("a confined process cannot change project");
    }
    const policy::Config config = TRY(load_without_waiting(options.config_directory));
    const auto found = config.projects.find(options.project);
    if (found == config.projects.end()) {
        const std::string hint = policy::project_hint(config, options.project);
        return fail("there is no project {} in {}{}", quote(options.project), quote(options.config_directory),
                    hint.empty() ? "; `bulkhead project list` shows those there, and --config names another folder"
                                 : hint);
    }
    const policy::Project &project = found->second;
    if (!options.is_preview) {
        TRY(check_member(project));
    }
    for (const policy::Entry &entry : project.entries()) { // its own storage is worth waiting for
        os::wait_for_mount(site::resolve(entry.path).path);
    }
    site::Site site = TRY(site::resolve_site(config));
    Context context{.project = describe_project(site, project),
                    .notes = site::resolve_for_project(project.entries(), site.resolutions).flaws};
    context.owners = std::move(site.owners);
    return context;
}

} // namespace

bool wants_layer(const Options &options, std::string_view layer) {
    return options.layers.empty() || std::ranges::count(options.layers, layer) != 0;
}

Result<Context> find_context(const Options &options, Result<api::Client> *agent) {
    if (agent != nullptr && *agent) {
        return Context{.has_agent = true, .project = TRY((*agent)->call(api::ProjectRequest{options.project}))};
    }
    if (agent != nullptr && !options.layers.empty()) {
        return fail("a chosen layer is missing: {}; change --layers, or leave it out", agent->error().message);
    }
    Context context = TRY(options.project.empty() ? context_of_no_project(options) : context_of_project(options));
    if (agent != nullptr) {
        context.no_agent_cause = agent->error().message;
        if (agent->error().code != ENOENT) {
            context.notes.push_back(context.no_agent_cause);
        }
    }
    return context;
}

api::ProjectInfo describe_project(const site::Site &site, const policy::Project &project) {
    api::ProjectInfo info{.name = project.name, .entries = site.entries_of(project), .views = project.views};
    info.mode = project.mode;
    info.limits_addresses = project.network.allow.has_value();
    info.user_entries = project.job_entries;
    info.has_containers = project.filesystem.includes(policy::containers_preset);
    return info;
}

} // namespace bulkhead::sandbox
