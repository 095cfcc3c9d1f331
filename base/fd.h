// An owned file descriptor, and helpers to open, read and write files.
#pragma once

#include "base/result.h"

#include <fcntl.h>
#include <sys/un.h>
#include <unistd.h>

#include <string_view>
#include <utility>
#include <vector>

namespace bulkhead::os {

class Fd {
  public:
    Fd() = default;
    explicit Fd(int fd) : fd_(fd) {}
    Fd(const Fd &) = delete;
    Fd &operator=(const Fd &) = delete;
    Fd(Fd &&other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Fd &operator=(Fd &&other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd() {
        if (fd_ >= 0) {
            close(fd_);
        }
    }

    [[nodiscard]] int get() const { return fd_; }
    [[nodiscard]] int release() { return std::exchange(fd_, -1); }
    explicit operator bool() const { return fd_ >= 0; }

  private:
    int fd_ = -1;
};

Result<Fd> open_file(const std::string &path, int flags, int directory = AT_FDCWD);

// An O_PATH descriptor for a path that is already resolved. A symlink that has since appeared in it is an error, except
// as the last component, which is not followed.
Result<Fd> open_resolved(const std::string &path);

// As open_resolved(), with `root` as the root directory.
Result<Fd> open_beneath(const Fd &root, const std::string &path);

// Opens the longest prefix of a resolved path that can be opened, and returns the remaining components too. On a
// stalled mount the prefix is the mount point. With `root`, the path starts there, and a stall is an error.
Result<std::pair<Fd, std::vector<std::string>>> open_nearest(const std::string &path, const std::string &root = "");

bool is_directory(int fd);
Result<std::vector<std::string>> names_in(int directory); // sorted
void allow_many_descriptors();
std::vector<int> inherited_descriptors(); // those that stay open across an exec

Result<std::string> read_file(const std::string &path, int directory = AT_FDCWD);
Result<std::string> read_all(int fd, size_t limit = SIZE_MAX); // stops soon after the limit
Result<> write_file(const std::string &path, std::string_view text, int directory = AT_FDCWD);
// Atomic: readers see the old file or the new one, also after a crash. An existing file keeps its mode.
Result<> replace_file(const std::string &path, std::string_view text, mode_t mode);
void remove_unfinished_replacements(const std::string &directory); // what a killed replace_file() left
Result<> write_all(int fd, std::string_view text);

Result<sockaddr_un> socket_address(const std::string &path);

} // namespace bulkhead::os
