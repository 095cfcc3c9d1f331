// What the `project` commands do with a session of a migrated volume, which is no root. Each returns the exit status,
// or nothing where the path is not such a session's.
#pragma once

#include <optional>
#include <string>

namespace bulkhead::cli {

// For a dry run: says that the session would go to that project.
std::optional<int> describe_migrated_session(const std::string &directory, const std::string &path,
                                             const std::string &to);

std::optional<int> add_migrated_session(const std::string &directory, const std::string &project,
                                        const std::string &path);
// `command` is as in ChangeOptions.
std::optional<int> remove_migrated_session(const std::string &directory, const std::string &project,
                                           const std::string &path, const std::string &command);
std::optional<int> move_migrated_session(const std::string &directory, const std::string &path, const std::string &to);

} // namespace bulkhead::cli
