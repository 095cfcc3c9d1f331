#include "sandbox/checkout/git_config.h"

#include "base/path.h"
#include "base/text.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace bulkhead::sandbox {
namespace {

constexpr size_t max_files = 64;

// It saves starting git for most files. A key cannot be quoted or continued on another line, as a value can.
bool may_name_files(std::string text) {
    std::ranges::replace(text, '\0', ' ');
    return std::ranges::any_of(
        std::array{"include", "hookspath", "worktree", "excludesfile", "attributesfile", "template"},
        [&](const char *word) { return strcasestr(text.c_str(), word) != nullptr; });
}

} // namespace

Result<std::vector<GitSetting>> parse_git_settings(std::string_view text) {
    std::vector<GitSetting> settings;
    const std::string listing =
        text.empty() ? "" : TRY(run_git({"config", "--file", "-", "--no-includes", "--null", "--list"}, text));
    for (const std::string &item : split(listing, '\0')) {
        const size_t end = std::min(item.find('\n'), item.size());
        settings.push_back({item.substr(0, end), item.substr(std::min(end + 1, item.size()))});
    }
    return settings;
}

void GitConfig::read(const std::string &file, const std::string &home) {
    if (files.size() == max_files || std::ranges::count(files, file) != 0) {
        return;
    }
    files.push_back(file);
    if (access(file.c_str(), R_OK) != 0 && errno == EACCES) {
        unknown.push_back(fail_errno("cannot read {}", quote(file)).value().message);
    }
    const std::string text = start_of_file(file);
    const auto settings = parse_git_settings(may_name_files(text) ? text : "");
    if (!settings) {
        unknown.push_back(fmt::format("{}: {}", quote(file), settings.error().message));
        return;
    }
    for (auto [key, value] : *settings) {
        if (value.starts_with("~/")) {
            value.replace(0, 1, home);
        }
        if (value.empty()) {
            continue;
        }
        if (key == "include.path" || (key.starts_with("includeif.") && key.ends_with(".path"))) {
            read(value.starts_with('/') ? value : child_of(parent_of(file), value), home);
        } else if (key == "core.hookspath") {
            hooks.push_back(value);
        } else if (key == "core.worktree") {
            worktree = value;
        } else if (key == "core.excludesfile" || key == "core.attributesfile" || key == "commit.template") {
            mentioned.push_back(value);
        }
    }
}

} // namespace bulkhead::sandbox
