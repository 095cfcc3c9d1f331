// Learns the hosts that a command uses. It runs behind a relay that allows them all, so what works here works under
// `run`.
#pragma once

#include "base/fd.h"

namespace bulkhead::learn {

class HostWatch {
  public:
    // Moves this process into a network of its own. After an error with the code ENETDOWN it may have none that works.
    static Result<HostWatch> start();

    // Of a policy, for what has been used so far.
    [[nodiscard]] std::string sections() const;

  private:
    os::Fd uses_;
};

} // namespace bulkhead::learn
