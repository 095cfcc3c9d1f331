#include "denials/denial.h"

#include "bpf/shared.h"
#include "policy/decision/explain.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cstring>

namespace bulkhead::denials {
namespace {

constexpr std::array operations = {
    "traverse", "open",     "exec",    "mmap",  "mknod",  "mkdir",    "unlink",   "rmdir", "symlink",  "link",
    "rename",   "truncate", "chmod",   "chown", "utimes", "setxattr", "getxattr", "stat",  "readlink", "watch",
    "ioctl",    "receive",  "connect", "mount", "ptrace", "clone",    "signal",   "bpf",   "io_uring"};
static_assert(operations.size() == BH_OPERATIONS);

} // namespace

// Asked once, or a host that is renamed would give its rows and its reports to two nodes of the fleet.
std::string node_name() {
    static const std::string first = [] {
        utsname names{};
        uname(&names);
        return std::string(names.nodename);
    }();
    return first;
}

std::string_view operation_name(unsigned operation) {
    return operation < operations.size() ? operations.at(operation) : "unknown";
}

bool changes_directory(const Denial &denial) {
    return denial.access == "write" &&
           std::ranges::any_of(
               std::array{BH_OP_MKNOD, BH_OP_MKDIR, BH_OP_UNLINK, BH_OP_RMDIR, BH_OP_SYMLINK, BH_OP_LINK, BH_OP_RENAME},
               [&](unsigned operation) { return denial.operation == operation_name(operation); });
}

Time now() {
    return floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

Time time_since_boot(uint64_t nanoseconds) {
    timespec uptime{};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return now() - std::chrono::seconds(uptime.tv_sec) +
           std::chrono::microseconds((static_cast<int64_t>(nanoseconds) - uptime.tv_nsec) / 1000);
}

} // namespace bulkhead::denials
