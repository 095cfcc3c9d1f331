// Messages between two of our own processes, each with one descriptor or none.
#pragma once

#include "base/fd.h"

#include <functional>
#include <set>

namespace bulkhead::os {

struct Message {
    std::string text;
    Fd fd;
};

class Channel {
  public:
    static constexpr size_t max_size = 4096;

    Channel() = default;
    explicit Channel(Fd socket) : socket_(std::move(socket)) {}

    Result<> send(std::string_view text, int fd = -1) const; // the text is not empty
    Result<Message> receive() const;                         // fails once the other end is closed

    [[nodiscard]] int descriptor() const { return socket_.get(); }

  private:
    Fd socket_;
};

// Runs `body` in a new process, in a session of its own, and returns a channel to it. The process is no child of the
// caller, since a command may wait for all of its children.
Result<Channel> start_detached(const std::function<void(const Channel &)> &body);

// The reader of a command's output must see EOF, and a stray write to descriptors 0 to 2 must reach no file.
void close_all_but(const std::set<int> &kept);

} // namespace bulkhead::os
