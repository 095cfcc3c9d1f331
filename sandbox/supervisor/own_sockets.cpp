#include "sandbox/supervisor/own_sockets.h"

#include "base/text.h"

#include <sys/epoll.h>

#include <set>

namespace bulkhead::sandbox::supervisor {

std::string OwnSockets::key_of(const struct stat &file) {
    return fmt::format("{} {}", file.st_dev, file.st_ino);
}

void OwnSockets::add(std::string key, const os::Fd &socket, os::Fd file) {
    const std::scoped_lock lock(mutex_);
    if (!watcher_) {
        watcher_ = os::Fd(epoll_create1(EPOLL_CLOEXEC));
    }
    if (sockets_.size() >= next_sweep_) {
        forget_closed();
        next_sweep_ = 2 * sockets_.size() + 64;
    }
    epoll_event none{};
    if (struct stat status{};
        fstat(socket.get(), &status) == 0 && epoll_ctl(watcher_.get(), EPOLL_CTL_ADD, socket.get(), &none) == 0) {
        sockets_[std::move(key)] = {status.st_ino, std::move(file)};
    }
}

bool OwnSockets::is_open(const std::string &key) {
    const std::scoped_lock lock(mutex_);
    if (key.starts_with('\0') && sockets_.contains(key)) { // a file that is held cannot be bound again
        forget_closed();
    }
    return sockets_.contains(key);
}

void OwnSockets::forget_closed() {
    constexpr std::string_view label = " ino:";
    std::set<ino_t> open;
    for (const std::string &line :
         split(os::read_file(fmt::format("/proc/self/fdinfo/{}", watcher_.get())).value_or(""), '\n')) {
        if (const size_t at = line.find(label); line.starts_with("tfd:") && at != std::string::npos) {
            open.insert(strtoull(&line[at + label.size()], nullptr, 16));
        }
    }
    std::erase_if(sockets_, [&](const auto &each) { return !open.contains(each.second.socket); });
}

} // namespace bulkhead::sandbox::supervisor
