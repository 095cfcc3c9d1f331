// A thread of the workload that waits for the supervisor. An error here has only a code, which its call will return.
//
// Should the thread die and its number pass to a process outside, Landlock keeps the supervisor out of that one.
#pragma once

#include "base/fd.h"

#include <sys/types.h>

namespace bulkhead::sandbox::supervisor {

inline Failure error(int code = errno) {
    return Failure(Error{.code = code});
}

// For what a system call has returned.
inline Result<long> checked(long value) {
    return value < 0 ? error() : Result<long>(value);
}

inline Result<os::Fd> owned(long fd) {
    return fd < 0 ? error() : Result<os::Fd>(os::Fd(static_cast<int>(fd)));
}

class Task {
  public:
    explicit Task(pid_t id) : id_(id) {}

    [[nodiscard]] pid_t id() const { return id_; }
    Result<pid_t> process() const;
    Result<mode_t> umask() const;
    Result<std::string> file(const char *name) const; // of its directory in /proc
    [[nodiscard]] std::string link(const char *name) const;

    Result<std::string> bytes(uint64_t address, size_t size) const;
    Result<std::string> text(uint64_t address) const; // shorter than PATH_MAX
    Result<> write(uint64_t address, std::string_view bytes) const;

    // Each gives an O_PATH descriptor.
    Result<os::Fd> root() const;
    Result<os::Fd> open_path(int fd) const; // which may be AT_FDCWD
    // A duplicate of the task's descriptor, by pidfd_getfd(2).
    Result<os::Fd> descriptor(int fd) const;

  private:
    pid_t id_;
};

// The number on a line of /proc/PID/status.
Result<uint64_t> status_field(const std::string &status, std::string_view label, int base);

// A path by which the supervisor reaches what it has open.
inline std::string path_to(const os::Fd &fd) {
    return "/proc/self/fd/" + std::to_string(fd.get());
}

// The same as a directory and a name, which is quicker.
int own_descriptors();
inline std::string name_of(const os::Fd &fd) {
    return std::to_string(fd.get());
}

Result<std::string> read_link(int directory, const char *name);

} // namespace bulkhead::sandbox::supervisor
