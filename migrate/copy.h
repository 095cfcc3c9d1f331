// Copies a tree, resuming an interrupted copy to the same place, and counts the metadata that the target loses.
#pragma once

#include "migrate/entry.h"

#include <atomic>
#include <mutex>

namespace bulkhead::migrate {

// Counts the metadata that the target could not keep. Safe from any thread.
class Losses {
  public:
    struct Loss {
        uint64_t files = 0;
        std::string example;
    };

    // Compares a finished copy with its source, since a filesystem may report success and ignore a change.
    Result<> compare(const Entry &source, const struct stat &status, const Entry &copy);
    void add(const char *what, const std::string &path);

    [[nodiscard]] std::map<std::string, Loss> all() const; // by what was lost

  private:
    mutable std::mutex mutex_;
    std::map<std::string, Loss> losses_;
};

struct Copier {
    // A staging directory. A file with hard links is copied here once, and linked from here, so that it stays one inode
    // across the sessions of a project and across runs.
    Entry links;
    std::atomic<uint64_t> &bytes;
    Losses &losses;
    std::string sessions; // the source's sessions/ directory

    Result<> copy(const Entry &source, const Entry &target, int depth = 0) const;

    // Once a project is copied: counts the files whose copy has fewer hard links than the source.
    Result<> count_split_links() const;
};

} // namespace bulkhead::migrate
