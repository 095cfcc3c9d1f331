// The decision on one HTTP request, by the endpoints of its connection.
#pragma once

#include "policy/decision/network.h"

namespace bulkhead::policy {

// `target` is as in the request line. The request goes on unchanged, so a target is refused wherever a server could
// read it as another that the rules refuse.
NetworkVerdict decide_request(const Route &route, std::string_view method, std::string_view target);

} // namespace bulkhead::policy
