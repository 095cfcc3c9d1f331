#include "agent/server/edits.h"

namespace bulkhead::daemon {

Result<api::FileList> files_for(const api::FilesRequest &request, const Projects &projects,
                                Configuration &configuration) {
    if (const auto looked = configuration.reload(config::Trigger::request); !looked) {
        return fail("{}", looked.error().message); // not pending, since the command can do without
    }
    const policy::Config &config = projects.config();
    api::FileList list{{"agent.yaml"}};
    for (const auto &[file, each] : config.templates) {
        list.files.push_back(file);
    }
    if (const auto &roots = projects.site().owners.roots(); roots.contains(request.root)) {
        list.owner = roots.at(request.root).project();
        if (list.owner.empty()) {
            list.files.push_back(config.hidden_file_at(roots.at(request.root).origin()));
            std::erase(list.files, "");
        }
    }
    for (const std::string &project : std::set{request.project, list.owner}) {
        if (policy::is_valid_name(project)) {
            list.files.insert(list.files.end(), {config.file_of(project), policy::usual_file_of(project),
                                                 policy::usual_hidden_file_of(project)});
            list.instances.push_back(project);
        }
    }
    return list;
}

Result<> validate_edit(const api::ValidateRequest &request, const Projects &projects,
                       const Configuration &configuration) {
    const policy::ConfigFiles written{projects.agent().config_directory,
                                      {request.written.begin(), request.written.end()}};
    return configuration.validate_edit({request.read.begin(), request.read.end()}, {written, request.removed});
}

} // namespace bulkhead::daemon
