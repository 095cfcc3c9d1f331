#include "agent/projects/last_good.h"

#include "base/fd.h"

#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include <bit>
#include <sstream>

namespace bulkhead::daemon {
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
