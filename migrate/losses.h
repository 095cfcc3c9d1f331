// Counts what the target could not keep of the files that were copied.
#pragma once

#include "migrate/entry.h"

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

} // namespace bulkhead::migrate
