#include "sandbox/apply/terminals.h"

#include "base/text.h"
#include "sandbox/apply/namespace.h"
#include "sandbox/host/host.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <climits>

namespace bulkhead::sandbox {

constexpr const char *console = "/dev/console";

Result<> mount_own_terminals() {
    std::string own;
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        std::array<char, PATH_MAX> name{};
        if (ttyname_r(fd, name.data(), name.size()) != 0 || !is_within(name.data(), "/dev/pts") ||
            type_on_disk(console) == 0) {
            continue;
        }
        if (own.empty()) {
            own = name.data();
            TRY(attach(TRY(clone_tree(TRY(os::open_resolved(own)), 0)), console));
        }
        // ttyname(3) goes by the path that a descriptor was opened with.
        if (const auto again = os::open_file(console, fcntl(fd, F_GETFL) | O_NOCTTY); again && own == name.data()) {
            dup2(again->get(), fd);
        }
    }
    return attach(TRY(new_devpts()), "/dev/pts");
}

Result<> block_tty_injection() {
    if (trimmed(os::read_file("/proc/sys/dev/tty/legacy_tiocsti").value_or("")) == "0") {
        return {};
    }
    // The number of ioctl(2) in each kind of program that x86-64 and arm64 run.
    constexpr auto numbers = std::to_array<std::pair<__u32, __u32>>({{AUDIT_ARCH_X86_64, 16},
                                                                     {AUDIT_ARCH_X86_64, 0x40000000 + 514},
                                                                     {AUDIT_ARCH_I386, 54},
                                                                     {AUDIT_ARCH_AARCH64, 29},
                                                                     {AUDIT_ARCH_ARM, 54}});
    std::vector<sock_filter> program;
    for (const auto &[architecture, number] : numbers) {
        program.insert(program.end(), {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architecture, 0, 6),
                                       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
                                       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TIOCSTI, 1, 0),
                                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TIOCLINUX, 0, 1),
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)});
    }
    program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) != 0) {
        return fail_errno("without the agent, a workload here can type into its terminal, as seccomp cannot stop it");
    }
    return {};
}

} // namespace bulkhead::sandbox
