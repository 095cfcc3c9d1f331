// What a change of the config folder gives and takes.
#pragma once

#include "review/judge.h"

namespace bulkhead::review {

// It holds for the path and what lies beneath it, down to the project's next change or another project's root.
struct Change {
    enum class Of { path, other_roots, term };

    Of of = Of::path;
    std::string what; // the path, or a term like "user ana" or "deny /data/**/.env"
    std::string before,
        after;          // like "read, write". They are equal for a path that stays as it is, beneath one that changes
    std::string preset; // whose path it is, if any
    std::string user;   // set where it concerns only that user, through a rule with ${USER} or ${HOME}

    auto operator<=>(const Change &) const = default;
};

using Changes = std::map<Change, std::vector<std::string>>; // each with its projects

Changes changes_between(const Judge &before, const Judge &after);

// Stored denials whose calls would end otherwise after the change.
class ChangedDenials {
  public:
    struct Key {
        Outcome after = Outcome::refused;
        std::string project, path;

        auto operator<=>(const Key &) const = default;
    };

    ChangedDenials(Judge &before, Judge &after) : before_(before), after_(after) {}

    void add(const denials::Denial &denial);
    [[nodiscard]] const std::map<Key, int64_t> &counts() const { return counts_; }

  private:
    Judge &before_, &after_;
    People people_;
    std::map<Key, int64_t> counts_;
};

} // namespace bulkhead::review
