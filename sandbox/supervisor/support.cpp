#include "sandbox/supervisor/support.h"

#include "base/fd.h"
#include "sandbox/spec/identity.h"
#include "sandbox/supervisor/filter.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

namespace bulkhead::sandbox {
namespace {

char ptrace_scope() {
    return os::read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0")[0];
}

// Returns 0 or an errno. It leaves a filter in the calling process.
int try_the_calls() {
    char byte = 0;
    const iovec one{&byte, 1};
    const os::Fd self(static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0)));
    if (!self || !forbid_new_privileges()) {
        return errno;
    }
    if (const auto listener = supervisor::install_filter({BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}); !listener) {
        return listener.error().code;
    }
    return process_vm_readv(getpid(), &one, 1, &one, 1, 0) == 1 &&
                   syscall(SYS_pidfd_getfd, self.get(), self.get(), 0) >= 0
               ? 0
               : errno;
}

// A filter around this process may refuse any of them, or kill for it. The child sends no SIGCHLD, which a caller may
// have left ignored.
int try_in_child() {
    const auto child = static_cast<pid_t>(syscall(SYS_clone, 0, nullptr, nullptr, nullptr, nullptr));
    if (child == 0) {
        _exit(try_the_calls());
    }
    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) < 0) {
        return errno;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

} // namespace

bool needs_ptrace_privilege() {
    return ptrace_scope() != '0';
}

Result<> try_supervising(bool has_namespace) {
    const int code = prctl(PR_GET_SECCOMP) != 0 ? try_in_child() : 0;
    if (code == EBUSY) {
        return fail(
            "a process has only one, and a sandbox or a container around this one has its own; start outside it");
    }
    if (code != 0 && code != EINVAL) {
        return fail("a seccomp filter refuses its calls: {}; allow seccomp, process_vm_readv and pidfd_getfd, as "
                    "--cap-add SYS_PTRACE does for a container",
                    errno_text(code));
    }
    // The kernel checks the flags before it reads the program.
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, supervisor::filter_flags, nullptr) != -1 || errno != EFAULT) {
        return fail("it needs seccomp as Linux 5.19 has it");
    }
    const char scope = ptrace_scope();
    const bool gets_user_namespace = has_namespace && geteuid() != 0;
    if (scope == '3' || (scope != '0' && !has_ptrace_privilege() && !gets_user_namespace)) {
        return fail("the sysctl kernel.yama.ptrace_scope is {}{}", scope,
                    scope == '3' ? "" : ", and there is no user namespace");
    }
    return {};
}

} // namespace bulkhead::sandbox
