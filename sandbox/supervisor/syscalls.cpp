#include "sandbox/supervisor/syscalls.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#include <algorithm>

#ifdef __x86_64__
#define X86(name) SYS_##name
#else
#define X86(name) (-1)
#endif

namespace bulkhead::sandbox::supervisor {
namespace {

constexpr Argument a0{0}, a1{1}, a2{2}, a3{3}, a4{4}; // NOLINT(readability-isolate-declaration)

constexpr Argument is(int64_t value) {
    return {.constant = value};
}

constexpr Argument cwd = is(AT_FDCWD);
constexpr Argument none = is(0);
constexpr Argument no_follow = is(AT_SYMLINK_NOFOLLOW);
constexpr Argument held = is(of_descriptor);

constexpr int sys_fchmodat2 = 452;

constexpr auto table = std::to_array<Syscall>({
    {SYS_openat, 295, Operation::open, {a0, a1, a2, a3}},
    {X86(open), 5, Operation::open, {cwd, a0, a1, a2}},
    {X86(creat), 8, Operation::open, {cwd, a0, is(O_WRONLY | O_CREAT | O_TRUNC), a1}},
    {SYS_ioctl, 54, Operation::ioctl, {a0, a1, a2}},
    {SYS_mmap, 192, Operation::map, {a4, a2, a3}},
    {SYS_mprotect, 125, Operation::protect, {a0, a2, a1}},
    {SYS_pkey_mprotect, 380, Operation::protect, {a0, a2, a1}},
    {X86(access), 33, Operation::access, {cwd, a0, none, a1}},
    {SYS_faccessat, 307, Operation::access, {a0, a1, none, a2}},
    {SYS_faccessat2, 439, Operation::access, {a0, a1, a3, a2}},
    {SYS_execve, 11, Operation::execute, {cwd, a0}},
    {SYS_execveat, 358, Operation::execute, {a0, a1, a4}},
    {X86(mkdir), 39, Operation::mkdir, {cwd, a0, a1}},
    {SYS_mkdirat, 296, Operation::mkdir, {a0, a1, a2}},
    {X86(mknod), 14, Operation::mknod, {cwd, a0, a1, a2}},
    {SYS_mknodat, 297, Operation::mknod, {a0, a1, a2, a3}},
    {X86(symlink), 83, Operation::symlink, {cwd, a1, a0}},
    {SYS_symlinkat, 304, Operation::symlink, {a1, a2, a0}},
    {X86(unlink), 10, Operation::remove, {cwd, a0}},
    {X86(rmdir), 40, Operation::remove, {cwd, a0, is(AT_REMOVEDIR)}},
    {SYS_unlinkat, 301, Operation::remove, {a0, a1, a2}},
    {X86(link), 9, Operation::link, {cwd, a0, none, cwd, a1}},
    {SYS_linkat, 303, Operation::link, {a0, a1, a4, a2, a3}},
    {X86(rename), 38, Operation::rename, {cwd, a0, none, cwd, a1}},
    {SYS_renameat, 302, Operation::rename, {a0, a1, none, a2, a3}},
    {SYS_renameat2, 353, Operation::rename, {a0, a1, a4, a2, a3}},
    {SYS_truncate, 92, Operation::truncate, {cwd, a0, none, a1}},
    {-1, 193, Operation::truncate, {cwd, a0, none, a1, a2}},
    {X86(chmod), 15, Operation::chmod, {cwd, a0, none, a1}},
    {SYS_fchmod, 94, Operation::chmod, {a0, none, held, a1}},
    {SYS_fchmodat, 306, Operation::chmod, {a0, a1, none, a2}},
    {sys_fchmodat2, sys_fchmodat2, Operation::chmod, {a0, a1, a3, a2}},
    {X86(chown), 212, Operation::chown, {cwd, a0, none, a1, a2}},
    {X86(lchown), 198, Operation::chown, {cwd, a0, no_follow, a1, a2}},
    {SYS_fchown, 207, Operation::chown, {a0, none, held, a1, a2}},
    {SYS_fchownat, 298, Operation::chown, {a0, a1, a4, a2, a3}},
    {SYS_utimensat, 412, Operation::set_times, {a0, a1, a3, a2, is(timespecs)}},
    {-1, 320, Operation::set_times, {a0, a1, a3, a2, is(timespecs_32)}},
    {X86(futimesat), -1, Operation::set_times, {a0, a1, none, a2, is(timevals)}},
    {X86(utimes), -1, Operation::set_times, {cwd, a0, none, a1, is(timevals)}},
    {X86(utime), -1, Operation::set_times, {cwd, a0, none, a1, is(seconds)}},
    {SYS_setxattr, 226, Operation::set_xattr, {cwd, a0, none, a1, a2, a3, a4}},
    {SYS_lsetxattr, 227, Operation::set_xattr, {cwd, a0, no_follow, a1, a2, a3, a4}},
    {SYS_fsetxattr, 228, Operation::set_xattr, {a0, none, held, a1, a2, a3, a4}},
    {SYS_removexattr, 235, Operation::remove_xattr, {cwd, a0, none, a1}},
    {SYS_lremovexattr, 236, Operation::remove_xattr, {cwd, a0, no_follow, a1}},
    {SYS_fremovexattr, 237, Operation::remove_xattr, {a0, none, held, a1}},
    {SYS_getxattr, 229, Operation::get_xattr, {cwd, a0, none, a1, a2, a3}},
    {SYS_lgetxattr, 230, Operation::get_xattr, {cwd, a0, no_follow, a1, a2, a3}},
    {SYS_inotify_add_watch, 292, Operation::watch, {a0, a1, a2}},
    {SYS_bind, 361, Operation::bind, {a0, a1, a2}},
    {SYS_connect, 362, Operation::connect, {a0, a1, a2}},
    {-1, 102, Operation::socket_call, {a0, a1}},
    {SYS_chroot, 61, Operation::chroot, {}},
    {SYS_landlock_restrict_self, SYS_landlock_restrict_self, Operation::restrict, {a0}},
});

} // namespace

std::span<const Syscall> syscalls() {
    return table;
}

std::optional<std::pair<Operation, Arguments>> decode(const seccomp_data &data) {
    const bool is_i386 = data.arch == AUDIT_ARCH_I386;
    const auto *call = std::ranges::find(table, data.nr, is_i386 ? &Syscall::i386 : &Syscall::native);
    if (call == table.end()) {
        return std::nullopt;
    }
    Arguments arguments{};
    std::ranges::transform(call->arguments, arguments.begin(), [&](const Argument &argument) -> uint64_t {
        return argument.index < 0 ? argument.constant : data.args[argument.index] & (is_i386 ? UINT32_MAX : UINT64_MAX);
    });
    return std::pair(call->operation, arguments);
}

} // namespace bulkhead::sandbox::supervisor
