#include "config/reading.h"

#include "base/mounts.h"
#include "base/text.h"
#include "config/journal.h"
#include "policy/format/delta.h"
#include "site/resolve.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::config {
namespace {

// A file that has gone went no later than the last change of its directory.
Result<Reading::Change> deletion_of(const std::string &path) {
    const std::string directory = std::filesystem::path(path).parent_path();
    const Version version = TRY(version_of(directory));
    return Reading::Change{version, Writers::none, age_of(directory, version), true};
}

struct Reader {
    const std::string &directory;
    const Versions *known;
    Reading reading;
    Journal journal;
    std::map<std::string, size_t> unfinished; // the files of the journal that may be staged, each with its index
    std::set<std::string> staged;
    std::map<std::string, Error> errors; // a later transaction may explain them

    void set_journal(Journal next) {
        journal = std::move(next);
        unfinished.clear();
        for (size_t index = 0; journal.is_unfinished && index < journal.files.size(); index++) {
            unfinished[journal.files[index].name] = index;
        }
    }

    void forget(const std::string &name) {
        reading.files.texts.erase(name);
        reading.versions.erase(name);
        reading.changes.erase(name);
    }

    Result<> read_in_place(const std::string &name, bool is_listed) {
        const std::string path = reading.files.path_of(name);
        const auto earlier = known != nullptr ? std::optional(version_in(*known, name)) : std::nullopt;
        auto file = read_version(path, earlier);
        if (!file) {
            const bool may_have_gone = file.error().code == ENOENT || file.error().code == ESTALE;
            if (!may_have_gone || TRY(version_of(path)) != Version()) {
                return Failure(file.error());
            }
            forget(name);
            return is_listed ? pending(fmt::format("{} is being replaced", quote(path))) : Result<>();
        }
        reading.files.texts[name] = std::move(file->text);
        reading.versions[name] = file->version;
        reading.changes.erase(name);
        if (earlier && (file->version != *earlier || file->writers == Writers::some)) {
            reading.changes[name] = {file->version, file->writers, age_of(path, file->version)};
        }
        return {};
    }

    // The staged file first: once that has gone, the other is the new one.
    Result<> read_file(const std::string &name, bool is_listed) {
        staged.erase(name);
        const auto index = unfinished.find(name);
        auto text = index != unfinished.end() ? TRY(journal.read_staged(directory, index->second)) : std::nullopt;
        if (!text) {
            return read_in_place(name, is_listed && index == unfinished.end());
        }
        forget(name);
        staged.insert(name);
        if (const Version version = TRY(version_of(reading.files.path_of(name))); version != Version()) {
            reading.versions[name] = version;
        }
        if (!journal.files[index->second].is_removed) {
            reading.files.texts[name] = std::move(*text);
        }
        return {};
    }

    void try_file(const std::string &name, bool is_listed) {
        errors.erase(name);
        if (auto read = read_file(name, is_listed); !read) {
            errors[name] = std::move(read.error());
        }
    }

    // Until no transaction has been committed since the journal was last read.
    Result<> catch_up() {
        constexpr int most_rounds = 100;
        for (int round = 0; round < most_rounds; round++) {
            Journal now = TRY(Journal::read(directory));
            if (now.serial == journal.serial) {
                return {};
            }
            const auto changed = now.changed_since(journal.serial);
            if (!changed) {
                break;
            }
            set_journal(std::move(now));
            for (const std::string &name : *changed) {
                reading.names.insert(name);
                try_file(name, false);
            }
        }
        return pending(fmt::format("{} is changed faster than it can be read", quote(directory)));
    }

