#include "sandbox/checkout/git.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

constexpr size_t max_file_size = size_t{1} << 20;
constexpr size_t max_config_files = 64;
// Some 10,000 files. Listing more would slow each start, and so large a clone seldom ends within one second.
constexpr off_t max_index_size = off_t{1} << 20;

// Not by PATH, which often has a directory of the checkout, as .venv/bin is.
const char *find_git() {
    constexpr std::array places = {"/usr/bin/git", "/usr/local/bin/git", "/run/current-system/sw/bin/git",
                                   "/home/linuxbrew/.linuxbrew/bin/git", "/opt/conda/bin/git"};
    const auto *found = std::ranges::find_if(places, [](const char *path) { return access(path, X_OK) == 0; });
    return found != places.end() ? *found : nullptr;
}

Result<pid_t> spawn(std::vector<std::string> words, std::vector<std::string> variables, int input, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addclose(&actions, STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    pid_t child = 0;
    const int code =
        posix_spawn(&child, words[0].c_str(), &actions, nullptr, argv_of(words).data(), argv_of(variables).data());
    posix_spawn_file_actions_destroy(&actions);
    return code == 0 ? Result<pid_t>(child) : fail_with(code, "cannot run git");
}

// Runs the system's git in /, with no config and only these variables, so that it runs no program of a checkout's.
// Returns its output, or ENOENT if there is no git. Its stdin is a sealed memfd and its stdout a socket, since a
// workload could reopen a pipe or an unsealed file through /proc.
Result<std::string> run_git(const std::vector<std::string> &arguments, std::string_view input,
                            const std::vector<std::string> &variables = {}) {
    const char *program = find_git();
    if (program == nullptr) {
        return fail_as(ENOENT, "there is no git in /usr/bin or /usr/local/bin");
    }
    const os::Fd given(memfd_create("git", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    std::array<int, 2> ends{};
    if (!given || !os::write_all(given.get(), input) || lseek(given.get(), 0, SEEK_SET) != 0 ||
        fcntl(given.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("cannot run git");
    }
    const os::Fd ours(ends[0]);
    os::Fd theirs(ends[1]);
    if (os::read_all(given.get()).value_or("") != input || lseek(given.get(), 0, SEEK_SET) != 0) {
        return fail_as(EIO, "git's input has changed");
    }
    std::vector<std::string> words = {program};
    std::ranges::copy(arguments, std::back_inserter(words));
    std::vector<std::string> environment = {"GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C"};
    std::ranges::copy(variables, std::back_inserter(environment));
    const auto handler = signal(SIGCHLD, SIG_DFL); // a caller may have left it ignored, which loses the status
    const auto child = spawn(std::move(words), std::move(environment), given.get(), theirs.get());
    theirs = os::Fd();
    auto output = child ? os::read_all(ours.get()) : Failure(child.error());
    int status = 0;
    const bool has_failed = child && (TEMP_FAILURE_RETRY(waitpid(*child, &status, 0)) < 0 || status != 0);
    signal(SIGCHLD, handler);
    return has_failed ? fail_as(EINVAL, "git cannot read it") : std::move(output);
}

// Saves running git for most config files. A key cannot be quoted or continued on another line, as a value can.
bool may_name_files(std::string text) {
    std::ranges::replace(text, '\0', ' ');
    return std::ranges::any_of(
        std::array{"include", "hookspath", "worktree", "excludesfile", "attributesfile", "template"},
        [&](const char *word) { return strcasestr(text.c_str(), word) != nullptr; });
}

// Git needs a repository, and a workload could have configured filters in the checkout's own.
class EmptyRepository {
  public:
    EmptyRepository() {
        if (mkdtemp(path_.data()) == nullptr) {
            path_.clear();
            return;
        }
        mkdir((path_ + "/objects").c_str(), 0700);
        mkdir((path_ + "/refs").c_str(), 0700);
        if (const auto head = os::open_file(path_ + "/HEAD", O_WRONLY | O_CREAT | O_EXCL)) {
            static_cast<void>(os::write_all(head->get(), "ref: refs/heads/main\n")); // or else git refuses it
        }
    }
    EmptyRepository(const EmptyRepository &) = delete;
    EmptyRepository &operator=(const EmptyRepository &) = delete;
    ~EmptyRepository() {
        std::error_code left;
        std::filesystem::remove_all(path_, left);
    }

    [[nodiscard]] const std::string &path() const { return path_; }

  private:
    std::string path_ = "/tmp/bulkhead-git-XXXXXX";
};

} // namespace

std::string read_file_head(const std::string &path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return "";
    }
    const auto file = os::open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    return file ? os::read_all(file->get(), max_file_size).value_or("") : "";
}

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
    if (std::ranges::count(files, file) != 0) {
        return;
    }
    if (files.size() == max_config_files) {
        unknown.push_back(fmt::format("{}: git's settings are in more than {} files", quote(file), max_config_files));
        return;
    }
    files.push_back(file);
    if (access(file.c_str(), R_OK) != 0 && errno == EACCES) {
        unknown.push_back(fmt::format("cannot read {}: {}", quote(file), errno_text(EACCES)));
    }
    const std::string text = read_file_head(file);
    const auto settings = text.size() > max_file_size ? fail("it is larger than {} MiB", max_file_size >> 20)
                                                      : parse_git_settings(may_name_files(text) ? text : "");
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

void refresh_index(const std::string &top, const std::string &git_dir,
                   const std::function<bool(const std::string &path)> &is_denied) {
    const std::string index = git_dir + "/index";
    struct stat status{};
    struct stat log{};
    if (lstat(index.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > max_index_size ||
        status.st_mtime > time(nullptr) ||
        (stat((git_dir + "/logs/HEAD").c_str(), &log) == 0 && status.st_mtime > log.st_mtime + 1)) {
        return; // the last test: the index has been refreshed since the checkout
    }
    const EmptyRepository repository;
    const std::vector<std::string> variables = {"GIT_DIR=" + repository.path(), "GIT_INDEX_FILE=" + index,
                                                "GIT_WORK_TREE=" + top};
    const auto must_be_read = [&](const std::string &name) {
        struct stat file{};
        const std::string path = child_of(top, name);
        return is_denied(path) && lstat(path.c_str(), &file) == 0 && file.st_mtime == status.st_mtime;
    };
    if (std::ranges::any_of(split(run_git({"-C", top, "ls-files", "-z"}, "", variables).value_or(""), '\0'),
                            must_be_read)) {
        const timespec next_second{status.st_mtime + 1, 20'000'000}; // files get a coarse clock's time
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &next_second, nullptr);
        static_cast<void>(
            run_git({"-C", top, "update-index", "-q", "--ignore-submodules", "--refresh", "--force-write-index"}, "",
                    variables));
    }
}

} // namespace bulkhead::sandbox
