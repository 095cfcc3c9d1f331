#include "agent/kernel/self_test_neighbour.h"

#include <arpa/inet.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

namespace bulkhead::kernel {
namespace {

// In shared memory. The children of a process with threads may not allocate.
struct Possessions {
    sockaddr_in listener{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    std::array<char, 32> process{};
    bool has_listener = false; // the loopback device may be down
};

bool joins(const os::Cgroup &cgroup) {
    const os::Fd procs(openat(cgroup.fd.get(), "cgroup.procs", O_WRONLY));
    return write(procs.get(), "0", 1) == 1;
}

[[noreturn]] void own_and_wait(const os::Cgroup &cgroup, Possessions &own) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (joins(cgroup)) {
        const int listener = socket(AF_INET, SOCK_DGRAM, 0);
        auto *address = reinterpret_cast<sockaddr *>(&own.listener);
        socklen_t size = sizeof(own.listener);
        own.has_listener = bind(listener, address, size) == 0 && getsockname(listener, address, &size) == 0;
        raise(SIGSTOP);
    }
    _exit(1);
}

enum Use { of_listener = 1, of_process = 2 };

// The uses that fail, each with the errno of a refusal.
int refused_uses(const Possessions &theirs) {
    const os::Fd client(socket(AF_INET, SOCK_DGRAM, 0));
    const auto *address = reinterpret_cast<const sockaddr *>(&theirs.listener);
    struct stat status{};
    return (theirs.has_listener && connect(client.get(), address, sizeof(theirs.listener)) != 0 && errno == ECONNREFUSED
                ? of_listener
                : 0) |
           (stat(theirs.process.data(), &status) != 0 && errno == ENOENT ? of_process : 0);
}

int refused_uses_in(const os::Cgroup &cgroup, const Possessions &theirs) {
    const pid_t child = fork();
    if (child == 0) {
        _exit(joins(cgroup) ? refused_uses(theirs) : 0);
    }
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

} // namespace

Result<> probe_neighbours(const os::Cgroup &owner, const os::Cgroup &other) {
    void *page = mmap(nullptr, sizeof(Possessions), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return fail_errno("the self-test has no memory");
    }
    Possessions &theirs = *new (page) Possessions();
    const pid_t neighbour = fork();
    if (neighbour == 0) {
        own_and_wait(owner, theirs);
    }
    int status = 0;
    const bool is_ready = neighbour > 0 && waitpid(neighbour, &status, WUNTRACED) > 0 && WIFSTOPPED(status);
    fmt::format_to_n(theirs.process.data(), theirs.process.size() - 1, "/proc/{}", neighbour);
    const int expected = of_process | (theirs.has_listener ? of_listener : 0);
    const int missed = is_ready && refused_uses(theirs) == 0 ? expected & ~refused_uses_in(other, theirs) : -1;
    if (is_ready) {
        kill(neighbour, SIGKILL);
        waitpid(neighbour, &status, 0);
    }
    munmap(page, sizeof(Possessions));
    if (missed == -1) {
        return fail("the self-test's processes could not join their cgroups, or reach each other unconfined");
    }
    return missed == 0 ? Result<>()
                       : fail("the self-test failed: the programs are attached, but another project's {} was not "
                              "refused as it must be",
                              (missed & of_listener) != 0 ? "listener" : "process");
}

} // namespace bulkhead::kernel
