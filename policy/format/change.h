// A change to a few files of a config folder, as the projects that it touches. It is read without the rest.
#pragma once

#include "policy/format/config.h"

namespace bulkhead::policy {

// An error with this code says nothing of the change itself: only the whole folder can tell what it does.
inline constexpr int needs_whole_folder = ERANGE;

inline Failure bears_on_more(std::string_view what) {
    return fail_as(needs_whole_folder, "the change bears on {}", what);
}

struct Edits {
    ConfigFiles written;
    std::vector<std::string> removed;
    Discovered listed; // the directories of templates that have other children now
};

// Both have the settings and the templates of the whole.
struct Change {
    Config before, after;

    static Change of_nothing(const Config &whole);
    // Adds a project that stays as it is, unless it is there or there is none. Returns whether it did.
    bool take_in(const Config &whole, const std::string &project);
    // The same for a file of hidden roots.
    bool take_in_hidden(const Config &whole, const std::string &file);
};

// It does not check the projects against each other.
Result<Change> parse_change(const Config &whole, const Edits &edits);

} // namespace bulkhead::policy
