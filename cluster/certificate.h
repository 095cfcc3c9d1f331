// The webhook's certificate. It is made at each start, so that no key is stored or needs renewing.
#pragma once

#include "base/result.h"

namespace bulkhead::cluster {

struct Certificate {
    std::string key, text; // in PEM

    static Result<Certificate> self_signed(const std::string &host);
    [[nodiscard]] std::string bundle() const; // as a caBundle has it
};

} // namespace bulkhead::cluster
