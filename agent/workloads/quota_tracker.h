// What each user's sandboxes hold of the node's maps, against the quotas.
//
// Unconfined root, jobs and pods have no account. All accounts together may fill only half of each map, so that
// these always find room.
#pragma once

#include "agent/maps/maps.h"
#include "policy/format/settings.h"

namespace bulkhead::daemon {

class QuotaTracker {
  public:
    // What one sandbox holds, beside its binding.
    struct Charge {
        uid_t user = 0;
        uint32_t tree = 0; // 0 if it has none, or none that is stored yet. A user pays once for equal trees
        size_t components = 0, record_size = 0;
    };

    Result<> admit(const Charge &charge, const policy::Quotas &quotas) const;
    void charge(const Charge &charge);
    void refund(const Charge &charge);

    // A filesystem keeps its entry for as long as it is mounted, whatever becomes of the sandbox. So `locate`, which
    // may add entries, runs on the user's account.
    Result<compile::Location> locate_for(uid_t user, const policy::Quotas &quotas, maps::Locator &locator,
                                         const std::function<Result<compile::Location>()> &locate);

  private:
    struct Usage {
        size_t sandboxes = 0, components = 0, records = 0;
    };
    struct Account : Usage {
        std::map<uint32_t, size_t> trees; // with the number of sandboxes that use each
    };

    Result<> admit_filesystem(uid_t user, const policy::Quotas &quotas) const;

    std::map<uid_t, Account> accounts_;
    Usage total_;
    std::map<uid_t, std::set<uint64_t>> filesystems_; // some may have gone
};

} // namespace bulkhead::daemon
