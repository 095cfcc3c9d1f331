// An HTTP server on libmicrohttpd, with a thread for each connection. The process must ignore or block SIGPIPE.
#pragma once

#include "http/sockets.h"

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <variant>

namespace bulkhead::http {

using Lease = std::shared_ptr<void>; // given back with its last copy

// Counts what each client holds of something that all use. Safe from any thread.
class Slots {
  public:
    // Null if the client holds `quota` already, or all together hold `room`.
    Lease take(const std::string &client_id, size_t quota, size_t room = SIZE_MAX);

  private:
    std::mutex mutex_;
    std::map<std::string, size_t> held_;
    size_t total_ = 0;
};

using Fields = std::multimap<std::string, std::string>;

std::string value_of(const Fields &fields, const std::string &name); // empty if there is none
std::string percent_decoded(std::string text, bool is_form = false);

inline constexpr size_t max_head_size = 28 << 10;
inline constexpr size_t piece_size = 32 << 10; // of a Stream, as it is sent

struct Request {
    int socket = -1;
    std::string method;
    std::string path; // decoded
    Fields query;     // decoded
    Fields headers;   // by names in lower case
    size_t head_size = 0;
    bool has_body = false; // which is never read: the answer ends the connection
};

// Appends more of a body, and returns whether still more follows. An error breaks the connection, so that a part does
// not pass for the whole.
using Stream = std::function<Result<bool>(std::string &)>;

// A body whose length is known. `fill` fills the whole piece, which starts at `offset`, or fails as a Stream does.
struct SizedStream {
    uint64_t size = 0;
    std::function<Result<>(uint64_t offset, std::span<char> piece)> fill;
};

struct Response {
    unsigned status = 200;
    Fields headers;
    std::variant<std::string, SizedStream, Stream> body;
    Lease lease; // until the answer has been sent
};

class Server {
  public:
    struct Options {
        std::function<Response(const Request &)> answer; // on any thread
        // Returns what a new connection holds for as long as it lasts, or null to close it.
        std::function<Lease(int socket)> admit;
        Notice notice = [](std::string_view /*line*/) {};
        unsigned max_connections = 0;
        std::chrono::seconds head_timeout{}, send_timeout{};
    };

    static Result<Server> start(std::vector<Listener> listeners, Options options);

  private:
    struct Running;

    std::shared_ptr<Running> running_;
};

} // namespace bulkhead::http
