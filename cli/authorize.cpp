#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "policy/format/objects.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

struct Known {
    std::string project;
    policy::Config config;
    policy::Site site;
};

// A workload has the agent's word for its own project. Resolving the others' roots would count as attempts on them.
Result<Known> from_agent(const std::string &name) {
    const control::ProjectInfo info = TRY(ask(control::ProjectRequest{name}));
    Known known{info.name};
    known.config.projects[info.name] = {.name = info.name,
                                        .filesystem = {false, {}, info.entries},
                                        .views = info.views,
                                        .object_prefixes = info.object_prefixes};
    for (const std::string &directory : info.partitions) {
        known.site.owners.add_partition(directory);
    }
    for (const policy::Entry &entry : info.entries) {
        if (policy::nearest(known.site.owners.partitions(), policy::parent_of(entry.path)) != nullptr) {
            TRY(known.site.owners.add_root(info.name, entry));
        }
    }
    return known;
}

Result<Known> look_up(const Arguments &arguments) {
    const char *inherited = getenv("BULKHEAD_PROJECT");
    const std::string name = arguments.run.project.empty() && inherited != nullptr ? inherited : arguments.run.project;
    if (const auto own = ask(control::ProjectRequest()); own && own->caller_is_bound) {
        return own->name.empty() && name.empty() ? fail("this sandbox has no project") : from_agent(name);
    }
    if (name.empty()) {
        return fail("authorize needs --project, or BULKHEAD_PROJECT");
    }
    policy::Config config = TRY(policy::load_config(config_directory(arguments)));
    if (!config.projects.contains(name)) {
        return fail("there is no project {}", inert(name));
    }
    policy::Site site = TRY(policy::resolve_site(config));
    return Known{name, std::move(config), std::move(site)};
}

Result<policy::Explanation> judge(const Known &known, const std::string &target, bool is_write) {
    if (!target.starts_with(policy::object_scheme)) {
        const policy::Resolved place = policy::resolve(std::filesystem::absolute(target).native());
        return policy::explain(known.config, known.site,
                               {known.project, is_write ? "write" : "read", place.path, place.error != ENOENT});
    }
    const policy::Project &project = known.config.projects.at(known.project);
    return policy::Explanation{
        .allowed = policy::holds_object(project, target),
        .reason = "cross_project",
        .remedy = fmt::format(
            "use a key beneath one of its prefixes ({}), or add one with `bulkhead project add-prefix {} PREFIX`",
            project.object_prefixes.empty() ? "it has none" : inert(joined(project.object_prefixes, " ")),
            project.name)};
}

} // namespace

int authorize(const Arguments &arguments) {
    const auto known =
        arguments.command.empty() ? fail("authorize needs a path or a key after --") : look_up(arguments);
    if (!known) {
        return report(known.error(), bad_input);
    }
    auto refused = nlohmann::ordered_json::array();
    for (const std::string &target : arguments.command) {
        const auto verdict = target.empty() ? fail("a path is empty") : judge(*known, target, arguments.is_write);
        if (!verdict) {
            return report(verdict.error(), bad_input);
        }
        if (verdict->allowed) {
            continue;
        }
        const std::string message =
            fmt::format("project {} may not {} {} ({}); to allow it: {}", known->project,
                        arguments.is_write ? "write" : "use", inert(target), verdict->reason, verdict->remedy);
        refused.push_back({{"path", target}, {"reason", verdict->reason}, {"message", message}});
        if (!arguments.json) {
            fmt::print("{}\n", message);
        }
    }
    if (arguments.json) {
        print_json({{"project", known->project}, {"allowed", refused.empty()}, {"refused", refused}});
    }
    return refused.empty() ? success : failure;
}

} // namespace bulkhead::cli
