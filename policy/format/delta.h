// A change to a config folder, first as files and then as the projects that it touches.
#pragma once

#include "policy/format/config.h"

namespace bulkhead::policy {

struct FileDelta {
    ConfigFiles written;
    std::vector<std::string> removed;
    Discovered listed;    // the templates' directories whose children have changed
    bool is_full = false; // `written` is the whole folder
};

struct ConfigDelta {
    Config before, after; // the touched projects, with the whole folder's settings and templates
    bool is_full = false; // `after` is the whole configuration, and `before` is empty

    static ConfigDelta of_all(Config whole) { return {{}, std::move(whole), true}; }
    static ConfigDelta of_nothing(const Config &whole);
    // Each adds a project, or a file of hidden roots, that stays as it is. False if it is unknown or already there.
    bool include(const Config &whole, const std::string &project);
    bool include_hidden(const Config &whole, const std::string &file);
};

// Parses only the changed files, and does not check projects against each other. None if the change may affect other
// projects, so that only a full load can tell what it does.
Result<std::optional<ConfigDelta>> parse_delta(const Config &whole, const FileDelta &files);

} // namespace bulkhead::policy
