#include "plugins/kubernetes/plugin.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <nri.pb.h>
#include <sys/socket.h>

#include <algorithm>

namespace bulkhead::kubernetes {
namespace {

enum Channel : uint32_t { served = 1, called = 2 };
enum MessageType : char { request = 1, response = 2 };
enum StatusCode { unknown = 2, unimplemented = 12 };
enum EventNumber { run_pod = 1, remove_pod = 3, start_container = 6, started_container = 7, remove_container = 11 };

constexpr size_t frame_header = 8;    // channel and size
constexpr size_t message_header = 10; // size, stream, type and flags
constexpr size_t max_message_size = size_t{4} << 20;
constexpr std::array event_methods = {std::pair{"RunPodSandbox", run_pod}, std::pair{"RemovePodSandbox", remove_pod},
                                      std::pair{"StartContainer", start_container},
                                      std::pair{"PostStartContainer", started_container},
                                      std::pair{"RemoveContainer", remove_container}};

uint32_t number_at(const std::string &bytes, size_t offset) {
    uint32_t number = 0;
    bytes.copy(reinterpret_cast<char *>(&number), sizeof(number), offset);
    return ntohl(number);
}

std::string big_endian(uint32_t number) {
    number = htonl(number);
    return {reinterpret_cast<const char *>(&number), sizeof(number)};
}

// Takes one whole piece, with its header, off the front. Empty while there is none.
Result<std::string> take_piece(std::string &bytes, size_t header, size_t size_at) {
    const size_t size = bytes.size() < header ? 0 : number_at(bytes, size_at);
    if (size > max_message_size + message_header) {
        return fail("the runtime sent a message of {} bytes", size);
    }
    std::string piece = bytes.size() < header + size ? "" : bytes.substr(0, header + size);
    bytes.erase(0, piece.size());
    return piece;
}

template <typename Message> Result<Message> parsed(const std::string &bytes) {
    Message message;
    return message.ParseFromString(bytes) ? Result<Message>(std::move(message))
                                          : fail("the runtime sent a bad message");
}

Pod pod_of(const nri::Pod &pod) {
    return {pod.id(),
            pod.uid(),
            pod.name(),
            {pod.name_space(), {pod.labels().begin(), pod.labels().end()}},
            pod.host().cgroup_parent()};
}

Container container_of(const nri::Container &container) {
    return {container.id(), container.pod_id(), container.name(), static_cast<pid_t>(container.pid()),
            container.host().cgroups_path()};
}

Result<std::string> on_event(int event, const nri::Pod &pod, const nri::Container &container, const Events &events) {
    if (event == run_pod) {
        TRY(events.on_pod(pod_of(pod)));
    } else if (event == start_container || event == started_container) {
        TRY(events.on_container(pod_of(pod), container_of(container), event == start_container));
    } else if (event == remove_pod) {
        events.on_pod_end(pod_of(pod));
    } else if (event == remove_container) {
        events.on_container_end(container_of(container));
    }
    return "";
}

} // namespace

Result<Plugin> Plugin::connect(const std::string &socket_path) {
    const sockaddr_un address = TRY(os::socket_address(socket_path));
    os::Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (::connect(fd.get(), reinterpret_cast<const sockaddr *>(&address), sizeof(address)) != 0) {
        return fail_errno("no runtime answers at {}", quote(socket_path));
    }
    return over(std::move(fd));
}

Result<Plugin> Plugin::over(os::Fd socket, const char *name, const char *index) {
    Plugin plugin;
    plugin.socket_ = std::move(socket);
    nri::Registration registration;
    registration.set_name(name);
    registration.set_index(index);
    nri::Call call;
    call.set_service("nri.pkg.api.v1alpha1.Runtime");
    call.set_method("RegisterPlugin");
    call.set_payload(registration.SerializeAsString());
    TRY(plugin.send(called, 1, request, call.SerializeAsString()));
    return plugin;
}

// Each is small and answers a request, so the socket is full only if the runtime is stuck.
Result<> Plugin::send(uint32_t channel, uint32_t stream, char type, const std::string &message) const {
    const std::string frame =
        fmt::format("{}{}{}{}{}{}{}", big_endian(channel), big_endian(message_header + message.size()),
                    big_endian(message.size()), big_endian(stream), type, '\0', message);
    if (::send(socket_.get(), frame.data(), frame.size(), MSG_NOSIGNAL) != static_cast<ssize_t>(frame.size())) {
        return fail_errno("cannot write to the runtime");
    }
    return {};
}

Result<std::string> Plugin::answer(const std::string &method, const std::string &payload, const Events &events) {
    if (method == "Configure") {
        nri::Subscription subscription;
        for (const auto &[name, number] : event_methods) {
            subscription.set_events(subscription.events() | 1 << (number - 1));
        }
        return subscription.SerializeAsString();
    }
    if (method == "Synchronize") {
        const auto inventory = TRY(parsed<nri::Inventory>(payload));
        std::ranges::transform(inventory.pods(), std::back_inserter(pods_), pod_of);
        std::ranges::transform(inventory.containers(), std::back_inserter(containers_), container_of);
        has_inventory_ = !inventory.more();
        nri::InventoryReceipt receipt;
        receipt.set_more(inventory.more());
        return receipt.SerializeAsString();
    }
    if (method == "StateChange") {
        const auto change = TRY(parsed<nri::StateChange>(payload));
        return on_event(change.event(), change.pod(), change.container(), events);
    }
    for (const auto &[name, number] : event_methods) {
        if (method == name) {
            const auto event = TRY(parsed<nri::Event>(payload));
            return on_event(number, event.pod(), event.container(), events);
        }
    }
    return method == "Shutdown" ? Result<std::string>("") : fail_with(ENOSYS, "{}", quote(method));
}

Result<> Plugin::on_message(uint32_t channel, uint32_t stream, const std::string &message, const Events &events) {
    if (channel == called) {
        const auto status = TRY(parsed<nri::Answer>(message)).status();
        return status.code() == 0 ? Result<>() : fail("the runtime refuses the plugin: {}", quote(status.message()));
    }
    const auto call = TRY(parsed<nri::Call>(message));
    const auto result = answer(call.method(), call.payload(), events);
    nri::Answer reply;
    if (result) {
        reply.set_payload(*result);
    } else {
        reply.mutable_status()->set_code(result.error().code == ENOSYS ? unimplemented : unknown);
        reply.mutable_status()->set_message("bulkhead: " + result.error().message);
    }
    TRY(send(served, stream, response, reply.SerializeAsString()));
    // After the answer: adopting a full node can take longer than the runtime waits for one.
    if (std::exchange(has_inventory_, false)) {
        events.on_inventory(std::exchange(pods_, {}), std::exchange(containers_, {}));
        is_synchronized_ = true;
    }
    return {};
}

Result<> Plugin::serve(const Events &events) {
    std::array<char, 65536> block{};
    const ssize_t size = read(socket_.get(), block.data(), block.size());
    if (size <= 0) {
        return size < 0 && errno == EAGAIN ? Result<>() : fail("the runtime has closed the connection");
    }
    input_.append(block.data(), size);
    for (std::string frame; !(frame = TRY(take_piece(input_, frame_header, 4))).empty();) {
        const uint32_t channel = number_at(frame, 0);
        if (channel != served && channel != called) {
            return fail("the runtime wrote to the unknown channel {}", channel);
        }
        std::string &bytes = channels_.at(channel - 1) += frame.substr(frame_header);
        for (std::string message; !(message = TRY(take_piece(bytes, message_header, 0))).empty();) {
            TRY(on_message(channel, number_at(message, 4), message.substr(message_header), events));
        }
    }
    return {};
}

void Runtime::disconnect(const Error &error) {
    plugin_.reset();
    if (std::exchange(error_, error.message) != error.message) {
        notice_(*problem());
    }
}

void Runtime::on_readable() {
    if (const auto served = plugin_->serve(events_); !served) {
        disconnect(served.error());
    } else if (plugin_->is_synchronized()) {
        error_.clear();
    }
}

void Runtime::on_tick() {
    if (plugin_ || socket_.empty()) {
        return;
    }
    if (auto plugin = Plugin::connect(socket_)) {
        plugin_ = std::move(*plugin);
    } else {
        disconnect(plugin.error());
    }
}

std::optional<std::string> Runtime::problem() const {
    if (socket_.empty() || (plugin_ && plugin_->is_synchronized())) {
        return std::nullopt;
    }
    return "new pods get no project until NRI connects: " + (error_.empty() ? "it is connecting" : error_);
}

} // namespace bulkhead::kubernetes
