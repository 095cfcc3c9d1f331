#include "site/instances.h"

#include "base/storage.h"
#include "base/text.h"
#include "site/links.h"

#include <filesystem>

namespace bulkhead::site {
namespace {

namespace fs = std::filesystem;

using Listing = std::vector<fs::directory_entry>;

Result<Listing> list_entries(const std::string &directory) {
    std::error_code error;
    Listing entries;
    for (fs::directory_iterator entry(directory, error); !error && entry != fs::end(entry); entry.increment(error)) {
        if (!entry->path().filename().string().starts_with('.')) {
            entries.push_back(*entry);
        }
    }
    if (error) {
        return fail_with(error.value(), "cannot list {}", quote(directory));
    }
    return entries;
}

// Calls stat only if the directory listing gave no file type.
Result<fs::file_type> type_of(const fs::directory_entry &entry) {
    return os::blocking_call(entry.path(), os::Touch::name,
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

Result<Listing> list_directory(const std::string &directory) {
    Listing entries = TRY(os::blocking_call(directory, os::Touch::contents, list_entries));
    std::ranges::sort(entries, {},
                      [](const fs::directory_entry &entry) -> const std::string & { return entry.path().native(); });
    return entries;
}

} // namespace

Instances find_instances(const std::string &directory, const std::vector<std::string> &names) {
    Listing children;
    for (const std::string &name : std::set(names.begin(), names.end())) {
        std::error_code missing;
        children.emplace_back().assign(child_of(directory, name), missing);
    }
    const auto instances = instances_among(directory, children);
    return instances ? *instances : Instances{.error = instances.error().code};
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

} // namespace bulkhead::site
