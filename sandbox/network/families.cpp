#include "sandbox/network/families.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/net.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <vector>

namespace bulkhead::sandbox {

Result<> block_other_families() {
    struct Refused {
        uint32_t architecture, call;
        std::vector<uint32_t> unless_first_is; // the call's first argument
        int code;
    };
    const std::vector<uint32_t> families = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, AF_ALG};
    std::vector<uint32_t> socket_calls; // i386's socketcall(2) hides the family, so it makes no socket
    for (uint32_t call = SYS_SOCKET + 1; call <= SYS_SENDMMSG; call++) {
        socket_calls.push_back(call);
    }
    std::vector<Refused> rows = {{AUDIT_ARCH_I386, 102, socket_calls, ENOSYS}};
    for (const auto &[architecture, socket_call, request_key] :
         std::to_array<std::array<uint32_t, 3>>({{AUDIT_ARCH_X86_64, 41, 249},
                                                 {AUDIT_ARCH_I386, 359, 287},
                                                 {AUDIT_ARCH_AARCH64, 198, 218},
                                                 {AUDIT_ARCH_ARM, 281, 310}})) {
        rows.push_back({architecture, socket_call, families, EAFNOSUPPORT});
        rows.push_back({architecture, request_key, {}, ENOSYS});
        rows.push_back({architecture, SYS_io_uring_setup, {}, ENOSYS});
    }
    std::vector<sock_filter> program;
    for (const Refused &row : rows) {
        constexpr uint32_t x32_bit = 0x40000000;
        auto left = static_cast<uint8_t>(row.unless_first_is.size());
        program.insert(program.end(),
                       {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, row.architecture, 0, static_cast<uint8_t>(left + 5)),
                        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~x32_bit),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, row.call, 0, static_cast<uint8_t>(left + 2)),
                        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[0]))});
        for (const uint32_t value : row.unless_first_is) {
            program.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, left--, 0));
        }
        program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | row.code));
    }
    program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) == 0
               ? Result<>()
               : fail_errno("cannot keep the workload from sockets that ignore its network namespace");
}

} // namespace bulkhead::sandbox
