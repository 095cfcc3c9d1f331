#include "base/slots.h"

namespace bulkhead {

Slots::Slot Slots::take(const std::string &party, size_t quota, size_t room) {
    const std::scoped_lock lock(mutex_);
    if (total_ >= room || (held_.contains(party) ? held_.at(party) : 0) >= quota) {
        return nullptr;
    }
    total_++;
    held_[party]++;
    return {this, [this, party](void * /*slots*/) {
                const std::scoped_lock again(mutex_);
                total_--;
                if (--held_.at(party) == 0) {
                    held_.erase(party);
                }
            }};
}

} // namespace bulkhead
