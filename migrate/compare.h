// What `verify` looks for: faults in the site, and how a copy differs from its source.
#pragma once

#include "migrate/entry.h"
#include "site/site.h"

#include <atomic>
#include <mutex>

namespace bulkhead::migrate {

// One sentence for each hard link between projects, each session that no project owns, each part of a
// root that is also mounted as an export of its own, and each place that could not be searched.
std::vector<std::string> survey_site(const site::Site &site);

// For the sessions of one project, from any thread.
class Comparer {
  public:
    explicit Comparer(std::atomic<uint64_t> &bytes) : bytes_(bytes) {}

    // The error is the first difference.
    Result<> compare(const Entry &source, const Entry &copy, int depth = 0);

  private:
    using Identity = std::pair<dev_t, ino_t>;

    Result<> compare_contents(const Entry &source, const Entry &copy);
    bool has_same_links(const struct stat &source, const struct stat &copy);

    std::atomic<uint64_t> &bytes_;
    std::mutex mutex_;
    std::map<Identity, Identity> copies_; // from source to copy, for files with hard links
};

} // namespace bulkhead::migrate
