#include "policy/folder/config_files.h"

#include "base/fd.h"
#include "base/storage.h"
#include "base/text.h"
#include "policy/folder/links.h"
#include "policy/folder/reading.h"
#include "policy/format/yaml.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

namespace fs = std::filesystem;

using Listing = std::vector<fs::directory_entry>;

Result<Listing> list_unwatched(const std::string &directory) {
    std::error_code error;
    Listing entries;
    for (fs::directory_iterator entry(directory, error); !error && entry != fs::end(entry); entry.increment(error)) {
        if (!entry->path().filename().string().starts_with('.')) {
            entries.push_back(*entry);
        }
    }
    if (error) {
        return fail_with(error.value(), "cannot list {}", inert(directory));
    }
    return entries;
}

// It asks the storage only where the listing has no types.
Result<fs::file_type> type_of(const fs::directory_entry &entry) {
    return os::on_storage(entry.path(), os::Touch::name,
                          [entry](const std::string & /*path*/) -> Result<fs::file_type> {
                              std::error_code gone;
                              if (entry.is_symlink(gone)) {
                                  return fs::file_type::symlink;
                              }
                              return entry.is_directory(gone) ? fs::file_type::directory : fs::file_type::none;
                          });
}

Result<Instances> instances_among(const std::string &directory, const Listing &children) {
    Instances instances;
    for (const auto &child : children) {
        const fs::file_type type = TRY(type_of(child));
        if (type == fs::file_type::directory) {
            instances.names.push_back(child.path().filename());
        } else if (type == fs::file_type::symlink) {
            TRY(add_link(directory, child.path().filename(), instances));
        }
    }
    return instances;
}

Instances find_instances(const std::string &directory, const std::vector<std::string> &names) {
    Listing children;
    for (const std::string &name : std::set(names.begin(), names.end())) {
        std::error_code missing;
        children.emplace_back().assign(child_of(directory, name), missing);
    }
    const auto instances = instances_among(directory, children);
    return instances ? *instances : Instances{.error = instances.error().code};
}

// As list_directory(), in a tenth of the memory.
Result<std::vector<std::string>> list_names(const std::string &directory) {
    return os::on_storage(directory, os::Touch::contents,
                          [](const std::string &own) -> Result<std::vector<std::string>> {
                              const auto fd = os::open_file(own, O_RDONLY | O_DIRECTORY);
                              auto names = fd ? os::names_in(fd->get()) : Failure(fd.error());
                              if (!names) {
                                  return fail_with(names.error().code, "cannot list {}", inert(own));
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
                fmt::format("{} is ignored: its name ends in neither .yaml nor .yml", inert(files.path_of(name))));
        }
    }
    return {};
}

} // namespace

Result<std::string> read_text(const std::string &file) {
    const os::Fd opened(file == "-" ? dup(STDIN_FILENO) : open(file.c_str(), O_RDONLY | O_CLOEXEC));
    auto text = opened ? os::read_all(opened.get(), max_file_size) : fail_errno("");
    return text ? std::move(text) : fail_with(text.error().code, "cannot read {}", inert(file));
}

Result<Document> read_yaml(const std::string &file) {
    const char *large_files = getenv("BULKHEAD_LARGE_FILES"); // the first release took any of up to 16 MiB
    const bool is_trusted = large_files != nullptr && std::string_view(large_files) == "1";
    return parse_yaml(TRY(read_text(file)), file, is_trusted ? trusted_file_limits : single_file_limits);
}

Result<Listing> list_directory(const std::string &directory) {
    Listing entries = TRY(os::on_storage(directory, os::Touch::contents, list_unwatched));
    std::ranges::sort(entries, {},
                      [](const fs::directory_entry &entry) -> const std::string & { return entry.path().native(); });
    return entries;
}

Result<ConfigFiles> list_config_files(const std::string &directory) {
    ConfigFiles files{directory};
    for (const std::string &name : TRY(list_names(directory))) {
        if (name == "agent.yaml") {
            files.texts[name];
        } else if (name == "agent.yml") {
            return fail("{}: name this file agent.yaml", inert(files.path_of(name)));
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
    for (int tries = 1; !reading && reading.error().is_pending() && tries < most_tries; tries++) {
        reading = read_folder(directory, nullptr);
    }
    return TRY(std::move(reading)).files;
}

Instances list_instances(const std::string &directory, const Discovered &earlier) {
    const auto children = list_directory(directory);
    auto instances = children ? instances_among(directory, *children) : Failure(children.error());
    if (instances) {
        return std::move(*instances);
    }
    const int error = instances.error().code;
    const auto known = earlier.find(directory);
    if (error == ENOENT || known == earlier.end() || !known->second.is_known()) {
        return {.error = error};
    }
    Instances remembered = known->second;
    remembered.error = error;
    remembered.is_remembered = true;
    return remembered;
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
        return fail("{} is no config folder: it has neither agent.yaml nor projects/", inert(directory));
    }
    return parse_config(files);
}

} // namespace bulkhead::policy
