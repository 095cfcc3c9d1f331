#include "sandbox/supervisor/filter.h"

#include "sandbox/supervisor/syscalls.h"

#include <linux/audit.h>
#include <linux/net.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

namespace bulkhead::sandbox::supervisor {
namespace {

constexpr int first_unknown_call = 463; // setxattrat(2). Any later one may take a path too
constexpr int first_x32_call = 0x40000000;

sock_filter result(uint32_t value) {
    return BPF_STMT(BPF_RET | BPF_K, value);
}

// The instructions for one call: conditions under which it is allowed, and then what happens to it otherwise.
class Block {
  public:
    Block &allow_if_any(const Argument &argument, uint32_t bits) { return test(argument, bits, true); }
    Block &allow_unless_any(const Argument &argument, uint32_t bits) { return test(argument, bits, false); }

    Block &allow_unless_among(const Argument &argument, std::initializer_list<uint32_t> values, uint32_t mask = ~0U) {
        load(argument);
        program_.push_back(BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask));
        auto left = static_cast<uint8_t>(values.size());
        for (const uint32_t value : values) {
            program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, left--, 0));
        }
        program_.push_back(result(SECCOMP_RET_ALLOW));
        return *this;
    }

    Block &allow_if_null(const Argument &argument) {
        load(argument);
        program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 3));
        load(argument, sizeof(uint32_t));
        program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1));
        program_.push_back(result(SECCOMP_RET_ALLOW));
        return *this;
    }

    Program supervise() { return end(SECCOMP_RET_USER_NOTIF); }
    Program answer(int code) { return end(SECCOMP_RET_ERRNO | code); }

  private:
    void load(const Argument &argument, size_t offset = 0) { // half of it, on a little-endian machine
        const auto position =
            static_cast<uint32_t>(offsetof(seccomp_data, args) + sizeof(uint64_t) * argument.index + offset);
        program_.push_back(argument.index < 0
                               ? sock_filter BPF_STMT(BPF_LD | BPF_IMM, static_cast<uint32_t>(argument.constant))
                               : sock_filter BPF_STMT(BPF_LD | BPF_W | BPF_ABS, position));
    }

    Block &test(const Argument &argument, uint32_t bits, bool allows_if_set) {
        load(argument);
        program_.push_back(BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, !allows_if_set, allows_if_set));
        program_.push_back(result(SECCOMP_RET_ALLOW));
        return *this;
    }

    Program end(uint32_t action) {
        program_.push_back(result(action));
        return std::move(program_);
    }

    Program program_;
};

Program block_for_open(const Argument &flags, const Supervision &wanted) {
    Block block;
    block.allow_if_any(flags, O_PATH);
    if (!wanted.reads) {
        block.allow_unless_any(flags, O_ACCMODE | O_CREAT | O_TRUNC);
    }
    if (!wanted.writes) {
        block.allow_if_any(flags, O_ACCMODE);
    }
    return wanted.reads || wanted.writes ? block.supervise() : Program();
}

// Empty where the call is left alone.
Program block_for(const Syscall &call, const Supervision &wanted) {
    const auto &argument = call.arguments;
    const auto only_if = [](bool is_wanted, Block &block) { return is_wanted ? block.supervise() : Program(); };
    Block block;
    switch (call.operation) {
    case Operation::open:
        return block_for_open(argument[2], wanted);
    case Operation::access:
        return only_if(wanted.has_files(), block.allow_unless_any(argument[3], R_OK | W_OK | X_OK));
    case Operation::execute:
        return only_if(wanted.reads || wanted.mappings, block);
    case Operation::map:
        block.allow_if_any(argument[2], MAP_ANONYMOUS);
        [[fallthrough]];
    case Operation::protect:
        return only_if(wanted.mappings, block.allow_unless_any(argument[1], PROT_EXEC));
    case Operation::get_xattr:
    case Operation::watch:
        return only_if(wanted.reads, block);
    case Operation::ioctl: // the types that filesystems use: the common ones, XFS, FAT, btrfs, Ceph, bcachefs and F2FS
        return only_if(
            wanted.reads || wanted.writes,
            block.allow_unless_among(argument[1],
                                     {'f' << 8, 'v' << 8, 'X' << 8, 'r' << 8, 0x9400, 0x9700, 0xbc00, 0xf500}, 0xff00));
    case Operation::socket_call:
        block.allow_unless_among(argument[0],
                                 {SYS_BIND, static_cast<uint32_t>(wanted.connections ? SYS_CONNECT : SYS_BIND)});
        [[fallthrough]];
    case Operation::bind:
        return only_if(wanted.writes || wanted.connections, block);
    case Operation::connect:
        return only_if(wanted.connections, block);
    case Operation::chroot:
    case Operation::restrict:
        return block.supervise();
    default:
        return only_if(wanted.writes, block);
    }
}

