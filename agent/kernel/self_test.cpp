#include "agent/kernel/self_test.h"

#include "agent/kernel/maps.h"
#include "agent/kernel/skeleton.h"

#include <sys/wait.h>

namespace bulkhead::kernel {
namespace {

constexpr const char *cgroup_prefix = "bulkhead-self-test-";

enum Outcome { denied, cannot_try, allowed };

Outcome try_open(int procs) {
    const auto open_root = [] { return open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC) < 0 ? errno : 0; };
    if (open_root() != 0 || write(procs, "0", 1) != 1) {
        return cannot_try;
    }
    return open_root() == EACCES ? denied : allowed;
}

Result<> provoke(const Programs &programs, const os::Cgroup &cgroup) {
    const auto bound = open_bindings(programs)->write(cgroup, {.rules = BH_EMPTY_TREE, .flags = BH_QUIET});
    TRY(bound || bound.error().code != ENOSPC ? bound : Result<>());
    shared(programs.skeleton().bss->self_test_cgroup) = bound ? 0 : cgroup.id;
    const os::Fd procs = TRY(os::open_file("cgroup.procs", O_WRONLY, cgroup.fd.get()));
    const pid_t child = fork();
    if (child == 0) {
        _exit(try_open(procs.get()));
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        return fail_errno("the self-test cannot run a process");
    }
    if (!WIFEXITED(status) || WEXITSTATUS(status) == cannot_try) {
        return fail("the self-test's process could not open / and join its cgroup");
    }
    if (WEXITSTATUS(status) == allowed) {
        return fail("the self-test failed: the programs are attached, but a forbidden open succeeded");
    }
    return {};
}

// Of an agent that was killed during its test. It may have run in another cgroup, as each of a DaemonSet's pods does.
void remove_leftovers(os::Cgroups &cgroups) {
    for (const std::string &path : cgroups.descendants("/")) {
        if (path.substr(path.rfind('/') + 1).starts_with(cgroup_prefix)) {
            static_cast<void>(cgroups.remove(path)); // the next start tries again
        }
    }
}

} // namespace

Result<> self_test(const Programs &programs, os::Cgroups &cgroups) {
    remove_leftovers(cgroups);
    const os::Cgroup cgroup = TRY(cgroups.make_child(TRY(os::cgroup_of_process(getpid())), cgroup_prefix));
    auto result = provoke(programs, cgroup);
    const auto removed = cgroups.remove(cgroup.path);
    return result ? removed : result;
}

} // namespace bulkhead::kernel
