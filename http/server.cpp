#include "http/server.h"

#include "base/text.h"

#include <microhttpd.h>

#include <algorithm>
#include <condition_variable>
#include <thread>

namespace bulkhead::http {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t sized_piece_size = 128 << 10;
// Above 32 KiB the library maps and unmaps this for each connection, which costs a third of a short one's time.
constexpr size_t connection_memory = max_head_size + (4 << 10);
constexpr size_t thread_stack_size = 1 << 20; // glibc reuses only 40 MiB of stacks

// One request, from its first line until its answer is sent.
struct InProgress {
    std::string target; // the library's own decoding would end it at a NUL
    bool is_seen = false;
    Lease lease;
};

int socket_of(MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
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
    MHD_get_connection_values(connection, MHD_HEADER_KIND, add_header, &request.headers);
    request.head_size = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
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
        return MHD_create_response_from_buffer(text.size(), text.data(), MHD_RESPMEM_MUST_COPY);
    }
    MHD_Response *operator()(SizedStream &stream) const {
        const uint64_t size = stream.size;
        return MHD_create_response_from_callback(size, std::clamp<uint64_t>(size, 1, sized_piece_size), read_sized,
                                                 new SizedStream(std::move(stream)),
                                                 [](void *self) { delete static_cast<SizedStream *>(self); });
    }
    MHD_Response *operator()(Stream &stream) const {
        return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, piece_size, Streamer::read,
                                                 new Streamer{std::move(stream)}, Streamer::end);
    }
};

MHD_Result queue_response(MHD_Connection *connection, Response &response) {
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response *)> made(std::visit(Bodies(), response.body),
                                                                       MHD_destroy_response);
    const auto add = [&](const auto &header) {
        return MHD_add_response_header(made.get(), header.first.c_str(), header.second.c_str()) == MHD_YES;
    };
    return made && std::ranges::all_of(response.headers, add)
               ? MHD_queue_response(connection, response.status, made.get())
               : MHD_NO;
}

} // namespace

Lease Slots::take(const std::string &client_id, size_t quota, size_t room) {
    const std::scoped_lock lock(mutex_);
    if (total_ >= room || (held_.contains(client_id) ? held_.at(client_id) : 0) >= quota) {
        return nullptr;
    }
    total_++;
    held_[client_id]++;
    return {this, [this, client_id](void * /*slots*/) {
                const std::scoped_lock again(mutex_);
                total_--;
                if (--held_.at(client_id) == 0) {
                    held_.erase(client_id);
                }
            }};
}

std::string value_of(const Fields &fields, const std::string &name) {
    const auto found = fields.find(name);
    return found == fields.end() ? "" : found->second;
}

std::string percent_decoded(std::string text, bool is_form) {
    std::ranges::replace(text, '+', is_form ? ' ' : '+');
    text.resize(MHD_http_unescape(text.data()));
    return text;
}

struct Server::Running {
    Options options;
    std::mutex mutex;
    // By socket. The library's own timeout is only on silence, so a client could drip a head for ever.
    std::map<int, Clock::time_point> heads_due;
    std::vector<std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon *)>> daemons; // one for each listener
    std::jthread reaper;

    void await_head(MHD_Connection *connection, bool awaits) {
        const std::scoped_lock lock(mutex);
        awaits ? void(heads_due[socket_of(connection)] = Clock::now() + options.head_timeout)
               : void(heads_due.erase(socket_of(connection)));
    }

    void end_overdue_heads(const std::stop_token &stop) {
        std::condition_variable_any stopped;
        std::unique_lock lock(mutex);
        while (!stopped.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
            std::erase_if(heads_due, [now = Clock::now()](const auto &head) {
                return head.second < now && shutdown(head.first, SHUT_RDWR) == 0;
            });
        }
    }

    // The library calls this before it starts the connection's thread, and again before it closes the socket.
    static void on_connection(void *self, MHD_Connection *connection, void **lease,
                              MHD_ConnectionNotificationCode what) {
        Running &server = *static_cast<Running *>(self);
        if (what == MHD_CONNECTION_NOTIFY_CLOSED) {
            delete static_cast<Lease *>(std::exchange(*lease, nullptr));
        } else if (Lease admitted = server.options.admit(socket_of(connection))) {
            *lease = new Lease(std::move(admitted));
        } else {
            shutdown(socket_of(connection), SHUT_RDWR);
        }
        server.await_head(connection, *lease != nullptr);
    }

    static void *on_target(void * /*self*/, const char *target, MHD_Connection * /*connection*/) {
        return new InProgress{target != nullptr ? target : ""};
    }

    // An answer to the first call would end the connection.
    static MHD_Result on_request(void *self, MHD_Connection *connection, const char * /*path*/, const char *method,
                                 const char * /*version*/, const char * /*body*/, size_t * /*body_size*/, void **own) {
        Running &server = *static_cast<Running *>(self);
        InProgress &progress = *static_cast<InProgress *>(*own);
        if (MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context == nullptr) {
            return MHD_NO; // it was not admitted, but its request had arrived
        }
        try {
            const Request request = request_of(connection, method, progress.target);
            if (!std::exchange(progress.is_seen, true) && !request.has_body) {
                return MHD_YES;
            }
            server.await_head(connection, false);
            Response response = server.options.answer(request);
            progress.lease = std::move(response.lease);
            return queue_response(connection, response);
        } catch (const std::exception &error) {
            server.options.notice(fmt::format("a request failed: {}", quote(error.what())));
            return MHD_NO;
        }
    }

    static void on_answered(void *self, MHD_Connection *connection, void **own, MHD_RequestTerminationCode /*how*/) {
        delete static_cast<InProgress *>(std::exchange(*own, nullptr));
        static_cast<Running *>(self)->await_head(connection, true);
    }
};

// With a pool of threads, a request on storage that hangs would hold up the other connections of its thread.
Result<Server> Server::start(std::vector<Listener> listeners, Options options) {
    constexpr unsigned flags =
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | MHD_USE_TURBO;
    Server server;
    Running *running = (server.running_ = std::make_shared<Running>()).get();
    running->options = std::move(options);
    for (Listener &listener : listeners) {
        MHD_Daemon *daemon =
            MHD_start_daemon(flags, 0, nullptr, nullptr, &Running::on_request, running,      //
                             MHD_OPTION_LISTEN_SOCKET, listener.socket.release(),            //
                             MHD_OPTION_URI_LOG_CALLBACK, &Running::on_target, running,      //
                             MHD_OPTION_NOTIFY_COMPLETED, &Running::on_answered, running,    //
                             MHD_OPTION_NOTIFY_CONNECTION, &Running::on_connection, running, //
                             MHD_OPTION_CONNECTION_LIMIT, running->options.max_connections,  //
                             MHD_OPTION_CONNECTION_MEMORY_LIMIT, connection_memory,          //
                             MHD_OPTION_THREAD_STACK_SIZE, thread_stack_size,                //
                             MHD_OPTION_CONNECTION_TIMEOUT,
                             static_cast<unsigned>(running->options.send_timeout.count()), MHD_OPTION_END);
        if (daemon == nullptr) {
            return fail_errno("cannot serve on {}", quote(listener.address));
        }
        running->daemons.emplace_back(daemon, MHD_stop_daemon);
    }
    running->reaper = std::jthread(std::bind_front(&Running::end_overdue_heads, running));
    return server;
}

} // namespace bulkhead::http
