#include "policy/folder/reading.h"

#include "base/mounts.h"
#include "base/text.h"
#include "policy/folder/receipts.h"
#include "policy/folder/resolve.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

// A file that has gone went no later than the last change of its directory.
Result<Reading::Change> disappearance(const std::string &path) {
    const std::string directory = std::filesystem::path(path).parent_path();
    const Version version = TRY(version_of(directory));
    return Reading::Change{version, Writers::none, age_of(directory, version), true};
}

} // namespace

Version version_in(const Versions &versions, const std::string &name) {
    const auto found = versions.find(name);
    return found != versions.end() ? found->second : Version();
}

Result<Reading> read_changes(ConfigFiles listed, const Versions &known) {
    Reading reading{std::move(listed)};
    const std::string &directory = reading.files.directory;
    for (const auto &[name, text] : reading.files.texts) { // they outlast the texts, so they share no page with them
        reading.versions[name];
    }
    for (auto &[name, text] : reading.files.texts) {
        const std::string path = reading.files.path_of(name);
        auto file = read_version(path, version_in(known, name));
        if (!file) {
            const bool has_just_gone = file.error().code == ENOENT || file.error().code == ESTALE;
            return has_just_gone && TRY(version_of(path)) == Version()
                       ? fail_as(EINPROGRESS, "{} is being replaced", inert(path))
                       : Failure(file.error());
        }
        text = std::move(file->text);
        reading.versions[name] = file->version;
        if (file->version != version_in(known, name) || file->writers == Writers::some) {
            reading.changes[name] = {file->version, file->writers, age_of(path, file->version)};
        }
    }
    for (const auto &[name, version] : known) {
        if (!reading.versions.contains(name)) {
            reading.changes[name] = TRY(disappearance(reading.files.path_of(name)));
        }
    }
    const Receipts receipts = reading.changes.empty() ? Receipts() : Receipts::read(directory);
    std::erase_if(reading.changes, [&](const auto &change) {
        return change.second.writers != Writers::some &&
               receipts.vouch_for(change.first, version_in(known, change.first),
                                  change.second.has_gone ? Version() : change.second.version);
    });
    return reading;
}

size_t digest_of(const std::string &name, const Version &version) {
    return std::hash<std::string>()(name + version.text());
}

size_t digest_of(const std::string &directory, const Instances &instances) {
    return std::hash<std::string>()(
        fmt::format("{} {} {}", directory, instances.error, instances.error == 0 ? joined(instances.names, "/") : ""));
}

Result<size_t> digest_of_names(const std::string &directory, const std::vector<std::string> &discovered) {
    size_t digest = digest_of("", TRY(version_of(directory + "/projects"))) +
                    digest_of("", TRY(version_of(receipts_path(directory))));
    for (const std::string &parent : discovered) {
        digest += digest_of(parent, version_of(parent).value_or(Version()));
    }
    return digest;
}

bool are_names_local(const std::string &directory, const std::vector<std::string> &discovered) {
    const auto mounts = os::read_mounts();
    const auto is_local = [&](const std::string &path) {
        Resolved place = resolve(path);
        place.links.push_back(place.path);
        return path.starts_with('/') && !place.is_in_doubt() &&
               std::ranges::none_of(*mounts, [&](const os::Mount &mount) {
                   return (os::is_remote(mount) || mount.type == "autofs") &&
                          std::ranges::any_of(place.links,
                                              [&](const std::string &part) { return is_within(part, mount.point); });
               });
    };
    return mounts && is_local(receipts_path(directory)) && std::ranges::all_of(discovered, is_local);
}

} // namespace bulkhead::policy
