#include "base/logins.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <fnmatch.h>

#include <algorithm>
#include <fmt/core.h>

namespace bulkhead::os {

constexpr std::string_view login_prefix = "bulkhead-login-";
constexpr int deepest_login = 8;

std::vector<std::string> login_cgroup_patterns() {
    std::vector<std::string> patterns = {"/user.slice/user-[1-9]*.slice"};
    std::string parent;
    for (int level = 0; level < deepest_login; level++, parent += "/*") {
        patterns.push_back(fmt::format("{}/{}*", parent, login_prefix));
    }
    return patterns;
}

bool is_in_login_cgroup(const std::string &cgroup) {
    return std::ranges::any_of(login_cgroup_patterns(), [&](const std::string &pattern) {
        return fnmatch(pattern.c_str(), cgroup.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    });
}

std::string login_cgroup_name(uid_t user) {
    return fmt::format("{}{}", login_prefix, user);
}

static bool loads_login_module(const std::string &directory, const std::string &stack, int depth) {
    constexpr int deepest_include = 8;
    const std::string path = stack.starts_with('/') ? stack : child_of(directory, stack);
    for (std::string line : split(depth <= deepest_include ? read_file(path).value_or("") : "", '\n')) {
        std::ranges::replace_if(line, isspace, ' ');
        const std::vector<std::string> words = split(line.substr(0, line.find('#')), ' ');
        const bool is_session = words.size() >= 3 && in_lower_case(words[0]).ends_with("session");
        const bool includes = (words.size() == 2 && words[0] == "@include") ||
                              (is_session && (words[1] == "include" || words[1] == "substack"));
        const auto names_module = [](const std::string &word) { return word.ends_with("pam_bulkhead.so"); };
        if (includes ? loads_login_module(directory, words.back(), depth + 1)
                     : is_session && std::ranges::any_of(words, names_module)) {
            return true;
        }
    }
    return false;
}

std::vector<std::string> services_without_login_module(const std::string &directory) {
    std::vector<std::string> services = {"sshd", "cron", "crond", "atd"};
    std::erase_if(services, [&](const std::string &service) {
        return access(child_of(directory, service).c_str(), F_OK) != 0 || loads_login_module(directory, service, 0);
    });
    return services;
}

} // namespace bulkhead::os
