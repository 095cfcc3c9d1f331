// Prints the nanoseconds that a connection and a transfer take on the loopback, which in a counting guest are
// instructions. Usage: measure_sockets SERVER_CGROUP CLIENT_CGROUP   (each a cgroup.procs)
#include "must.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

void report(const char *name, const auto &operation) {
    std::vector<long> costs;
    for (int round = 0; round < 400; round++) {
        const auto start = std::chrono::steady_clock::now();
        operation();
        costs.push_back((std::chrono::steady_clock::now() - start).count());
    }
    std::ranges::sort(costs);
    printf("%s\t%ld\n", name, costs[costs.size() / 4]);
}

struct Server {
    int fd;
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);

    explicit Server(int type) : fd(must(socket(AF_INET, type, 0))) {
        must(bind(fd, name(), size));
        must(getsockname(fd, name(), &size));
        must(type == SOCK_STREAM ? listen(fd, 16) : 0);
    }
    sockaddr *name() { return reinterpret_cast<sockaddr *>(&address); }
};

} // namespace

int main(int count, char **words) {
    must(count == 3 ? 0 : -1);
    const int second = must(open(words[2], O_WRONLY)); // while it still may
    must(write(must(open(words[1], O_WRONLY)), "0", 1));
    Server stream(SOCK_STREAM);
    Server datagrams(SOCK_DGRAM);
    must(write(second, "0", 1));

    report("connect, accept and close", [&] {
        const int client = must(socket(AF_INET, SOCK_STREAM, 0));
        must(connect(client, stream.name(), stream.size));
        close(must(accept(stream.fd, nullptr, nullptr)));
        close(client);
    });
    const int client = must(socket(AF_INET, SOCK_STREAM, 0));
    must(connect(client, stream.name(), stream.size));
    const int accepted = must(accept(stream.fd, nullptr, nullptr));
    std::vector<char> block(size_t{1} << 20);
    const auto transfer = [&](size_t size) {
        for (size_t sent = 0, received = 0; received < size;) {
            sent += sent < size ? must(send(client, block.data(), size - sent, MSG_DONTWAIT)) : 0;
            received += must(recv(accepted, block.data(), sent - received, MSG_WAITALL));
        }
    };
    report("1 MiB over TCP", [&] { transfer(block.size()); });
    report("64 KiB over TCP", [&] { transfer(size_t{64} << 10); });
    report("1 byte over TCP", [&] { transfer(1); });
    const int sender = must(socket(AF_INET, SOCK_DGRAM, 0));
    report("a datagram of 1 KiB", [&] {
        must(sendto(sender, block.data(), 1024, 0, datagrams.name(), datagrams.size));
        must(recv(datagrams.fd, block.data(), block.size(), 0));
    });
    return 0;
}
