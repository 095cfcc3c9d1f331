// Tells a pod's owner of its denials, in an Event: one a minute for a pod, and one a second for a node.
#pragma once

#include "cluster/api_server.h"
#include "cluster/loop.h"
#include "denials/denial.h"

namespace bulkhead::cluster {

// It has a path only where that is the project's own, or nobody's.
std::string event_message(const denials::Denial &first, int64_t count);

class DenialEvents {
  public:
    DenialEvents(std::string store, std::string node) : store_(std::move(store)), node_(std::move(node)) {}

    Result<> send(ApiServer &server); // call it every second or so

  private:
    struct Pod {
        denials::Denial first;
        int64_t count = 0; // since its last Event
        std::chrono::steady_clock::time_point quiet_until;
    };

    Result<> read_new();

    std::string store_, node_;
    denials::Time start_ = denials::now();
    std::optional<int64_t> reached_;
    std::map<std::string, Pod> pods_; // by NAMESPACE/NAME
    RateLimit rate_limit_{1, 20};
};

} // namespace bulkhead::cluster
