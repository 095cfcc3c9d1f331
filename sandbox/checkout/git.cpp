#include "sandbox/checkout/git.h"

#include "base/fd.h"
#include "base/path.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace bulkhead::sandbox {
namespace {

constexpr size_t max_file_size = size_t{1} << 20;

// Not by PATH, which often has a directory of the checkout, as .venv/bin is.
const char *find_git() {
    constexpr std::array places = {"/usr/bin/git", "/usr/local/bin/git", "/run/current-system/sw/bin/git",
                                   "/home/linuxbrew/.linuxbrew/bin/git", "/opt/conda/bin/git"};
    const auto *found = std::ranges::find_if(places, [](const char *path) { return access(path, X_OK) == 0; });
    return found != places.end() ? *found : nullptr;
}

std::vector<char *> as_array(std::vector<std::string> &words) {
    std::vector<char *> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string &word) { return word.data(); });
    return pointers;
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
        posix_spawn(&child, words[0].c_str(), &actions, nullptr, as_array(words).data(), as_array(variables).data());
    posix_spawn_file_actions_destroy(&actions);
    return code == 0 ? Result<pid_t>(child) : fail_with(code, "cannot run git");
}

} // namespace

std::string start_of_file(const std::string &path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return "";
    }
    const auto file = os::open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    return file ? os::read_all(file->get(), max_file_size).value_or("") : "";
}

// A workload could open a pipe, or a file that is not sealed, again through /proc.
Result<std::string> run_git(const std::vector<std::string> &arguments, std::string_view input,
                            const std::vector<std::string> &variables) {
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

} // namespace bulkhead::sandbox
