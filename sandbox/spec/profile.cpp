#include "sandbox/spec/profile.h"

#include "base/text.h"
#include "config/files.h"
#include "policy/format/profiles.h"
#include "sandbox/spec/home.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

std::string user_folder(const std::string &home) {
    return config_home(home) + "/bulkhead";
}

std::vector<std::filesystem::path> user_profiles(const std::string &home) {
    std::error_code none;
    return home.empty() ? std::vector<std::filesystem::path>()
                        : std::vector<std::filesystem::path>(
                              std::filesystem::directory_iterator(user_folder(home) + "/profiles", none), {});
}

// A file that is there and cannot be read is an error, since it may restrict.
Result<> add_user_file(const std::string &stem, std::vector<policy::Document> &documents) {
    const auto exists = [](const std::string &file) {
        std::error_code error;
        return std::filesystem::symlink_status(file, error).type() != std::filesystem::file_type::not_found;
    };
    if (exists(stem + ".yaml")) {
        documents.push_back(TRY(config::read_yaml(stem + ".yaml")));
    } else if (exists(stem + ".yml")) {
        return fail("{}: name this file {}.yaml", quote(stem + ".yml"), quote(name_of(stem)));
    }
    return {};
}

} // namespace

std::vector<std::string> profile_names(const std::string &home) {
    std::set<std::string> names;
    for (const auto &[name, text] : policy::shipped_profiles()) {
        names.emplace(name);
    }
    for (const std::filesystem::path &file : user_profiles(home)) {
        if (file.extension() == ".yaml" || file.extension() == ".yml") {
            names.insert(file.stem());
        }
    }
    return {names.begin(), names.end()};
}

Result<std::vector<policy::Document>> profile_documents(const std::string &name, const std::string &home) {
    if (const std::vector<std::string> names = profile_names(home); std::ranges::count(names, name) == 0) {
        return fail("there is no profile {}; choose from: {}{}", quote(name), quote(joined(names, ",")),
                    spelling_hint(name, names));
    }
    std::vector<policy::Document> documents;
    for (const std::string &each :
         name == generic_profile ? std::vector{name} : std::vector<std::string>{generic_profile, name}) {
        if (const auto found = policy::shipped_profiles().find(each); found != policy::shipped_profiles().end()) {
            documents.push_back(TRY(policy::parse_yaml(std::string(found->second), "")));
            documents.back().origin = "profile " + each;
        }
    }
    if (!home.empty() && access(home.c_str(), X_OK) == 0) {
        TRY(add_user_file(user_folder(home) + "/code", documents));
        TRY(add_user_file(fmt::format("{}/profiles/{}", user_folder(home), name), documents));
    }
    return documents;
}

std::vector<std::string> profile_sources(const std::string &home) {
    if (home.empty()) {
        return {};
    }
    std::vector<std::string> paths = {user_folder(home), user_folder(home) + "/code.yaml",
                                      user_folder(home) + "/profiles"};
    std::ranges::copy(user_profiles(home), std::back_inserter(paths));
    return paths;
}

} // namespace bulkhead::sandbox
