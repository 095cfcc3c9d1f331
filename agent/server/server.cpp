#include "agent/server/server.h"

#include "api/protocol.h"
#include "base/text.h"
#include "http/sockets.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

namespace bulkhead::daemon {
namespace {

constexpr size_t max_connections = 2048;
constexpr ptrdiff_t max_connections_per_user = 256;
constexpr size_t max_buffered_per_user = 4 * max_request_size;
constexpr auto connection_lifetime = std::chrono::seconds(60);
constexpr auto request_timeout = std::chrono::seconds(15); // longer than the debounce of a config file's removal
constexpr auto retry_pause = std::chrono::milliseconds(200);

using std::chrono::steady_clock;

} // namespace

Result<Server> Server::listen(const std::string &path) {
    // The last agent's socket is replaced in one step: while there is none, `run` takes it that no agent was started.
    const std::string fresh = path + "~";
    const sockaddr_un address = TRY(os::socket_address(fresh));
    const std::string directory(parent_of(path));
    if (mkdir(directory.c_str(), 0755) == 0) {
        chmod(directory.c_str(), 0755); // whatever the umask
    }
    if (struct stat status{}; lstat(path.c_str(), &status) == 0 && !S_ISSOCK(status.st_mode)) {
        return fail("cannot listen at {}: something else is there", quote(path));
    }
    unlink(fresh.c_str());
    Server server;
    server.listener_ = os::Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (bind(server.listener_.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)) != 0 ||
        chmod(fresh.c_str(), 0666) != 0 || ::listen(server.listener_.get(), SOMAXCONN) != 0 ||
        rename(fresh.c_str(), path.c_str()) != 0) {
        return fail_errno("cannot listen at {}", quote(path));
    }
    return server;
}

std::vector<pollfd> Server::poll_fds() const {
    std::vector<pollfd> fds = {{listener_.get(), POLLIN}};
    for (const auto &[fd, connection] : connections_) {
        const int events = connection.output.empty() ? POLLIN : POLLOUT;
        fds.push_back({fd, static_cast<short>(connection.next_try ? 0 : events)});
    }
    return fds;
}

std::chrono::milliseconds Server::time_to_wait(std::chrono::milliseconds longest) const {
    const auto now = steady_clock::now();
    for (const auto &[fd, connection] : connections_) {
        if (connection.next_try) {
            longest = std::clamp(std::chrono::ceil<std::chrono::milliseconds>(*connection.next_try - now), {}, longest);
        }
    }
    return longest;
}

// Drops the oldest connection. If the newest were refused, a workload with uid 0 could lock root out.
void Server::make_room_for(uid_t user) {
    std::map<uid_t, ptrdiff_t> counts;
    for (const auto &[fd, connection] : connections_) {
        counts[connection.caller.credentials.uid]++;
    }
    if (counts[user] < max_connections_per_user) {
        if (connections_.size() < max_connections) {
            return;
        }
        user = std::ranges::max_element(counts, {}, [](const auto &each) { return each.second; })->first;
    }
    connections_.erase(std::ranges::min_element(connections_, {}, [&](const auto &other) {
        return std::pair(other.second.caller.credentials.uid != user, other.second.deadline);
    }));
}

void Server::handle_request(Connection &connection, const Handler &handler) {
    connection.asked = connection.asked.value_or(steady_clock::now());
    const auto last_try = std::min(*connection.asked + request_timeout, connection.deadline - 2 * retry_pause);
    if (auto reply = handler(connection.caller, connection.input, steady_clock::now() < last_try)) {
        connection.output = std::move(*reply);
        std::string().swap(connection.input); // with its memory
        connection.asked = connection.next_try = std::nullopt;
    } else {
        connection.next_try = steady_clock::now() + retry_pause;
    }
}

void Server::accept_one() {
    os::Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    const int fd = socket.get();
    auto peer = http::unix_peer_of(fd);
    if (!peer) {
        return;
    }
    make_room_for(peer->credentials.uid);
    connections_[fd] = {std::move(socket),
                        {fd, peer->pid, std::move(peer->credentials)},
                        "",
                        "",
                        steady_clock::now() + connection_lifetime};
}

bool Server::advance(Connection &connection, const Handler &handler) {
    if (!connection.output.empty()) {
        const ssize_t sent =
            send(connection.socket.get(), connection.output.data(), connection.output.size(), MSG_NOSIGNAL);
        connection.output.erase(0, std::max<ssize_t>(sent, 0));
        return sent >= 0 || errno == EAGAIN;
    }
    std::array<char, 65536> block{};
    const ssize_t size = read(connection.socket.get(), block.data(), block.size());
    if (size <= 0) {
        return size < 0 && errno == EAGAIN;
    }
    connection.input.append(block.data(), size);
    if (connection.input.size() > max_request_size) {
        return false;
    }
    if (connection.input.ends_with('\n')) {
        connection.caller.request = ++requests_;
        handle_request(connection, handler);
        if (!connection.output.empty()) {
            return advance(connection, handler);
        }
    }
    size_t buffered = 0;
    for (const auto &[fd, other] : connections_) {
        buffered += other.caller.credentials.uid == connection.caller.credentials.uid ? other.input.size() : 0;
    }
    return buffered <= max_buffered_per_user;
}

void Server::retry_soon() {
    for (auto &[fd, connection] : connections_) {
        if (connection.next_try) {
            connection.next_try = steady_clock::now();
        }
    }
}

void Server::serve(const std::vector<pollfd> &ready, const Handler &handler) {
    for (const pollfd &event : ready) {
        const auto found = connections_.find(event.fd);
        if (event.revents != 0 && event.fd == listener_.get()) {
            accept_one();
        } else if (event.revents != 0 && found != connections_.end() &&
                   (found->second.next_try || !advance(found->second, handler))) {
            connections_.erase(found); // while a request waits for a retry, only a hang-up is polled
        }
    }
    for (auto &[fd, connection] : connections_) {
        if (connection.next_try && *connection.next_try <= steady_clock::now()) {
            handle_request(connection, handler);
        }
    }
    const auto now = steady_clock::now();
    std::erase_if(connections_, [&](const auto &entry) { return entry.second.deadline < now; });
}

} // namespace bulkhead::daemon
