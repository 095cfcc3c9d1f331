#include "base/text.h"
#include "cli/config_change.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "policy/folder/project_edit.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

using Json = nlohmann::ordered_json;

Json summary(const policy::Project &project) {
    Json roots = Json::array();
    for (const policy::Entry &root : project.roots) {
        roots.push_back(root.path);
    }
    return {{"name", project.name},
            {"mode", project.audit ? "audit" : "enforce"},
            {"roots", roots},
            {"origin", project.origin}};
}

int change(const Arguments &arguments, const std::function<Result<std::string>(policy::ConfigFiles &)> &edit) {
    return change_config(arguments, [&](policy::ConfigFiles &files) -> Result<> {
        TRY(edit(files));
        return {};
    });
}

} // namespace

int project_list(const Arguments &arguments) {
    const auto config = policy::load_config(config_directory(arguments));
    if (!config) {
        return report(config.error(), bad_input);
    }
    Json list = Json::array();
    Rows rows = {{"NAME", "MODE", "ROOTS", "DEFINED AT"}};
    for (const auto &[name, project] : config->projects) {
        list.push_back(summary(project));
        rows.push_back({name, list.back()["mode"], std::to_string(project.roots.size()), project.origin});
    }
    arguments.json ? print_json(list) : print_table(rows);
    return success;
}

int project_show(const Arguments &arguments) {
    const auto config = policy::load_config(config_directory(arguments));
    if (!config) {
        return report(config.error(), bad_input);
    }
    if (!config->projects.contains(arguments.run.project)) {
        return report({"there is no project " + inert(arguments.run.project)}, failure);
    }
    const policy::Project &project = config->projects.at(arguments.run.project);
    Json object = summary(project);
    Rows rows = {{"name", project.name}, {"mode", object["mode"]}, {"defined at", project.origin}};
    for (const policy::Entry &root : project.roots) {
        rows.push_back({"root", inert(root.path)});
    }
    for (const auto &[key, values] : {std::pair{"users", project.users},
                                      {"groups", project.groups},
                                      {"cgroups", project.match.cgroups},
                                      {"slurm_accounts", project.match.slurm_accounts},
                                      {"include", project.filesystem.presets},
                                      {"object_prefixes", project.object_prefixes}}) {
        object[key] = values;
        if (!values.empty()) {
            rows.push_back({key, inert(joined(values, " "))});
        }
    }
    object["view"] = object["rules"] = Json::array();
    for (const policy::View &view : project.views) {
        object["view"].push_back({{"source", view.source}, {"target", view.target}});
        rows.push_back({"view", fmt::format("{} at {}", inert(view.source), inert(view.target))});
    }
    for (const policy::Entry &entry : project.written_filesystem().entries) {
        const std::string rights(policy::kind_keys.at(static_cast<size_t>(entry.kind)));
        object["rules"].push_back({{"path", entry.path}, {"rights", rights}, {"origin", entry.origin.text()}});
        rows.push_back({rights, inert(entry.path)});
    }
    arguments.json ? print_json(object) : print_table(rows);
    return success;
}

int project_apply(const Arguments &arguments) {
    const auto text = policy::read_text(arguments.path);
    if (!text) {
        return report(text.error(), bad_input);
    }
    return change(arguments, [&](policy::ConfigFiles &files) {
        const size_t before = files.texts.size();
        auto name = apply_project(files, *text, arguments.path);
        return name && arguments.is_new && files.texts.size() == before
                   ? fail("the project exists already, in {}", inert(files.path_of(*name)))
                   : name;
    });
}

int project_delete(const Arguments &arguments) {
    return change(arguments, [&](auto &files) { return delete_project(files, arguments.run.project); });
}

int project_add_root(const Arguments &arguments) {
    if (const std::string directory = config_directory(arguments);
        agent_follows(directory) && add_root_quickly(directory, arguments.run.project, arguments.path)) {
        return success;
    }
    return change(arguments, [&](auto &files) { return add_root(files, arguments.run.project, arguments.path); });
}

int project_add_prefix(const Arguments &arguments) {
    return change(arguments, [&](auto &files) { return add_prefix(files, arguments.run.project, arguments.path); });
}

int project_remove_root(const Arguments &arguments) {
    return change(arguments, [&](auto &files) { return remove_root(files, arguments.run.project, arguments.path); });
}

} // namespace bulkhead::cli
