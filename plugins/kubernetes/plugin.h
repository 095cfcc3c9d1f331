// One connection to the runtime's NRI socket: two ttrpc channels, multiplexed.
#pragma once

#include "base/fd.h"
#include "plugins/kubernetes/pod.h"

#include <functional>
#include <optional>

namespace bulkhead::kubernetes {

// An error makes the runtime refuse the pod or the container.
struct Events {
    std::function<void(const std::vector<Pod> &, const std::vector<Container> &)> on_inventory;
    std::function<Result<>(const Pod &)> on_pod;
    std::function<Result<>(const Pod &, const Container &, bool is_waiting)> on_container; // false if it runs already
    std::function<void(const Pod &)> on_pod_end;
    std::function<void(const Container &)> on_container_end;
};

class Plugin {
  public:
    static Result<Plugin> connect(const std::string &socket_path);
    static Result<Plugin> over(os::Fd socket, const char *name = "bulkhead", const char *index = "10");

    [[nodiscard]] int fd() const { return socket_.get(); }
    [[nodiscard]] bool is_synchronized() const { return is_synchronized_; }

    // Reads once, and answers each whole request. After an error the connection is of no more use.
    Result<> serve(const Events &events);

  private:
    Result<> send(uint32_t channel, uint32_t stream, char type, const std::string &message) const;
    Result<> on_message(uint32_t channel, uint32_t stream, const std::string &message, const Events &events);
    Result<std::string> answer(const std::string &method, const std::string &payload, const Events &events);

    os::Fd socket_;
    std::string input_;
    std::array<std::string, 2> channels_;
    std::vector<Pod> pods_; // of an inventory that comes in parts
    std::vector<Container> containers_;
    bool has_inventory_ = false, is_synchronized_ = false;
};

// Keeps a Plugin connected to the container runtime.
class Runtime {
  public:
    // With no socket, it never connects and has no problem.
    Runtime(std::string socket, Events events, Notice notice)
        : socket_(std::move(socket)), events_(std::move(events)), notice_(std::move(notice)) {}

    [[nodiscard]] int fd() const { return plugin_ ? plugin_->fd() : -1; }
    void on_readable();
    void on_tick(); // connects, if it must

    [[nodiscard]] std::optional<std::string> problem() const;

  private:
    void disconnect(const Error &error);

    std::string socket_;
    Events events_;
    Notice notice_;
    std::optional<Plugin> plugin_;
    std::string error_;
};

} // namespace bulkhead::kubernetes
