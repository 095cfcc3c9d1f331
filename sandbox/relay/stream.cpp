#include "sandbox/relay/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <atomic>

namespace bulkhead::relay {
namespace {

constexpr auto handshake_timeout = std::chrono::seconds(30);
constexpr auto linger_timeout = std::chrono::seconds(5);

// A connection whose reader has stalled holds one piece, so pieces shrink when there are many.
class Pieces {
  public:
    Pieces() { pumps++; }
    Pieces(const Pieces &) = delete;
    Pieces &operator=(const Pieces &) = delete;
    ~Pieces() { pumps--; }

    std::span<char> room() {
        if (!buffer_) {
            size_ = pumps < 32 ? 128 << 10 : 8 << 10;
            buffer_.reset(static_cast<char *>(malloc(size_))); // not cleared, so that its pages stay untouched
        }
        return {buffer_.get(), buffer_ ? size_ : 0};
    }
    void release() { buffer_.reset(); }

  private:
    static inline std::atomic<size_t> pumps = 0;

    std::unique_ptr<char, void (*)(void *)> buffer_ = {nullptr, free};
    size_t size_ = 0;
};

void reset_on_close(const os::Fd &socket) {
    const linger none{1, 0};
    setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &none, sizeof(none));
}

} // namespace

bool wait_until(int fd, short events, Clock::time_point deadline) {
    pollfd one{fd, events};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    return left.count() > 0 && TEMP_FAILURE_RETRY(poll(&one, 1, static_cast<int>(left.count()))) == 1;
}

// Probes end a connection whose peer has gone without a word.
Stream::Stream(os::Fd socket) : socket_(std::move(socket)) {
    const int yes = 1;
    const int idle_seconds = 120;
    setsockopt(socket_.get(), SOL_TCP, TCP_NODELAY, &yes, sizeof(yes));
    setsockopt(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, &yes, sizeof(yes));
    setsockopt(socket_.get(), SOL_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof(idle_seconds));
}

Result<> Stream::wait_for_tls(int result) {
    const int code = SSL_get_error(tls_.get(), result);
    const unsigned long cause = ERR_peek_error();
    ERR_clear_error();
    if (code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE) {
        awaited_ |= code == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
        return {};
    }
    if (const long verified = SSL_get_verify_result(tls_.get()); verified != X509_V_OK) {
        return fail_as(EACCES, "{}", X509_verify_cert_error_string(verified));
    }
    const char *reason = ERR_reason_error_string(cause);
    return fail_as(code == SSL_ERROR_ZERO_RETURN ? ESHUTDOWN : ECONNRESET, "{}",
                   reason != nullptr ? reason : "the connection has ended");
}

Result<> Stream::start_tls(Owned<SSL> tls, std::string_view unread) {
    tls_ = std::move(tls);
    SSL_set_fd(tls_.get(), socket_.get());
    if (!unread.empty()) {
        BIO *buffer = BIO_push(BIO_new(BIO_f_buffer()), BIO_new_socket(socket_.get(), BIO_NOCLOSE));
        BIO_set_buffer_read_data(buffer, std::string(unread).data(), static_cast<long>(unread.size()));
        SSL_set0_rbio(tls_.get(), buffer);
    }
    const auto deadline = Clock::now() + handshake_timeout;
    for (int result = 0; (result = SSL_do_handshake(tls_.get())) != 1;) {
        TRY(wait_for_tls(result));
        if (!wait_until(socket_.get(), std::exchange(awaited_, 0), deadline)) {
            return fail("the handshake takes too long");
        }
    }
    // The chain has been verified, and a real server's takes much memory.
    for (STACK_OF(X509) * chain : {SSL_get_peer_cert_chain(tls_.get()), SSL_get0_verified_chain(tls_.get())}) {
        while (sk_X509_num(chain) > 0) {
            X509_free(sk_X509_pop(chain));
        }
    }
    if (BIO_pending(SSL_get_rbio(tls_.get())) == 0) { // drops the buffer
        SSL_set_fd(tls_.get(), socket_.get());
    }
    return {};
}

Result<size_t> Stream::read(std::span<char> room) {
    if (!tls_) {
        const ssize_t size = recv(socket_.get(), room.data(), room.size(), 0);
        if (size < 0 && errno != EAGAIN) {
            return fail_errno("cannot read");
        }
        awaited_ |= size < 0 ? POLLIN : 0;
        has_ended_ = size == 0;
        return std::max<ssize_t>(size, 0);
    }
    size_t filled = 0;
    for (size_t size = 0; filled < room.size(); filled += size) {
        if (SSL_read_ex(tls_.get(), &room[filled], room.size() - filled, &size) != 1) {
            const Result<> waits = wait_for_tls(0);
            has_ended_ = !waits;
            is_cut_ = !waits && waits.error().code != ESHUTDOWN;
            break;
        }
    }
    return filled;
}

