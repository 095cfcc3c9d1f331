// What a connection's bytes pass through. A filter makes no system call, and this one changes nothing.
#pragma once

#include <string>

namespace bulkhead::relay {

class Filter {
  public:
    virtual ~Filter() = default;

    virtual void from_client(std::string_view bytes) { to_server += bytes; }
    virtual void from_server(std::string_view bytes) { to_client += bytes; }
    [[nodiscard]] virtual bool wants_client() const { return true; }
    [[nodiscard]] virtual bool wants_server() const { return true; }

    std::string to_server, to_client; // yet to be sent
    bool is_done = false;             // it takes nothing more
};

} // namespace bulkhead::relay
