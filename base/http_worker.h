// Speaks HTTP on one connection at a time, on the caller's thread. For base/http.cpp.
#pragma once

#include "base/http.h"

#include <sys/socket.h>

#include <stop_token>

namespace bulkhead::http {

struct Connection {
    os::Fd socket;
    sockaddr_storage peer{};
    socklen_t peer_size = sizeof(peer);
    Held held;
};

class Worker {
  public:
    static Result<Worker> make(const Server::Options &options);

    // Returns once the connection has ended.
    void serve(Connection connection, const std::stop_token &stop);

  private:
    struct State;

    std::shared_ptr<State> state_;
};

} // namespace bulkhead::http
