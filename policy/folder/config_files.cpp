#include "policy/folder/config_files.h"

#include "base/text.h"
#include "policy/format/yaml.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>

namespace bulkhead::policy {
namespace {

namespace fs = std::filesystem;

Result<> add_file(ConfigFiles &files, const std::string &name) {
    if (std::error_code missing; fs::is_other(files.path_of(name), missing)) { // reading a pipe may never end
        return fail("{} is not a regular file", inert(files.path_of(name)));
    }
    files.texts[name] = TRY(read_text(files.path_of(name)));
    return {};
}

Result<> add_projects(ConfigFiles &files) {
    for (const auto &file : TRY(list_directory(files.path_of("projects")))) {
        const fs::path extension = file.path().extension();
        if (extension == ".yaml" || extension == ".yml") {
            TRY(add_file(files, "projects" / file.path().filename()));
        } else {
            files.warnings.push_back(
                fmt::format("{} is ignored: its name ends in neither .yaml nor .yml", inert(file.path().native())));
        }
    }
    return {};
}

} // namespace

Result<std::string> read_text(const std::string &file) {
    std::ifstream opened(file, std::ios::binary);
    std::istream &stream = file == "-" ? std::cin : opened;
    std::string text;
    std::array<char, 65536> block{};
    while (stream && text.size() <= max_file_size) {
        stream.read(block.data(), block.size());
        text.append(block.data(), stream.gcount());
    }
    if (!stream.eof() && !stream) {
        return fail_errno("cannot read {}", inert(file));
    }
    return text;
}

Result<Document> read_yaml(const std::string &file) {
    return parse_yaml(TRY(read_text(file)), file);
}

Result<std::vector<fs::directory_entry>> list_directory(const std::string &directory) {
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator entry(directory, error); !error && entry != fs::end(entry); entry.increment(error)) {
        if (!entry->path().filename().string().starts_with('.')) {
            entries.push_back(*entry);
        }
    }
    if (error) {
        return fail_with(error.value(), "cannot list {}", inert(directory));
    }
    std::sort(entries.begin(), entries.end());
    return entries;
}

Result<ConfigFiles> read_config_files(const std::string &directory) {
    ConfigFiles files{directory};
    for (const auto &file : TRY(list_directory(directory))) {
        const fs::path name = file.path().filename();
        if (name == "agent.yaml") {
            TRY(add_file(files, name));
        } else if (name == "agent.yml") {
            return fail("{}: name this file agent.yaml", inert(file.path().native()));
        } else if (name == "projects") {
            TRY(add_projects(files));
        }
    }
    return files;
}

Result<Config> parse_config(const ConfigFiles &files) {
    return parse_config(files, [](const std::string &directory) -> Result<std::vector<std::string>> {
        std::vector<std::string> names;
        for (const auto &child : TRY(list_directory(directory))) {
            if (std::error_code gone; fs::is_directory(child.symlink_status(gone))) {
                names.push_back(child.path().filename());
            }
        }
        return names;
    });
}

Result<Config> load_config(const std::string &directory) {
    return parse_config(TRY(read_config_files(directory)));
}

// Opening a file makes an NFS client ask the server, where stat alone answers from its cache.
std::string version_of(const std::string &path) {
    struct stat status{};
    if (const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); fd >= 0) {
        fstat(fd, &status);
        close(fd);
    }
    return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

Fingerprint config_fingerprint(const std::string &directory, const std::vector<std::string> &listed) {
    const std::vector<fs::directory_entry> none;
    Fingerprint versions;
    for (const fs::path top = directory; const char *name : {"agent.yaml", "agent.yml"}) {
        versions[top / name] = version_of(top / name);
    }
    for (const auto &file : list_directory(fs::path(directory) / "projects").value_or(none)) {
        versions[file.path()] = version_of(file.path());
    }
    for (const std::string &parent : listed) {
        for (const auto &child : list_directory(parent).value_or(none)) {
            versions.emplace(child.path(), "");
        }
    }
    return versions;
}

} // namespace bulkhead::policy
