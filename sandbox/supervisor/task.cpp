#include "sandbox/supervisor/task.h"

#include <sys/syscall.h>
#include <sys/uio.h>

#include <array>
#include <climits>

namespace bulkhead::sandbox::supervisor {
namespace {

int proc_directory() {
    static const os::Fd directory(open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC));
    return directory.get();
}

iovec remote(uint64_t address, size_t size) {
    return {reinterpret_cast<void *>(address), size}; // NOLINT(performance-no-int-to-ptr)
}

Result<os::Fd> open_in_proc(const std::string &name) {
    return owned(openat(proc_directory(), name.c_str(), O_PATH | O_CLOEXEC));
}

} // namespace

int own_descriptors() {
    static const os::Fd directory(open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC));
    return directory.get();
}

Result<std::string> read_link(int directory, const char *name) {
    std::array<char, PATH_MAX> target; // clearing it would cost as much as the call
    return std::string(target.data(), TRY(checked(readlinkat(directory, name, target.data(), target.size()))));
}

Result<uint64_t> status_field(const std::string &status, std::string_view label, int base) {
    const size_t at = status.find(fmt::format("\n{}:", label));
    return at == std::string::npos ? error(ESRCH)
                                   : Result<uint64_t>(strtoull(&status[at + label.size() + 2], nullptr, base));
}

Result<std::string> Task::file(const char *name) const {
    return os::read_file(fmt::format("{}/{}", id_, name), proc_directory());
}

std::string Task::link(const char *name) const {
    return read_link(proc_directory(), fmt::format("{}/{}", id_, name).c_str()).value_or("");
}

Result<pid_t> Task::process() const {
    return static_cast<pid_t>(TRY(status_field(TRY(file("status")), "Tgid", 10)));
}

Result<mode_t> Task::umask() const {
    return static_cast<mode_t>(TRY(status_field(TRY(file("status")), "Umask", 8)));
}

Result<std::string> Task::bytes(uint64_t address, size_t size) const {
    std::string copy(size, '\0');
    const iovec here{copy.data(), size};
    const iovec there = remote(address, size);
    if (size != 0 && std::cmp_not_equal(TRY(checked(process_vm_readv(id_, &here, 1, &there, 1, 0))), size)) {
        return error(EFAULT);
    }
    return copy;
}

// In pieces that end where a page may, since the next one may not be mapped.
Result<std::string> Task::text(uint64_t address) const {
    constexpr size_t piece = 1024;
    std::string copy;
    while (copy.size() < PATH_MAX) {
        const size_t start = copy.size();
        copy += TRY(bytes(address + start, piece - (address + start) % piece));
        if (const size_t end = copy.find('\0', start); end < PATH_MAX) {
            copy.resize(end);
            return copy;
        }
    }
    return error(ENAMETOOLONG);
}

Result<> Task::write(uint64_t address, std::string_view bytes) const {
    const iovec here{const_cast<char *>(bytes.data()), bytes.size()};
    const iovec there = remote(address, bytes.size());
    const long size = TRY(checked(process_vm_writev(id_, &here, 1, &there, 1, 0)));
    return std::cmp_equal(size, bytes.size()) ? Result<>() : error(EFAULT);
}

Result<os::Fd> Task::root() const {
    return open_in_proc(fmt::format("{}/root", id_));
}

Result<os::Fd> Task::open_path(int fd) const {
    auto opened = open_in_proc(fd == AT_FDCWD ? fmt::format("{}/cwd", id_) : fmt::format("{}/fd/{}", id_, fd));
    return opened || opened.error().code != ENOENT ? std::move(opened) : error(EBADF);
}

Result<os::Fd> Task::descriptor(int fd) const {
    constexpr unsigned of_thread = O_EXCL; // PIDFD_THREAD, from Linux 6.9
    auto handle = owned(syscall(SYS_pidfd_open, id_, of_thread));
    if (!handle) {
        handle = TRY(owned(syscall(SYS_pidfd_open, TRY(process()), 0)));
    }
    return owned(syscall(SYS_pidfd_getfd, handle->get(), fd, 0));
}

} // namespace bulkhead::sandbox::supervisor