    Result<> read(const std::optional<Selection> &selection) {
        reading.intent = TRY(digest_of_intent(directory)); // first, so that a change made meanwhile is seen
        set_journal(TRY(Journal::read(directory)));
        if (auto changed = selection ? journal.changed_since(selection->serial) : std::nullopt) {
            reading.names = selection->names;
            reading.names.merge(*changed);
            reading.files = TRY(find_config_files(directory, reading.names));
            reading.is_full = !reading.files.has_projects_directory;
        }
        if (reading.is_full) {
            reading.files = TRY(list_config_files(directory));
        }
        for (const auto &[name, index] : unfinished) {
            reading.files.texts[name];
            reading.names.insert(name);
        }
        for (const auto &[name, text] :
             reading.files.texts) { // they outlast the texts, so they share no page with them
            reading.versions[name];
        }
        for (auto file = reading.files.texts.begin(); file != reading.files.texts.end();) {
            try_file(std::string((file++)->first), true); // which may erase it
        }
        TRY(catch_up());
        reading.serial = journal.serial - (journal.is_unfinished ? 1 : 0);
        return errors.empty() ? Result<>() : Failure(errors.begin()->second);
    }

    Result<> add_if_deleted(const std::string &name) {
        if (known->contains(name) && !reading.versions.contains(name) && !staged.contains(name)) {
            reading.changes[name] = TRY(deletion_of(reading.files.path_of(name)));
        }
        return {};
    }

    Result<> find_deletions() {
        if (!reading.is_full) {
            for (const std::string &name : reading.names) {
                TRY(add_if_deleted(name));
            }
            return {};
        }
        for (const auto &[name, version] : *known) {
            TRY(add_if_deleted(name));
        }
        return {};
    }

    void drop_committed_changes() {
        const CommitRecords records = reading.changes.empty() ? CommitRecords() : CommitRecords::read(directory);
        std::erase_if(reading.changes, [&](const auto &change) {
            return change.second.writers != Writers::some &&
                   records.confirm(change.first, version_in(*known, change.first),
                                   change.second.is_deleted ? Version() : change.second.version);
        });
    }
};

} // namespace

Version version_in(const Versions &versions, const std::string &name) {
    const auto found = versions.find(name);
    return found != versions.end() ? found->second : Version();
}

Result<Reading> read_folder(const std::string &directory, const Versions *known,
                            const std::optional<Selection> &selection) {
    Reader reader{directory, known};
    TRY(reader.read(selection));
    if (known != nullptr) {
        TRY(reader.find_deletions());
        reader.drop_committed_changes();
    }
    return std::move(reader.reading);
}

size_t digest_of(const std::string &name, const Version &version) {
    return std::hash<std::string>()(name + version.text());
}

size_t digest_of(const std::string &directory, const Instances &instances) {
    const std::string children = fmt::format("{}//{}//{}", joined(instances.names, "/"), joined(instances.links, "/"),
                                             joined(instances.untrusted_links, "/"));
    return std::hash<std::string>()(
        fmt::format("{} {} {}", directory, instances.error, instances.error == 0 ? children : ""));
}

Result<size_t> digest_of_names(const std::string &directory, const std::vector<std::string> &discovered,
                               bool is_local) {
    const auto version = is_local ? local_version_of : version_of;
    size_t digest = 0;
    for (const std::string &path : {directory + "/projects", commit_records_path(directory), intent_path(directory)}) {
        digest += digest_of("", TRY(version(path)));
    }
    for (const std::string &parent : discovered) {
        digest += digest_of(parent, version(parent).value_or(Version()));
    }
    return digest;
}

bool are_names_local(const std::string &directory, const std::vector<std::string> &discovered) {
    const auto mounts = os::read_mounts();
    const auto is_local = [&](const std::string &path) {
        Resolved place = resolve(path);
        place.links.push_back(place.path);
        return path.starts_with('/') && !place.is_unresolved() &&
               std::ranges::none_of(*mounts, [&](const os::Mount &mount) {
                   return (os::is_remote(mount) || mount.type == "autofs") &&
                          std::ranges::any_of(place.links,
                                              [&](const std::string &part) { return is_within(part, mount.point); });
               });
    };
    return mounts && is_local(commit_records_path(directory)) && std::ranges::all_of(discovered, is_local);
}

} // namespace bulkhead::config
