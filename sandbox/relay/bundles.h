// Files of certificate authorities. Each certificate is kept as its DER bytes, and not decoded.
#pragma once

#include "base/fd.h"

#include <vector>

namespace bulkhead::relay {

// The system's, and those in each file that the user's variables or settings name. A key in such a file is left out.
std::vector<std::string> trusted_authorities(const std::vector<std::string> &from_settings);

// The two files for a workload. While they are empty they have a lease, which makes open(2) wait. So the command can
// start before they are written.
class Bundles {
  public:
    static Result<Bundles> create(const std::string &directory);

    [[nodiscard]] bool are_leased() const { return are_leased_; } // not every filesystem has leases
    Result<> write(const std::vector<std::string> &authorities);

  private:
    os::Fd pem_, java_;
    bool are_leased_ = false;
};

void remove_bundles(const std::string &directory); // and the directory

} // namespace bulkhead::relay
