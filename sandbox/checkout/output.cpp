#include "sandbox/checkout/output.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

namespace bulkhead::sandbox {
namespace {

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
    return code == 0 ? Result<pid_t>(child) : fail_with(code, "cannot run {}", words[0]);
}

} // namespace

Result<std::string> output_of(std::vector<std::string> words, std::string_view input,
                              std::vector<std::string> variables) {
    const std::string name(name_of(words.front()));
    const os::Fd given(memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    std::array<int, 2> ends{};
    if (!given || !os::write_all(given.get(), input) || lseek(given.get(), 0, SEEK_SET) != 0 ||
        fcntl(given.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("cannot run {}", name);
    }
    const os::Fd ours(ends[0]);
    os::Fd theirs(ends[1]);
    if (os::read_all(given.get()).value_or("") != input || lseek(given.get(), 0, SEEK_SET) != 0) {
        return fail_as(EIO, "{}'s input has changed", name);
    }
    const auto handler = signal(SIGCHLD, SIG_DFL); // a caller may have left it ignored, which loses the status
    const auto child = spawn(std::move(words), std::move(variables), given.get(), theirs.get());
    theirs = os::Fd();
    auto output = child ? os::read_all(ours.get()) : Failure(child.error());
    int status = 0;
    const bool has_failed = child && (TEMP_FAILURE_RETRY(waitpid(*child, &status, 0)) < 0 || status != 0);
    signal(SIGCHLD, handler);
    return has_failed ? fail_as(EINVAL, "{} cannot read it", name) : std::move(output);
}

} // namespace bulkhead::sandbox
