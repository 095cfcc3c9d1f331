// Turns the shares that projects declare into rules of the projects that may read them.
#pragma once

#include "policy/decision/mounts.h"
#include "policy/format/config.h"
#include "site/resolve.h"

namespace bulkhead::site {

using Notes = std::multimap<std::string, std::string>; // by project

class Shares {
  public:
    struct Given {
        std::vector<std::string> readers;
        Entries entries;

        bool operator==(const Given &) const = default;
    };

    // `resolutions` must have each share's path. One that cannot be given gets a note.
    static Shares resolve(const Config &config, const Resolutions &resolutions, const Owners &owners,
                          const std::vector<os::Mount> &table, Notes &notes);

    // The entries for each share with that project, for the share's ancestors, and for what its owner denies in it.
    [[nodiscard]] Entries with(const std::string &project) const;

    [[nodiscard]] std::vector<std::string>
    owners_sharing_with(std::string_view reader) const; // which may be every_project
    [[nodiscard]] const std::vector<Given> &shares_of(const std::string &owner) const;
    void set(const std::string &owner, std::vector<Given> given);

  private:
    std::map<std::string, std::vector<Given>> by_owner_;
    std::set<std::pair<std::string, std::string>> readers_; // (reader, owner)
};

} // namespace bulkhead::site
