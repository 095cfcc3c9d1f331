#include "http/slots.h"

namespace bulkhead::http {

Slots::Slot Slots::take(const std::string &client_id, size_t quota, size_t room) {
    const std::scoped_lock lock(mutex_);
    if (total_ >= room || (held_.contains(client_id) ? held_.at(client_id) : 0) >= quota) {
        return nullptr;
    }
    total_++;
    held_[client_id]++;
    return {this, [this, client_id](void * /*slots*/) {
                const std::scoped_lock again(mutex_);
                total_--;
                if (--held_.at(client_id) == 0) {
                    held_.erase(client_id);
                }
            }};
}

} // namespace bulkhead::http
