#include "base/channel.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstring>

namespace bulkhead::os {
namespace {

struct Envelope {
    iovec data;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

} // namespace

Result<> Channel::send(std::string_view text, int fd) const {
    std::string copy(text);
    Envelope envelope{{copy.data(), copy.size()}};
    cmsghdr *control = CMSG_FIRSTHDR(&envelope.header);
    *control = {.cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(control), &fd, sizeof(fd));
    envelope.header.msg_controllen = fd < 0 ? 0 : envelope.control.size();
    return TEMP_FAILURE_RETRY(sendmsg(socket_.get(), &envelope.header, MSG_NOSIGNAL)) > 0
               ? Result<>()
               : fail_errno("cannot reach the process");
}

Result<Message> Channel::receive() const {
    Message message{std::string(max_size, '\0')};
    Envelope envelope{{message.text.data(), max_size}};
    const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &envelope.header, MSG_CMSG_CLOEXEC));
    if (size <= 0) {
        return fail("the process has ended");
    }
    message.text.resize(size);
    if (int fd = -1; envelope.header.msg_controllen != 0) {
        std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&envelope.header)), sizeof(fd));
        message.fd = Fd(fd);
    }
    return message;
}

Result<Channel> start_detached(const std::function<void(const Channel &)> &body) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return fail_errno("cannot make a socket");
    }
    Channel ours{Fd(ends[0])};
    const Channel theirs{Fd(ends[1])};
    const pid_t child = fork();
    if (child == 0) {
        if (setsid(); fork() == 0) {
            body(theirs);
        }
        _exit(0);
    }
    if (child < 0) {
        return fail_errno("cannot start a process");
    }
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    return ours;
}

void close_all_but(const std::set<int> &kept) {
    unsigned first = 0;
    for (const int fd : kept) {
        if (fd >= 0) {
            if (first < static_cast<unsigned>(fd)) {
                close_range(first, fd - 1, 0);
            }
            first = fd + 1;
        }
    }
    close_range(first, ~0U, 0);
    for (Fd filler; (filler = Fd(open("/", O_PATH))) && filler.get() <= STDERR_FILENO;) {
        static_cast<void>(filler.release());
    }
}

} // namespace bulkhead::os
