#include "agent/cli/folders.h"
#include "agent/cli/output.h"
#include "policy/project_edit.h"
#include "policy/text.h"

#include <nlohmann/json.hpp>
#include <sys/file.h>

namespace bulkhead::cli {
namespace {

using Json = nlohmann::ordered_json;
using Edit = std::function<Result<std::string>(policy::ConfigFiles &)>;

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

// NFS locks only a file that is open for writing.
Result<os::Fd> lock_projects(const std::string &directory) {
    std::error_code reported_by_open;
    std::filesystem::create_directories(directory + "/projects", reported_by_open);
    const std::string path = directory + "/projects/.lock";
    os::Fd lock(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0660));
    if (!lock || flock(lock.get(), LOCK_EX) != 0) {
        return fail_errno("cannot lock {}", inert(path));
    }
    return lock;
}

Result<> write_one(const policy::ConfigFiles &files, const std::string &name) {
    const std::string path = files.path_of(name);
    if (files.texts.contains(name)) {
        return os::replace_file(policy::resolve(std::filesystem::absolute(path).native()).path, files.texts.at(name),
                                0644);
    }
    return unlink(path.c_str()) == 0 ? Result<>() : fail_errno("cannot remove {}", inert(path));
}

Result<std::string> edited(policy::ConfigFiles &files, const Edit &edit) {
    std::string name = TRY(edit(files));
    TRY(policy::resolve_site(TRY(policy::parse_config(files))));
    return name;
}

// Spares a large folder the reading and checking of every file, where the agent can vouch for the root.
Result<> add_root_quickly(const std::string &directory, const std::string &project, const std::string &path) {
    const os::Fd lock = TRY(lock_projects(directory));
    const policy::ConfigFiles before = TRY(policy::read_own_file(directory, project));
    policy::ConfigFiles files = before;
    const std::string name = TRY(add_root(files, project, path));
    TRY(ask(control::AddRootRequest{project, path}));
    TRY(write_one(files, name));
    const auto taken = ask(control::AddRootRequest{project, path, true});
    if (!taken) {
        TRY(write_one(before, name));
        return Failure(taken.error());
    }
    return {};
}

int change(const Arguments &arguments, const Edit &edit) {
    const std::string directory = config_directory(arguments);
    const auto lock = lock_projects(directory);
    const auto before = lock ? policy::read_config_files(directory) : Failure(lock.error());
    if (!before) {
        return report(before.error(), failure);
    }
    policy::ConfigFiles files = *before;
    const auto name = edited(files, edit);
    if (!name) {
        return report(name.error(), bad_input);
    }
    if (const auto written = files == *before ? Result<>() : write_one(files, *name); !written) {
        return report(written.error(), failure);
    }
    if (!agent_follows(directory)) {
        notice("written; no agent on this node follows " + inert(directory));
        return success;
    }
    const auto taken = ask(control::ReloadRequest{geteuid() == 0});
    if (!taken && taken.error().code == 0 && write_one(*before, *name)) { // the agent answered, and refused
        static_cast<void>(ask(control::ReloadRequest()));
        return report({"the agent refuses the change, which is undone: " + taken.error().message}, failure);
    }
    return taken ? success : report({"written, but not known to be in force: " + taken.error().message}, failure);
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
    return !text ? report(text.error(), bad_input)
                 : change(arguments, [&](auto &files) { return apply_project(files, *text, arguments.path); });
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

int project_remove_root(const Arguments &arguments) {
    return change(arguments, [&](auto &files) { return remove_root(files, arguments.run.project, arguments.path); });
}

} // namespace bulkhead::cli
