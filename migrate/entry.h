// A name in an open directory. Nothing here follows a symlink or changes an access time that it may
// leave alone: the trees are workloads', and the source must stay as it is.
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
    std::string shown = name; // its whole path

    [[nodiscard]] Entry child(const os::Fd &opened, const std::string &child) const {
        return {opened.get(), child, shown + "/" + child};
    }

    Result<struct stat> status() const;
    Result<os::Fd> open(int flags) const;
    Result<std::vector<std::string>> names() const;
    Result<std::string> link_target() const;
    Result<Attributes> attributes() const;

    // Owner, attributes, mode and times, in the order in which none undoes another.
    Result<> take_metadata(const struct stat &status, const Attributes &attributes) const;
    Result<> remove_tree() const; // succeeds if it is not there

    // Puts on disk all that was written to the filesystem of that open directory, which holds this entry or is it.
    Result<> sync_filesystem(const os::Fd &opened) const;

    // Zero is success, as from a system call.
    Result<> expect(long result, const char *action) const;

  private:
    [[nodiscard]] std::string path() const;
    Result<> expect_attribute(long result, const char *action, const std::string &key) const;
};

inline bool is_same_time(const timespec &one, const timespec &other) {
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

} // namespace bulkhead::migrate
