// One HTTP/1 connection. The gateway holds the socket itself, since that is how it knows its caller.
#pragma once

#include "base/fd.h"

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <optional>

namespace bulkhead::gateway {

using Fields = std::multimap<std::string, std::string>;

struct Request {
    std::string method;
    std::string path; // decoded
    Fields query;     // decoded
    Fields headers;   // by names in lower case
};

std::string percent_decoded(std::string_view text, bool is_form = false);
std::string json_text(const nlohmann::json &value); // in ASCII, whatever bytes its strings hold

class Connection {
  public:
    explicit Connection(os::Fd socket) : socket_(std::move(socket)) {}

    [[nodiscard]] int fd() const { return socket_.get(); }

    // None once the connection has ended. A bad request is answered here, and ends it.
    std::optional<Request> next_request();

    // Without a size, the body goes in chunks until finish(). Each returns false once the body is of no more use.
    bool start(int status, const Fields &headers, std::optional<uint64_t> size);
    bool write(std::string_view bytes);
    bool write_file(int file, off_t offset, uint64_t size);
    void finish();
    void abort() { is_open_ = false; } // so that a part does not pass for the whole

    void reply(int status, const nlohmann::json &body, Fields headers = {});
    void turn_away(int status, const nlohmann::json &body); // whatever it asks, and without waiting for that

  private:
    bool send(std::string_view bytes);
    bool flush();

    os::Fd socket_;
    std::string input_, output_;
    bool is_open_ = true, keeps_alive_ = true, is_head_ = false, can_chunk_ = true, is_chunked_ = false;
};

} // namespace bulkhead::gateway
