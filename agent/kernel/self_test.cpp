#include "agent/kernel/self_test.h"

#include "agent/kernel/maps.h"
#include "agent/kernel/skeleton.h"

#include <sys/wait.h>

namespace bulkhead::kernel {
namespace {

enum Outcome { denied, cannot_try, allowed };

Outcome try_open(int procs) {
    const auto open_root = [] { return open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC) < 0 ? errno : 0; };
    if (open_root() != 0 || write(procs, "0", 1) != 1) {
        return cannot_try;
    }
    return open_root() == EACCES ? denied : allowed;
}

Result<> provoke(const Programs &programs, const os::Cgroup &cgroup) {
    const uint32_t empty_tree = ++programs.skeleton().bss->last_node;
    TRY(open_bindings(programs)->write(cgroup, {.rules = empty_tree, .flags = BH_QUIET}));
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

} // namespace

Result<> self_test(const Programs &programs, os::Cgroups &cgroups) {
    const os::Cgroup cgroup = TRY(cgroups.make_child(TRY(os::cgroup_of_process(getpid()))));
    auto result = provoke(programs, cgroup);
    const auto removed = cgroups.remove(cgroup.path);
    return result ? removed : result;
}

} // namespace bulkhead::kernel