Result<bool> Stream::write(std::string &text) {
    size_t sent = 0;
    for (size_t size = 0; sent < text.size(); sent += size) {
        if (tls_ && SSL_write_ex(tls_.get(), &text[sent], text.size() - sent, &size) != 1) {
            TRY(wait_for_tls(0));
            break;
        }
        size = tls_ ? size : send(socket_.get(), &text[sent], text.size() - sent, MSG_NOSIGNAL);
        if (size == SIZE_MAX) {
            if (errno != EAGAIN) {
                return fail_errno("cannot write");
            }
            awaited_ |= POLLOUT;
            break;
        }
    }
    text.erase(0, sent);
    return sent != 0;
}

// A stream that was cut must not end in good order on the other side, where a part would pass for the whole.
void Stream::finish(bool is_orderly) {
    if (is_finished_) {
        return;
    }
    if (tls_ && is_orderly && SSL_shutdown(tls_.get()) < 0 && wait_for_tls(-1)) {
        return;
    }
    is_finished_ = true;
    shutdown(socket_.get(), SHUT_WR);
}

void Stream::end_with(std::string text) {
    const auto deadline = Clock::now() + linger_timeout;
    while (write(text) && !text.empty() && wait_until(socket_.get(), std::exchange(awaited_, 0), deadline)) {
    }
    finish(true);
    std::array<char, 4096> ignored{};
    while (wait_until(socket_.get(), POLLIN, deadline) && recv(socket_.get(), ignored.data(), ignored.size(), 0) > 0) {
    }
}

Result<> pump(Stream &client, Stream &server, Filter &filter) {
    Pieces pieces;
    const auto receive = [&](Stream &from, void (Filter::*take)(std::string_view)) -> Result<bool> {
        const std::span<char> room = pieces.room();
        const size_t size = TRY(from.read(room));
        if (size != 0) {
            (filter.*take)({room.data(), size});
        }
        return size != 0 || from.has_ended_;
    };
    const auto step = [&]() -> Result<bool> {
        bool has_moved = TRY(client.write(filter.to_client));
        // A server may answer and close before it has read the whole request. Its answer still counts.
        const Result<bool> sent = server.is_finished_ ? fail("it is closed") : server.write(filter.to_server);
        has_moved |= sent.value_or(false);
        if (!sent) {
            server.is_finished_ = true;
            filter.to_server.clear();
        }
        if (filter.is_done) {
            return has_moved;
        }
        if (!client.has_ended_ && filter.to_server.empty() && filter.wants_client()) {
            has_moved |= TRY(receive(client, &Filter::from_client));
        }
        if (!server.has_ended_ && filter.to_client.empty() && filter.wants_server() && !filter.is_done) {
            has_moved |= TRY(receive(server, &Filter::from_server));
        }
        if (client.has_ended_ && filter.to_server.empty()) {
            server.finish(!client.is_cut_);
        }
        if (server.has_ended_ && filter.to_client.empty()) {
            client.finish(!server.is_cut_);
        }
        return has_moved;
    };
    while (true) {
        client.awaited_ = server.awaited_ = 0;
        const Result<bool> has_moved = step();
        if (!has_moved) {
            reset_on_close(client.socket_);
            reset_on_close(server.socket_);
            return Failure(has_moved.error());
        }
        if (*has_moved) {
            continue;
        }
        if (filter.is_done ? filter.to_client.empty() : client.awaited_ == 0 && server.awaited_ == 0) {
            return {};
        }
        pieces.release();
        filter.to_client.shrink_to_fit();
        filter.to_server.shrink_to_fit();
        // A client that is reset is noticed even while nothing is expected of it.
        std::array<pollfd, 2> ends = {
            {{client.awaited_ != 0 || !client.is_finished_ ? client.socket_.get() : -1, client.awaited_},
             {server.awaited_ != 0 ? server.socket_.get() : -1, server.awaited_}}};
        if (poll(ends.data(), ends.size(), -1) > 0 && client.awaited_ == 0 && ends[0].revents != 0) {
            reset_on_close(server.socket_);
            return fail("the client has gone");
        }
    }
}

} // namespace bulkhead::relay
