#include "base/http.h"

#include "base/http_worker.h"
#include "base/microhttpd.h"

#include <poll.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace bulkhead::http {

// It accepts the connections itself, so that each can be turned away before it costs a thread. The library's own
// threads end with their connection, and starting one takes longer than most answers.
struct Server::Running {
    static constexpr size_t most_idle = 32;
    static constexpr auto longest_idle = std::chrono::seconds(10);

    std::vector<os::Listener> listeners;
    Options options;
    std::mutex mutex;
    std::condition_variable arrived, thread_ended;
    std::deque<Connection> waiting;
    size_t threads = 0, idle = 0;
    std::jthread acceptor;

    ~Running() {
        acceptor = {};
        std::unique_lock lock(mutex);
        arrived.notify_all();
        thread_ended.wait(lock, [&] { return threads == 0; });
    }

    void work(Worker worker, const std::stop_token &stop) {
        std::unique_lock lock(mutex);
        while (arrived.wait_for(lock, longest_idle, [&] { return !waiting.empty() || stop.stop_requested(); }) &&
               !waiting.empty()) {
            Connection connection = std::move(waiting.front());
            waiting.pop_front();
            idle--;
            lock.unlock();
            worker.serve(std::move(connection), stop);
            lock.lock();
            if (++idle > most_idle + waiting.size()) {
                break;
            }
        }
        worker = {};
        idle--;
        threads--;
        thread_ended.notify_all();
    }

    Result<> hand_over(Connection connection, const std::stop_token &stop) try {
        std::unique_lock lock(mutex);
        if (idle == waiting.size()) {
            if (threads == options.max_connections) {
                return {};
            }
            std::thread(&Running::work, this, TRY(Worker::make(options)), stop).detach();
            threads++;
            idle++;
        }
        waiting.push_back(std::move(connection));
        lock.unlock();
        arrived.notify_one();
        return {};
    } catch (const std::system_error &error) {
        return fail_with(error.code().value(), "cannot start a thread for a connection");
    }

    Result<> accept_one(int listener, const std::stop_token &stop) {
        Connection connection;
        connection.socket = os::Fd(accept4(listener, reinterpret_cast<sockaddr *>(&connection.peer),
                                           &connection.peer_size, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (!connection.socket) {
            return errno == EAGAIN || errno == EINVAL ? Result<>() : fail_errno("cannot take a connection");
        }
        connection.held = options.admit(connection.socket.get());
        return connection.held ? hand_over(std::move(connection), stop) : Result<>();
    }

    void accept_until(const std::stop_token &stop) {
        std::vector<pollfd> sockets;
        std::ranges::transform(listeners, std::back_inserter(sockets),
                               [](const os::Listener &each) { return pollfd{each.socket.get(), POLLIN}; });
        const std::stop_callback wake(stop, [&] { shutdown(listeners.front().socket.get(), SHUT_RDWR); });
        while (!stop.stop_requested()) {
            poll(sockets.data(), sockets.size(), 1000);
            for (const pollfd &listener : sockets) {
                if (const auto taken = listener.revents != 0 ? accept_one(listener.fd, stop) : Result<>(); !taken) {
                    options.notice(taken.error().message);
                    std::this_thread::sleep_for(std::chrono::milliseconds(100));
                }
            }
        }
    }
};

Result<Server> Server::start(std::vector<os::Listener> listeners, Options options) {
    TRY(load_microhttpd());
    TRY(Worker::make(options)); // so that a library that cannot serve fails the start
    Server server;
    server.running_ = std::make_shared<Running>();
    Running &running = *server.running_;
    running.listeners = std::move(listeners);
    running.options = std::move(options);
    running.acceptor = std::jthread(std::bind_front(&Running::accept_until, &running));
    return server;
}

} // namespace bulkhead::http
