// Which keys of an object store are a project's.
#pragma once

#include "policy/format/config.h"

namespace bulkhead::policy {

inline constexpr std::string_view object_scheme = "s3://";

// Normalises to s3://bucket/prefix/. The final slash keeps p1 from matching p10.
Result<std::string> normal_prefix(std::string_view prefix);

// `url` is s3://bucket/key, or the prefix of a listing. A key with a `.` or `..` segment is no
// project's, since some servers and proxies resolve those. Nor is one that is contested, or a listing of such.
bool holds_object(const std::vector<std::string> &prefixes, const std::vector<std::string> &contested,
                  std::string_view url);

// Fills each project's `contested_prefixes`, and adds a flaw for each.
void mark_contested_prefixes(Config &config);

const Project *owner_of_object(const Config &config, std::string_view url); // or null

} // namespace bulkhead::policy
