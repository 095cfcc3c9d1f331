#include "review/common_paths.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::review {
namespace {

// What is made in /dev/shm belongs to its maker's project, and the presets' other paths are devices and /proc.
bool holds_common_files(const policy::Entry &entry) {
    return entry.kind == policy::Kind::read_write && !starts_with_any(entry.path + '/', {"/dev/", "/proc/", "/sys/"});
}

std::string remedy_for_common(const std::string &path) {
    if (path == "/tmp" || path == "/var/tmp") {
        return "give each job its own with Slurm's job_container/tmpfs, and each sandbox with `private`";
    }
    if (path.find("${HOME}") != std::string::npos || path.find("${USER}") != std::string::npos) {
        return fmt::format("a user of both carries files across; grant {}/${{PROJECT}} instead",
                           quote(policy::as_in_file(path)));
    }
    return fmt::format("make it one project's root and share it, or grant {}/${{PROJECT}} instead", quote(path));
}

} // namespace

std::vector<std::string> describe_common_paths(const policy::Config &config, const site::Site &site) {
    constexpr size_t most_named = 3;
    PathMap<std::set<std::string_view>> writers;
    for (const auto &[name, project] : config.projects) {
        for (const policy::Entry &entry : project.written_filesystem().entries) {
            const std::string path =
                policy::has_job_variable(entry.path) ? entry.path : site.resolutions.of(entry.path).path;
            if (holds_common_files(entry) && path.find("${JOB_ID}") == std::string::npos &&
                !site.owners.root_of(path)) {
                writers[path].insert(name);
            }
        }
    }
    std::vector<std::string> lines;
    for (const auto &[path, own] : writers) {
        // A few projects are enough for each path, so the work grows only with the rules.
        std::set<std::string_view> names(
            own.begin(), std::next(own.begin(), static_cast<ptrdiff_t>(std::min(own.size(), most_named + 1))));
        for (const auto *above = nearest(writers, parent_of(path)); above != nullptr && names.size() <= most_named;
             above = nearest(writers, parent_of(above->first))) {
            for (auto name = above->second.begin(); name != above->second.end() && names.size() <= most_named; ++name) {
                names.insert(*name);
            }
        }
        if (names.size() > 1) {
            std::vector<std::string> named(names.begin(), names.end());
            named.back() = named.size() > most_named ? "others" : named.back();
            lines.push_back(fmt::format("projects {} and {} may each write {}; {}",
                                        joined({named.begin(), named.end() - 1}, ", "), named.back(),
                                        quote(policy::as_in_file(path)), remedy_for_common(path)));
        }
    }
    return lines;
}

} // namespace bulkhead::review
