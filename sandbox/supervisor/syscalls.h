// The system calls that the supervisor handles, each as the most general call of its kind.
#pragma once

#include <linux/seccomp.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace bulkhead::sandbox::supervisor {

// With their arguments. AT is a directory's descriptor, a path and AT_* flags.
enum class Operation {
    open,         // directory, path, flags, mode
    access,       // AT, mode
    execute,      // AT
    map,          // descriptor, protection, flags
    protect,      // address, protection, length
    mkdir,        // directory, path, mode
    mknod,        // directory, path, mode, device
    symlink,      // directory, path, target
    remove,       // AT
    link,         // AT, directory, path
    rename,       // directory, path, flags, directory, path
    truncate,     // AT, length, its upper half in a 32-bit program
    chmod,        // AT, mode
    chown,        // AT, user, group
    set_times,    // AT, times, their TimeFormat
    set_xattr,    // AT, name, value, size, flags
    remove_xattr, // AT, name
    get_xattr,    // AT, name, value, size
    watch,        // descriptor, path, mask
    ioctl,        // descriptor, request, argument
    bind,         // descriptor, address, length
    connect,      // the same
    socket_call,  // which of those two, their arguments' address
    chroot,       //
    restrict,     // a Landlock ruleset
};

enum TimeFormat { timespecs, timevals, seconds, timespecs_32 };

inline constexpr int of_descriptor = 1 << 30; // among AT_* flags: the call takes no path

struct Argument {
    int index = -1; // among the call's own
    int64_t constant = 0;
};

struct Syscall {
    int native, i386; // its number, or -1
    Operation operation;
    std::array<Argument, 7> arguments;
};

std::span<const Syscall> syscalls();

using Arguments = std::array<uint64_t, 7>;

std::optional<std::pair<Operation, Arguments>> decode(const seccomp_data &data);

} // namespace bulkhead::sandbox::supervisor
