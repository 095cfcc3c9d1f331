// An entry of an open directory. Nothing here follows a symlink or, where O_NOATIME is allowed, changes an atime:
// workloads control the trees, and the source must stay as it is.
#pragma once

#include "base/fd.h"

#include <sys/stat.h>

#include <map>

namespace bulkhead::migrate {

inline constexpr int max_depth = 1000;

using Attributes = std::map<std::string, std::string>;

struct Entry {
    int directory;
    std::string name;
    std::string full_path = name; // for messages

    [[nodiscard]] Entry child(const os::Fd &opened, const std::string &child) const {
        return {opened.get(), child, full_path + "/" + child};
    }

    Result<struct stat> status() const;
    Result<os::Fd> open(int flags) const;
    Result<std::vector<std::string>> names() const;
    Result<std::string> link_target() const;
    Result<Attributes> attributes() const;

    // Owner, attributes, mode and times, in the order in which none undoes another.
    Result<> set_metadata(const struct stat &status, const Attributes &attributes) const;
    Result<> remove_tree() const; // succeeds if it is not there

    // Syncs the whole filesystem of that open directory, which is this entry or its parent.
    Result<> sync_filesystem(const os::Fd &opened) const;

    // Turns a system call's negative result into an error with errno.
    Result<> expect(long result, const char *action) const;

  private:
    [[nodiscard]] std::string xattr_path() const;
    Result<> expect_attribute(long result, const char *action, const std::string &key) const;
};

inline bool is_same_time(const timespec &one, const timespec &other) {
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

} // namespace bulkhead::migrate
