#include "agent/projects/last_good.h"

#include "base/fd.h"

#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include <sstream>

namespace bulkhead::daemon {
namespace {

using nlohmann::json;

// A sequence of CBOR maps, since a file's bytes need not be UTF-8. A later one overrides files of an earlier.
constexpr const char *file_name = "/last-good-config.cbor";
constexpr int format_version = 1;

std::string record_of(const policy::ConfigFiles &files) {
    std::string bytes;
    json::to_cbor({{"version", format_version}, {"directory", files.directory}, {"texts", files.texts}}, bytes);
    return bytes;
}

// An older copy could bring back rights that have been taken away.
Result<> or_remove(const std::string &path, Result<> saved) {
    if (!saved) {
        unlink(path.c_str());
    }
    return saved;
}

Result<> append(const std::string &path, std::string_view bytes) {
    return os::write_all(TRY(os::open_file(path, O_WRONLY | O_APPEND | O_DSYNC)).get(), bytes);
}

} // namespace

Result<> save_last_good(const std::string &state_directory, const policy::ConfigFiles &files) {
    const std::string path = state_directory + file_name;
    const std::string bytes = record_of(files);
    if (os::read_file(path).value_or("") == bytes) {
        return {};
    }
    mkdir(state_directory.c_str(), 0700);
    return or_remove(path, os::replace_file(path, bytes, 0600));
}

Result<> amend_last_good(const std::string &state_directory, const policy::ConfigFiles &files) {
    const std::string path = state_directory + file_name;
    return or_remove(path, append(path, record_of(files)));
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
            texts.update(saved.at("texts"));
        } while (records.peek() != EOF);
        return policy::ConfigFiles{config_directory, texts};
    } catch (const json::exception &) {
        return fail("the saved configuration is damaged");
    }
}

} // namespace bulkhead::daemon
