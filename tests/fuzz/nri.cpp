// The input as the runtime's bytes, and then as a well-framed call: its method on the first line, and its payload.
#include "plugins/kubernetes/plugin.h"
#include "tests/fuzz/targets.h"

#include <arpa/inet.h>
#include <sys/socket.h>

namespace bulkhead::fuzz {
namespace {

std::string four_bytes(uint32_t number) {
    number = htonl(number);
    return {reinterpret_cast<const char *>(&number), sizeof(number)};
}

// Of protobuf, with two bytes for its size.
std::string field(unsigned number, const std::string &bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size() | 0x80),
                       static_cast<char>(bytes.size() >> 7)} +
           bytes;
}

std::string framed(const std::string &call) {
    const std::string message = four_bytes(call.size()) + four_bytes(1) + '\1' + '\0' + call;
    return four_bytes(1) + four_bytes(message.size()) + message;
}

Result<> place_pod(const kubernetes::Pod &pod) {
    const std::string cgroup = TRY(cgroup_of(pod));
    require(normal_path(cgroup).value_or("") == cgroup && is_within(cgroup, kubernetes::top_of_pods(cgroup)));
    return {};
}

Result<> place_container(const kubernetes::Pod &pod, const kubernetes::Container &container, bool /*is_waiting*/) {
    const std::string cgroup = TRY(cgroup_of(pod, container));
    require(normal_path(cgroup).value_or("") == cgroup && is_within(cgroup, TRY(cgroup_of(pod))));
    return {};
}

// In two reads, so that a frame may be cut.
void serve_bytes(const std::string &bytes) {
    const auto ignore = [](const auto &...) {};
    const kubernetes::Events events{ignore, place_pod, place_container, ignore, ignore};
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    const os::Fd runtime(ends[1]);
    auto plugin = kubernetes::Plugin::over(os::Fd(ends[0]));
    for (const std::string &part : {bytes.substr(0, bytes.size() / 2), bytes.substr(bytes.size() / 2)}) {
        if (!os::write_all(runtime.get(), part) || !plugin->serve(events)) {
            return;
        }
    }
}

} // namespace

void try_nri(const std::string &input) {
    serve_bytes(input);
    const size_t end = std::min(input.find('\n'), input.size());
    serve_bytes(framed(field(2, input.substr(0, end)) + field(3, input.substr(std::min(end + 1, input.size())))));
}

} // namespace bulkhead::fuzz
