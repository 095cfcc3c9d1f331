#include "base/http_worker.h"

#include "base/microhttpd.h"
#include "base/text.h"

#include <poll.h>

#include <algorithm>
#include <optional>

namespace bulkhead::http {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t sized_piece_size = 128 << 10;
// The library maps and clears all of it for each connection.
constexpr size_t connection_memory = max_head_size + (8 << 10);

// One request, from its first line until its answer is sent.
struct InProgress {
    std::string target; // the library's own decoding would end it at a NUL
    bool is_seen = false;
    Held held;
};

int socket_of(MHD_Connection *connection) {
    return mhd().get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

MHD_Result add_header(void *headers, MHD_ValueKind /*kind*/, const char *key, const char *value) {
    std::string name = key;
    std::ranges::transform(name, name.begin(), tolower);
    static_cast<Fields *>(headers)->emplace(name, trimmed(value != nullptr ? value : ""));
    return MHD_YES;
}

Request request_of(MHD_Connection *connection, const char *method, const std::string &target) {
    const size_t mark = std::min(target.find('?'), target.size());
    Request request{socket_of(connection), method, percent_decoded(target.substr(0, mark))};
    for (const std::string &pair : split(target.substr(std::min(mark + 1, target.size())), '&')) {
        const size_t sign = std::min(pair.find('='), pair.size());
        request.query.emplace(percent_decoded(pair.substr(0, sign), true),
                              percent_decoded(pair.substr(std::min(sign + 1, pair.size())), true));
    }
    mhd().get_connection_values(connection, MHD_HEADER_KIND, add_header, &request.headers);
    request.head_size = mhd().get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
    request.has_body = request.headers.contains("transfer-encoding") ||
                       value_of(request.headers, "content-length").find_first_not_of('0') != std::string::npos;
    return request;
}

struct Streamer {
    Stream stream;
    std::string ready;
    bool has_more = true;

    static ssize_t read(void *self, uint64_t /*position*/, char *buffer, size_t room) try {
        auto &[stream, ready, has_more] = *static_cast<Streamer *>(self);
        while (has_more && ready.size() < room) {
            const Result<bool> more = stream(ready);
            if (!more) {
                return MHD_CONTENT_READER_END_WITH_ERROR;
            }
            has_more = *more;
        }
        const size_t size = ready.copy(buffer, room);
        ready.erase(0, size);
        return size == 0 ? MHD_CONTENT_READER_END_OF_STREAM : static_cast<ssize_t>(size);
    } catch (const std::exception &) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }

    static void end(void *self) { delete static_cast<Streamer *>(self); }
};

ssize_t read_sized(void *self, uint64_t offset, char *buffer, size_t room) try {
    const SizedStream &stream = *static_cast<SizedStream *>(self);
    const size_t size = std::min<uint64_t>(room, stream.size - offset);
    return stream.fill(offset, {buffer, size}) ? static_cast<ssize_t>(size) : MHD_CONTENT_READER_END_WITH_ERROR;
} catch (const std::exception &) {
    return MHD_CONTENT_READER_END_WITH_ERROR;
}

// The library takes over what each has.
struct Bodies {
    MHD_Response *operator()(std::string &text) const {
        return mhd().create_response_from_buffer(text.size(), text.data(), MHD_RESPMEM_MUST_COPY);
    }
    MHD_Response *operator()(SizedStream &stream) const {
        const uint64_t size = stream.size;
        return mhd().create_response_from_callback(size, std::clamp<uint64_t>(size, 1, sized_piece_size), read_sized,
                                                   new SizedStream(std::move(stream)),
                                                   [](void *self) { delete static_cast<SizedStream *>(self); });
    }
    MHD_Response *operator()(Stream &stream) const {
        return mhd().create_response_from_callback(MHD_SIZE_UNKNOWN, piece_size, Streamer::read,
                                                   new Streamer{std::move(stream)}, Streamer::end);
    }
};

MHD_Result send(MHD_Connection *connection, Response &response) {
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response *)> made(std::visit(Bodies(), response.body),
                                                                       mhd().destroy_response);
    const auto add = [&](const auto &header) {
        return mhd().add_response_header(made.get(), header.first.c_str(), header.second.c_str()) == MHD_YES;
    };
    return made && std::ranges::all_of(response.headers, add)
               ? mhd().queue_response(connection, response.status, made.get())
               : MHD_NO;
}

} // namespace

