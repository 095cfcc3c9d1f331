#include "agent/daemon/last_good.h"

#include "agent/os/fd.h"

#include <nlohmann/json.hpp>
#include <sys/stat.h>

namespace bulkhead::daemon {
namespace {

using nlohmann::json;

// CBOR, since a file's bytes need not be UTF-8.
constexpr const char *file_name = "/last-good-config.cbor";
constexpr int format_version = 1;

} // namespace

Result<> save_last_good(const std::string &state_directory, const policy::ConfigFiles &files) {
    std::string bytes;
    json::to_cbor({{"version", format_version}, {"directory", files.directory}, {"texts", files.texts}}, bytes);
    if (os::read_file(state_directory + file_name).value_or("") == bytes) {
        return {};
    }
    mkdir(state_directory.c_str(), 0700);
    auto saved = os::replace_file(state_directory + file_name, bytes, 0600);
    if (!saved) { // an older copy could bring back rights that have been taken away
        unlink((state_directory + file_name).c_str());
    }
    return saved;
}

Result<policy::ConfigFiles> load_last_good(const std::string &state_directory, const std::string &config_directory) {
    try {
        const json saved = json::from_cbor(TRY(os::read_file(state_directory + file_name)));
        if (saved.at("version") != format_version || saved.at("directory") != config_directory) {
            return fail("the saved configuration is another version's or another folder's");
        }
        return policy::ConfigFiles{config_directory, saved.at("texts")};
    } catch (const json::exception &) {
        return fail("the saved configuration is damaged");
    }
}

} // namespace bulkhead::daemon
