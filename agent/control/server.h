// The agent's socket. Anyone may connect, so nothing here waits for a caller or grows for one.
#pragma once

#include "base/fd.h"
#include "base/users.h"

#include <poll.h>

#include <chrono>
#include <functional>
#include <map>

namespace bulkhead::control {

// As the kernel recorded it when the caller connected.
struct Caller {
    int socket = -1;
    pid_t pid = 0;
    os::Credentials credentials;
};

class Server {
  public:
    using Handler = std::function<std::string(const Caller &caller, std::string_view line)>;

    static Result<Server> listen(const std::string &path);

    [[nodiscard]] std::vector<pollfd> wanted() const;
    void serve(const std::vector<pollfd> &ready, const Handler &handler);

  private:
    struct Connection {
        os::Fd socket;
        Caller caller;
        std::string input, output;
        std::chrono::steady_clock::time_point deadline;
    };

    void accept_one();
    bool advance(Connection &connection, const Handler &handler) const; // false to close it

    os::Fd listener_;
    std::map<int, Connection> connections_;
};

} // namespace bulkhead::control
