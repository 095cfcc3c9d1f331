// libmicrohttpd is loaded only by a command that serves. It brings a TLS library, which would slow the start of each.
#pragma once

#include "base/result.h"

#include <microhttpd.h>

namespace bulkhead::http {

#define BULKHEAD_EACH_MHD_FUNCTION(f)                                                                                 \
    f(start_daemon) f(stop_daemon) f(add_connection) f(get_connection_info) f(get_connection_values) f(http_unescape) \
        f(create_response_from_buffer) f(create_response_from_callback) f(add_response_header) f(queue_response)      \
            f(destroy_response) f(get_daemon_info) f(get_timeout) f(run)

struct Microhttpd {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define BULKHEAD_DECLARE(name) decltype(&MHD_##name) name = nullptr;
    BULKHEAD_EACH_MHD_FUNCTION(BULKHEAD_DECLARE)
#undef BULKHEAD_DECLARE
};

Result<> load_microhttpd();
const Microhttpd &mhd();

} // namespace bulkhead::http
