#include "config/files.h"

#include "base/fd.h"
#include "base/storage.h"
#include "base/text.h"
#include "config/reading.h"
#include "policy/format/yaml.h"
#include "site/instances.h"

namespace bulkhead::config {
namespace {

// In order, without the hidden names that editors and Kubernetes volumes leave.
Result<std::vector<std::string>> list_names(const std::string &directory) {
    return os::blocking_call(directory, os::Touch::contents,
                             [](const std::string &own) -> Result<std::vector<std::string>> {
                                 const auto fd = os::open_file(own, O_RDONLY | O_DIRECTORY);
                                 auto names = fd ? os::names_in(fd->get()) : Failure(fd.error());
                                 if (!names) {
                                     return fail_with(names.error().code, "cannot list {}", quote(own));
                                 }
                                 std::erase_if(*names, [](const std::string &name) { return name.starts_with('.'); });
                                 return names;
                             });
}

Result<> add_projects(ConfigFiles &files) {
    files.has_projects_directory = true;
    for (const std::string &file : TRY(list_names(files.path_of("projects")))) {
        const std::string name = "projects/" + file;
        if (is_project_file(file)) {
            files.texts.emplace_hint(files.texts.end(), name, "");
        } else {
            files.warnings.push_back(
                fmt::format("{} is ignored: its name ends in neither .yaml nor .yml", quote(files.path_of(name))));
        }
    }
    return {};
}

} // namespace

Result<std::string> read_text(const std::string &file) {
    const os::Fd opened(file == "-" ? dup(STDIN_FILENO) : open(file.c_str(), O_RDONLY | O_CLOEXEC));
    auto text = opened ? os::read_all(opened.get(), max_file_size) : fail_errno("");
    return text ? std::move(text) : fail_with(text.error().code, "cannot read {}", quote(file));
}

Result<Document> read_yaml(const std::string &file) {
    return parse_yaml(TRY(read_text(file)), file);
}

Result<ConfigFiles> list_config_files(const std::string &directory) {
    ConfigFiles files{directory};
    for (const std::string &name : TRY(list_names(directory))) {
        if (name == "agent.yaml") {
            files.texts[name];
        } else if (name == "agent.yml") {
            return fail("{}: name this file agent.yaml", quote(files.path_of(name)));
        } else if (name == "projects") {
            TRY(add_projects(files));
        }
    }
    return files;
}

Result<ConfigFiles> find_config_files(const std::string &directory, const std::set<std::string> &names) {
    ConfigFiles files{directory};
    files.has_projects_directory = TRY(version_of(files.path_of("projects"))) != Version();
    for (const std::string &name : names) {
        if (TRY(version_of(files.path_of(name))) != Version()) {
            files.texts[name];
        }
    }
    return files;
}

bool is_project_file(std::string_view name) {
    return !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"));
}

Result<ConfigFiles> read_config_files(const std::string &directory) {
    constexpr int most_tries = 5;
    auto reading = read_folder(directory, nullptr);
    for (int tries = 1; !reading && reading.error().is_pending && tries < most_tries; tries++) {
        reading = read_folder(directory, nullptr);
    }
    return TRY(std::move(reading)).files;
}

Result<Config> parse_config(const ConfigFiles &files, const Discovered &earlier) {
    return parse_config(files, ListInstances([&](const std::string &directory) {
                            return files.only_instances ? find_instances(directory, *files.only_instances)
                                                        : list_instances(directory, earlier);
                        }));
}

Result<Config> load_config(const std::string &directory) {
    const ConfigFiles files = TRY(read_config_files(directory));
    if (files.texts.empty() && !files.has_projects_directory) {
        return fail("{} is no config folder: it has neither agent.yaml nor projects/", quote(directory));
    }
    return parse_config(files);
}

} // namespace bulkhead::config
