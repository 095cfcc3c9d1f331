// One end of a connection, plain or under TLS, and the loop that moves bytes between two.
#pragma once

#include "base/fd.h"
#include "sandbox/relay/filter.h"

#include <openssl/types.h>

#include <chrono>
#include <memory>
#include <span>

namespace bulkhead::relay {

using Clock = std::chrono::steady_clock;

template <typename T> using Owned = std::unique_ptr<T, void (*)(T *)>;

// Returns whether the events have come.
bool wait_until(int fd, short events, Clock::time_point deadline);

// The socket does not block.
class Stream {
  public:
    explicit Stream(os::Fd socket);

    // `unread` was taken from the socket already. The caller has made `tls` a client's or a server's.
    Result<> start_tls(Owned<SSL> tls, std::string_view unread = {});

    // Sends a last text, and then lets the peer finish. Closing on unread data would reset the connection.
    void end_with(std::string text);

    // Until both ends have closed, or the filter is done and its output sent. A failure on one end resets the other.
    friend Result<> pump(Stream &client, Stream &server, Filter &filter);

  private:
    Result<size_t> read(std::span<char> room); // 0 for nothing yet, or at the end
    Result<bool> write(std::string &text);     // takes away what is sent, and returns whether any was
    Result<> wait_for_tls(int result);
    void finish(bool is_orderly);

    os::Fd socket_;
    Owned<SSL> tls_ = {nullptr, nullptr};
    short awaited_ = 0;                       // by the calls since the last poll
    bool has_ended_ = false, is_cut_ = false; // the peer has closed; and TLS had not announced that
    bool is_finished_ = false;                // we have
};

Result<> pump(Stream &client, Stream &server, Filter &filter);

} // namespace bulkhead::relay
