// Files of certificate authorities. Each certificate is kept as its DER bytes, and not decoded.
#pragma once

#include "base/result.h"

#include <vector>

namespace bulkhead::relay {

// The system's, and those in each file that the user's variables name. A key in such a file is left out.
std::vector<std::string> trusted_authorities();

Result<> write_bundles(const std::string &directory, const std::vector<std::string> &authorities);
void remove_bundles(const std::string &directory); // and the directory

} // namespace bulkhead::relay
