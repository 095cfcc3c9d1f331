// The decision on one HTTP request, by the endpoints of its connection.
#pragma once

#include "policy/decision/network.h"

namespace bulkhead::policy {

// `target` is as in the request line. The request goes on unchanged, so a target is refused wherever a server could
// read it as another that the rules refuse.
NetworkVerdict decide_request(const Route &route, std::string_view method, std::string_view target);

enum class UrlPart { path, query, other };

// None if an escape is malformed. A path keeps %2F, and in a query `+` is a space.
std::optional<std::string> percent_decoded(std::string_view text, UrlPart part);

} // namespace bulkhead::policy