std::string value_of(const Fields &fields, const std::string &name) {
    const auto found = fields.find(name);
    return found == fields.end() ? "" : found->second;
}

std::string percent_decoded(std::string text, bool is_form) {
    std::ranges::replace(text, '+', is_form ? ' ' : '+');
    text.resize(mhd().http_unescape(text.data()));
    return text;
}

struct Worker::State {
    const Server::Options &options;
    bool is_open = false;
    std::optional<Clock::time_point> head_due; // the library's own limit is only on silence
    std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon *)> daemon{nullptr, mhd().stop_daemon};

    void await_head() { head_due = Clock::now() + options.head_patience; }

    [[nodiscard]] int milliseconds_to_wait() const {
        MHD_UNSIGNED_LONG_LONG library = 1000;
        mhd().get_timeout(daemon.get(), &library);
        return static_cast<int>(std::min<MHD_UNSIGNED_LONG_LONG>(library, 1000));
    }

    static void *on_target(void * /*self*/, const char *target, MHD_Connection * /*connection*/) {
        return new InProgress{target != nullptr ? target : ""};
    }

    // An answer to the first call would end the connection.
    static MHD_Result on_request(void *self, MHD_Connection *connection, const char * /*path*/, const char *method,
                                 const char * /*version*/, const char * /*body*/, size_t * /*body_size*/, void **own) {
        State &state = *static_cast<State *>(self);
        InProgress &progress = *static_cast<InProgress *>(*own);
        try {
            const Request request = request_of(connection, method, progress.target);
            if (!std::exchange(progress.is_seen, true) && !request.has_body) {
                return MHD_YES;
            }
            state.head_due.reset();
            Response response = state.options.answer(request);
            progress.held = std::move(response.held);
            return send(connection, response);
        } catch (const std::exception &error) {
            state.options.notice(fmt::format("a request failed: {}", inert(error.what())));
            return MHD_NO;
        }
    }

    static void on_answered(void *self, MHD_Connection * /*connection*/, void **own,
                            MHD_RequestTerminationCode /*how*/) {
        delete static_cast<InProgress *>(std::exchange(*own, nullptr));
        static_cast<State *>(self)->await_head();
    }

    static void on_connection(void *self, MHD_Connection * /*connection*/, void ** /*own*/,
                              MHD_ConnectionNotificationCode what) {
        static_cast<State *>(self)->is_open = what == MHD_CONNECTION_NOTIFY_STARTED;
    }
};

Result<Worker> Worker::make(const Server::Options &options) {
    Worker worker;
    worker.state_ = std::make_shared<State>(State{options});
    State *state = worker.state_.get();
    state->daemon.reset(mhd().start_daemon(
        MHD_USE_EPOLL | MHD_USE_TURBO | MHD_USE_NO_LISTEN_SOCKET, 0, nullptr, nullptr, &State::on_request, state, //
        MHD_OPTION_URI_LOG_CALLBACK, &State::on_target, state,                                                    //
        MHD_OPTION_NOTIFY_COMPLETED, &State::on_answered, state,                                                  //
        MHD_OPTION_NOTIFY_CONNECTION, &State::on_connection, state,                                               //
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, connection_memory,                                                    //
        MHD_OPTION_CONNECTION_TIMEOUT, static_cast<unsigned>(options.send_patience.count()), MHD_OPTION_END));
    return state->daemon ? Result<Worker>(worker) : fail_errno("cannot serve a connection");
}

void Worker::serve(Connection connection, const std::stop_token &stop) {
    MHD_Daemon *daemon = state_->daemon.get();
    const int socket = connection.socket.release(); // the library closes it, whatever happens
    state_->await_head();
    if (mhd().add_connection(daemon, socket, reinterpret_cast<sockaddr *>(&connection.peer), connection.peer_size) !=
        MHD_YES) {
        return;
    }
    if (!state_->is_open) {
        mhd().run(daemon); // from version 1.0 on, the library takes it up only then
    }
    pollfd events{mhd().get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN};
    while (state_->is_open) {
        if (stop.stop_requested() || (state_->head_due && *state_->head_due < Clock::now())) {
            shutdown(socket, SHUT_RDWR);
        }
        if (const int patience = state_->milliseconds_to_wait(); patience != 0) {
            poll(&events, 1, patience);
        }
        mhd().run(daemon);
    }
}

} // namespace bulkhead::http
