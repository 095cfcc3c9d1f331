#include "sandbox/apply/inheritance.h"

#include "base/text.h"
#include "sandbox/apply/namespace.h"
#include "sandbox/checkout/git.h"
#include "sandbox/spec/home.h"
#include "site/resolve.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

// Empty unless the variable has an absolute path.
std::string directory_in(const char *variable) {
    const char *value = getenv(variable);
    return value != nullptr && *value == '/' ? site::resolve(value).path : "";
}

void make_directory(const std::string &path) {
    std::error_code left_to_the_command;
    if (std::filesystem::create_directories(path, left_to_the_command)) {
        chmod(path.c_str(), 0700);
    }
}

bool is_viewed(std::string_view path, const std::vector<policy::View> &views) {
    return std::ranges::any_of(views, [&](const policy::View &view) { return is_within(path, view.target); });
}

} // namespace

Result<> enter_again(const std::string &directory, const MountPlan &mounts, const std::vector<policy::View> &views,
                     std::vector<std::string> &notes) {
    const bool may_be_gone = directory.empty() || is_viewed(directory, views);
    if ((!may_be_gone && nearest(mounts.mounts, directory)->first == "/") || chdir(directory.c_str()) == 0) {
        return {};
    }
    if (!may_be_gone) {
        return fail("{}; start in another",
                    fail_errno("the sandbox cannot enter the working directory {}", quote(directory)).value().message);
    }
    notes.push_back(fail_errno("starting in /, not in {}", quote(directory)).value().message);
    return chdir("/") == 0 ? Result<>() : fail_errno("cannot enter /");
}

std::vector<std::string> mend_directory_variables(const policy::OwnMounts &mounts, const CanWrite &can_write) {
    for (const char *variable : {"HOME", "TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME"}) {
        if (const std::string path = mounts.private_directories.empty() ? "" : directory_in(variable);
            mounts.private_at(path) != nullptr) {
            make_directory(path);
        }
    }
    std::vector<std::string> notes;
    for (const char *variable : {"TMPDIR", "TMP", "TEMP"}) {
        const std::string path = directory_in(variable);
        if (path.empty() || can_write(path)) {
            continue;
        }
        if (can_write("/tmp")) {
            setenv(variable, "/tmp", 1);
        } else {
            notes.push_back(
                fmt::format("{0} is {1}, which the command cannot write; add --private {1}", variable, quote(path)));
        }
    }
    return notes;
}

void redirect_caches(const policy::OwnMounts &mounts, const CanWrite &can_write) {
    if (mounts.private_at("/var/tmp") == nullptr) {
        return;
    }
    const std::string home = own_home();
    for (const auto &[variable, name] : {std::pair{"XDG_CACHE_HOME", ".cache"},
                                         {"npm_config_cache", ".npm"},
                                         {"CARGO_HOME", ".cargo"},
                                         {"GOPATH", "go"},
                                         {"XDG_RUNTIME_DIR", ".run"}}) {
        std::string usual = directory_in(variable);
        if (usual.empty() && !home.empty() && std::string_view(name) != ".run") {
            usual = site::resolve(child_of(home, name)).path;
        }
        if (usual.empty() || !can_write(usual)) {
            const std::string own = child_of("/var/tmp", name);
            mkdir(own.c_str(), 0700);
            setenv(variable, own.c_str(), 1);
        }
    }
}

void let_git_pass_covers(const MountPlan &mounts) {
    if (std::ranges::none_of(mounts.mounts, [](const auto &each) {
            return each.second.kind == PlannedMount::Kind::refused && !each.second.is_directory &&
                   !each.second.may_vanish;
        })) {
        return;
    }
    const char *given = getenv("GIT_CONFIG_COUNT");
    const unsigned long count = given != nullptr ? strtoul(given, nullptr, 10) : 0;
    setenv(fmt::format("GIT_CONFIG_KEY_{}", count).c_str(), "core.checkStat", 1);
    setenv(fmt::format("GIT_CONFIG_VALUE_{}", count).c_str(), "minimal", 1);
    setenv("GIT_CONFIG_COUNT", std::to_string(count + 1).c_str(), 1);
}

Result<> copy_ssh_settings(const std::function<bool(const std::string &path)> &can_read) {
    const std::string folder = "/etc/ssh/ssh_config.d";
    const auto original = os::open_file(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    struct stat status{};
    if (!original || fstat(original->get(), &status) != 0 || status.st_uid == 0 || status.st_uid == geteuid()) {
        return {};
    }
    const std::vector<std::string> names = TRY(os::names_in(original->get()));
    if (names.empty()) {
        return {};
    }
    const os::Fd copies = TRY(new_tmpfs("755", MOUNT_ATTR_NOEXEC));
    for (const std::string &name : names) {
        if (const std::string file = site::resolve(child_of(folder, name)).path; can_read(file)) {
            TRY(os::write_all(TRY(os::open_file(name, O_WRONLY | O_CREAT, copies.get())).get(), start_of_file(file)));
        }
    }
    mount_attr change{.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(copies.get(), "", AT_EMPTY_PATH, &change, sizeof(change)) != 0) {
        return fail_errno("cannot make the copy of {} read-only", folder);
    }
    return attach(copies, folder);
}

} // namespace bulkhead::sandbox
