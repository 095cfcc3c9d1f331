// What a checkout's sandboxes keep between runs. Each checkout has a folder in $XDG_STATE_HOME/bulkhead/checkouts:
//
//   checkout      its path
//   history       what history.h has looked at
//   cache/        for packages and compilers
//   home-NAME/    the home of that profile
//
// A workload may write only the last two kinds, and no program outside reads those.
#pragma once

#include "base/result.h"

#include <vector>

namespace bulkhead::sandbox {

struct CheckoutState {
    std::string folder, checkout;

    [[nodiscard]] std::string cache() const { return folder + "/cache"; }
    [[nodiscard]] std::string home(std::string_view profile) const;
    [[nodiscard]] bool is_gone() const; // the checkout is gone, or another lies in its place

    // Call it once the folder is made. It writes `checkout`.
    Result<> label() const;
    [[nodiscard]] uint64_t size() const; // on disk
    Result<> remove() const;
};

std::string states_folder(const std::string &home);

// It makes nothing. A checkout that is made anew at the same path gets another folder.
CheckoutState state_of(const std::string &home, const std::string &checkout);
std::vector<CheckoutState> all_states(const std::string &home);

} // namespace bulkhead::sandbox
