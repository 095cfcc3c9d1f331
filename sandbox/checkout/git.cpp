#include "sandbox/checkout/git.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/checkout/output.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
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

// With no settings and only these variables, so that it runs no program of a checkout's. ENOENT if there is no git.
Result<std::string> run_git(std::vector<std::string> words, std::string_view input,
                            std::vector<std::string> variables = {}) {
    const char *program = find_git();
    if (program == nullptr) {
        return fail_as(ENOENT, "there is no git in /usr/bin or /usr/local/bin");
    }
    words.insert(words.begin(), program);
    variables.insert(variables.end(), {"GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C"});
    return output_of(std::move(words), input, std::move(variables));
}

// A key with no value is true.
std::vector<GitSetting> settings_in(const std::string &listing) {
    std::vector<GitSetting> settings;
    for (const std::string &item : split(listing, '\0')) {
        const size_t end = item.find('\n');
        settings.push_back({item.substr(0, end), end == std::string::npos ? "true" : item.substr(end + 1)});
    }
    return settings;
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
    return settings_in(
        text.empty() ? "" : TRY(run_git({"config", "--file", "-", "--no-includes", "--null", "--list"}, text)));
}

Result<std::vector<GitSetting>> settings_with_includes(std::string_view text, const std::string &home,
                                                       const std::string &git_dir) {
    const std::vector<std::string> words = {"config", "--file", "-", "--includes", "--null", "--list"};
    auto listing =
        git_dir.empty() ? fail("there is no repository") : run_git(words, text, {"HOME=" + home, "GIT_DIR=" + git_dir});
    return settings_in(listing ? *listing : TRY(run_git(words, text, {"HOME=" + home})));
}

// With no protocol, a partial clone cannot fetch what it lacks.
std::string read_repository(const std::string &git_dir, const std::vector<std::string> &words, std::string_view input) {
    std::vector<std::string> all = {"-c", "core.fsmonitor=false", "-c", "log.showSignature=false"};
    std::ranges::copy(words, std::back_inserter(all));
    return run_git(all, input, {"GIT_DIR=" + git_dir, "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1"}).value_or("");
}

std::vector<std::string> remote_addresses(const std::string &git_dir, const std::string &home) {
    std::vector<std::string> addresses;
    for (const std::string &line : split(
             git_dir.empty() ? "" : run_git({"remote", "-v"}, "", {"GIT_DIR=" + git_dir, "HOME=" + home}).value_or(""),
             '\n')) {
        const size_t start = line.find('\t') + 1;
        addresses.push_back(line.substr(start, line.find(' ', start) - start));
    }
    return addresses;
}

std::vector<std::string> ignored_names(const std::string &top, const std::string &git_dir,
                                       const std::vector<std::string> &excludes) {
    std::vector<std::string> words = {"--work-tree=" + top, "-C",          top,
                                      "ls-files",           "-z",          "--others",
                                      "--ignored",          "--directory", "--exclude-per-directory=.gitignore"};
    for (const std::string &file : excludes) {
        if (!read_file_head(file).empty()) {
            words.push_back("--exclude-from=" + file);
        }
    }
    return split(read_repository(git_dir, words), '\0');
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
        } else if (key == "core.excludesfile") {
            excludes.push_back(value);
        } else if (key == "core.attributesfile" || key == "commit.template") {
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
