#include "api/client.h"

#include "base/text.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

namespace bulkhead::api {

Result<Client> Client::connect() {
    const std::string path = socket_path();
    const sockaddr_un address = TRY(os::socket_address(path));
    Client client;
    client.socket_ = os::Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int fd = client.socket_.get();
    const timeval timeout{.tv_sec = 60};
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0 ||
        ::connect(fd, reinterpret_cast<const sockaddr *>(&address), sizeof(address)) != 0) {
        return fail_errno("no agent answers at {}", quote(path));
    }
    // Anyone else could say "confined" and do nothing. /proc's owner is root as a user namespace shows it.
    struct stat proc{};
    const uid_t root = stat("/proc", &proc) == 0 ? proc.st_uid : 0;
    ucred peer{};
    socklen_t size = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != root) {
        return fail("what listens at {} is not run by root", quote(path));
    }
    return client;
}

Result<Reply> Client::exchange(const Request &request) {
    const std::string line = encode(request);
    if (line.size() > max_request_size) {
        return fail("the request is larger than {} MiB", max_request_size >> 20);
    }
    if (send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL) != static_cast<ssize_t>(line.size())) {
        return fail_errno("cannot write to the agent");
    }
    std::string reply;
    std::array<char, 4096> block{};
    while (!reply.ends_with('\n')) {
        const ssize_t size = TEMP_FAILURE_RETRY(read(socket_.get(), block.data(), block.size()));
        if (size <= 0) {
            return fail_with(size == 0 ? ECONNRESET : errno, "the agent did not answer");
        }
        reply.append(block.data(), size);
    }
    return decode_reply(reply);
}

} // namespace bulkhead::api
