#include "agent/projects/persisted_state.h"
#include "base/fd.h"
#include "base/text.h"

#include <bit>
#include <nlohmann/json.hpp>
#include <sstream>
#include <sys/stat.h>

namespace bulkhead::site {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resolved, path, reached, error, links)
} // namespace bulkhead::site

namespace bulkhead::policy {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Instances, names, error, is_remembered, links, untrusted_links)
} // namespace bulkhead::policy

namespace bulkhead::daemon {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PersistedState, links, discovered, unfollowed_roots, job_scopes)

constexpr auto state_record = maps::PinnedStore::Kind::memory;

PersistedState read_persisted_state(const maps::PinnedStore &pinned_store) {
    const auto fields = nlohmann::json::from_cbor(pinned_store.read(state_record)[0], true, false);
    return fields.is_discarded() ? PersistedState()
                                 : fields.get<PersistedState>(); // there is none, or its writer died halfway
}

Result<> write_persisted_state(maps::PinnedStore &pinned_store, const PersistedState &state) {
    std::string bytes;
    nlohmann::json::to_cbor(state, bytes);
    pinned_store.erase(state_record, 0);
    return pinned_store.write(state_record, 0, bytes);
}

constexpr auto names_record = maps::PinnedStore::Kind::project_name;

ProjectIds::ProjectIds(maps::PinnedStore &pinned_store, maps::Registry &registry)
    : pinned_store_(pinned_store), registry_(registry) {
    for (const auto &[first_id, record] : pinned_store.read(names_record)) {
        uint32_t id = last_record_id_ = first_id;
        last_record_ = record;
        for (const std::string &name : split(record, '\n')) {
            registry.set_project(id, name);
            ids_.edit()[name] = id++;
        }
    }
}

Result<uint32_t> ProjectIds::of(const std::string &name) {
    if (const auto known = ids_->find(name); known != ids_->end()) {
        return known->second;
    }
    const auto id = static_cast<uint32_t>(ids_->size() + 1);
    const bool fits = id != 1 && last_record_.size() + name.size() < sizeof(bh_piece::text);
    std::string record = fits ? last_record_ + '\n' + name : name;
    TRY(pinned_store_.write(names_record, fits ? last_record_id_ : id, record));
    last_record_id_ = fits ? last_record_id_ : id;
    last_record_ = std::move(record);
    registry_.set_project(id, name);
    return ids_.edit()[name] = id;
}

namespace {

using nlohmann::json;

// A sequence of CBOR maps, since a file's bytes need not be UTF-8. A later one overrides files of an earlier, and
// removes those whose text is null.
constexpr const char *file_name = "/last-good-config.cbor";
constexpr int format_version = 1;

std::string record_of(const policy::ConfigFiles &files, const std::vector<std::string> &removed = {}) {
    json record = {{"version", format_version}, {"directory", files.directory}, {"texts", files.texts}};
    for (const std::string &name : removed) {
        record["texts"][name] = nullptr;
    }
    std::string bytes;
    json::to_cbor(record, bytes);
    return bytes;
}

// An older copy could bring back rights that have been taken away.
Result<> or_remove(const std::string &path, Result<> saved) {
    if (!saved) {
        unlink(path.c_str());
    }
    return saved;
}

// Returns the size that the file had.
Result<off_t> append(const std::string &path, std::string_view bytes) {
    const os::Fd file = TRY(os::open_file(path, O_WRONLY | O_APPEND | O_DSYNC));
    const off_t size = lseek(file.get(), 0, SEEK_END);
    TRY(os::write_all(file.get(), bytes));
    return size;
}

Result<> rewrite(const std::string &state_directory, const policy::ConfigFiles &files) {
    const std::string path = state_directory + file_name;
    const std::string bytes = record_of(files);
    if (os::read_file(path).value_or("") == bytes) {
        return {};
    }
    mkdir(state_directory.c_str(), 0700);
    return or_remove(path, os::replace_file(path, bytes, 0600));
}

} // namespace

Result<> save_last_good(const std::string &state_directory, const policy::FileDelta &files) {
    if (files.is_full) {
        return rewrite(state_directory, files.written);
    }
    constexpr size_t least_to_rewrite = 1 << 20;
    const std::string path = state_directory + file_name;
    const std::string bytes = record_of(files.written, files.removed);
    return or_remove(path, [&]() -> Result<> {
        const size_t size = TRY(append(path, bytes));
        if (size + bytes.size() < std::max(least_to_rewrite, 2 * std::bit_floor(size))) {
            return {};
        }
        return rewrite(state_directory, TRY(load_last_good(state_directory, files.written.directory)));
    }());
}

Result<policy::ConfigFiles> load_last_good(const std::string &state_directory, const std::string &config_directory) {
    std::istringstream records(TRY(os::read_file(state_directory + file_name)));
    try {
        json texts = json::object();
        do {
            const json saved = json::from_cbor(records, false);
            if (saved.at("version") != format_version || saved.at("directory") != config_directory) {
                return fail("the saved configuration is another version's or another folder's");
            }
            texts.merge_patch(saved.at("texts"));
        } while (records.peek() != EOF);
        return policy::ConfigFiles{config_directory, texts};
    } catch (const json::exception &) {
        return fail("the saved configuration is damaged");
    }
}

} // namespace bulkhead::daemon
