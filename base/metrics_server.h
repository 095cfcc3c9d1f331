// Serves metrics and health checks, so that no one neighbour can keep a scraper or a probe out.
#pragma once

#include "base/http.h"

namespace bulkhead::http {

struct Page {
    unsigned status = 0;
    std::string text;
};

Result<Server> serve_metrics(os::Listener listener, std::function<Page(std::string_view path)> page_at);

} // namespace bulkhead::http
