// The agent's socket. Anyone may connect, so nothing here blocks on a caller, and each caller's memory is bounded.
#pragma once

#include "base/fd.h"
#include "base/users.h"

#include <poll.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>

namespace bulkhead::daemon {

// As the kernel recorded it when the caller connected.
struct Caller {
    int socket = -1;
    pid_t pid = 0;
    os::Credentials credentials;
    uint64_t request = 0; // numbers the current one, which keeps its number while it is retried
};

class Server {
  public:
    // If the handler gives no reply, the request is retried every 200 ms. Once `may_wait` is false it must give one.
    using Handler =
        std::function<std::optional<std::string>(const Caller &caller, std::string_view line, bool may_wait)>;

    static Result<Server> listen(const std::string &path);

    [[nodiscard]] std::vector<pollfd> poll_fds() const;
    [[nodiscard]] std::chrono::milliseconds time_to_wait(std::chrono::milliseconds longest) const;
    void serve(const std::vector<pollfd> &ready, const Handler &handler);
    void retry_soon(); // the requests that wait, at the next serve()

  private:
    struct Connection {
        os::Fd socket;
        Caller caller;
        std::string input, output;
        std::chrono::steady_clock::time_point deadline;
        std::optional<std::chrono::steady_clock::time_point> asked, next_try; // of a request that waits
    };

    void accept_one();
    void make_room_for(uid_t user);
    static void handle_request(Connection &connection, const Handler &handler);
    bool advance(Connection &connection, const Handler &handler); // false to close it

    os::Fd listener_;
    std::map<int, Connection> connections_;
    uint64_t requests_ = 0;
};

} // namespace bulkhead::daemon
