// Serves a directory, with only what the caller may read. A symlink is named, and never followed.
#pragma once

#include "gateway/access.h"

namespace bulkhead::gateway {

inline constexpr int max_tree_depth = 256;

// As JSON. `path` is the caller's name for the directory.
void send_tree(Connection &connection, const Access &access, const Opened &directory, const std::string &path,
               int depth);

// As a zip, without symlinks. `top` may be a file.
void send_archive(Connection &connection, const Access &access, const Opened &top);

} // namespace bulkhead::gateway