struct Row {
    int native, i386;
    Program block;
};

std::vector<Row> rows_for(const Supervision &wanted) {
    std::vector<Row> rows;
    for (const Syscall &call : syscalls()) {
        rows.push_back({call.native, call.i386, block_for(call, wanted)});
    }
    // The memory of a process that is not dumpable could not be read.
    rows.push_back({SYS_prctl, 172, Block().allow_unless_among({0}, {PR_SET_DUMPABLE}).answer(0)});
    // Once the supervisor is dead, a second listener would get its calls.
    rows.push_back({SYS_seccomp, 354, Block().allow_unless_any({1}, SECCOMP_FILTER_FLAG_NEW_LISTENER).answer(EBUSY)});
    // That limit names a process's own Landlock domain; see domains.h.
    rows.push_back({SYS_setrlimit, 75, Block().allow_unless_among({0}, {RLIMIT_LOCKS}).answer(EPERM)});
    rows.push_back(
        {SYS_prlimit64, 340, Block().allow_unless_among({1}, {RLIMIT_LOCKS}).allow_if_null({2}).answer(EPERM)});
    for (const int number : {SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register}) {
        rows.push_back({number, number, Block().answer(ENOSYS)});
    }
    if (!wanted.has_files()) {
        return rows;
    }
    // The filter cannot read openat2's flags, and SECCOMP_IOCTL_NOTIF_ADDFD passes no O_PATH descriptor.
    rows.push_back({SYS_openat2, SYS_openat2, Block().answer(ENOSYS)});
    for (const int number : {SYS_open_tree, SYS_fsopen, SYS_fspick, SYS_mount_setattr}) {
        rows.push_back({number, number, Block().answer(EPERM)});
    }
    rows.push_back({SYS_open_by_handle_at, 342, Block().answer(EPERM)});
    rows.push_back({SYS_fanotify_init, 338, Block().answer(EPERM)});
    for (const int number : {16, 95, 182, 30, 271, 299, 86}) { // 16-bit ids, times in microseconds, and uselib(2)
        rows.push_back({-1, number, Block().answer(ENOSYS)});
    }
    return rows;
}

void add_architecture(uint32_t architecture, int Row::*number, const std::vector<Row> &rows, uint32_t first_refused,
                      Program &program) {
    Program body = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    for (const Row &row : rows) {
        if (row.*number >= 0 && !row.block.empty()) {
            body.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(row.*number), 0,
                                    static_cast<uint8_t>(row.block.size())));
            body.insert(body.end(), row.block.begin(), row.block.end());
        }
    }
    body.insert(body.end(), {BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, first_refused, 0, 1),
                             result(SECCOMP_RET_ERRNO | ENOSYS), result(SECCOMP_RET_ALLOW)});
    program.insert(program.end(), {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architecture, 1, 0),
                                   BPF_STMT(BPF_JMP | BPF_JA, static_cast<uint32_t>(body.size()))});
    program.insert(program.end(), body.begin(), body.end());
}

} // namespace

Program filter_for(const Supervision &supervision) {
    const std::vector<Row> rows = rows_for(supervision);
    const uint32_t first_refused = supervision.has_files() ? first_unknown_call : first_x32_call;
    Program program = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch))};
#ifdef __x86_64__
    add_architecture(AUDIT_ARCH_X86_64, &Row::native, rows, first_refused, program);
    add_architecture(AUDIT_ARCH_I386, &Row::i386, rows, first_refused, program);
#else
    add_architecture(AUDIT_ARCH_AARCH64, &Row::native, rows, first_refused, program);
#endif
    program.push_back(result(SECCOMP_RET_KILL_PROCESS));
    return program;
}

Result<os::Fd> install_filter(Program program) {
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    os::Fd listener(static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, filter_flags, &filter)));
    return listener ? Result<os::Fd>(std::move(listener)) : fail_errno("cannot install the supervisor's filter");
}

} // namespace bulkhead::sandbox::supervisor
