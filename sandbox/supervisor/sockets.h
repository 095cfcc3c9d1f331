// The Unix sockets that the workload has bound, to which it may connect with no rule.
#pragma once

#include "base/fd.h"

#include <sys/stat.h>

#include <map>
#include <mutex>

namespace bulkhead::sandbox::supervisor {

class OwnSockets {
  public:
    // By the socket's file, or by its abstract name.
    static std::string key_of(const struct stat &file);

    // `file` is held open so that its inode number is not reused.
    void add(std::string key, const os::Fd &socket, os::Fd file = {});
    // Once the socket is closed, someone outside may take the name.
    bool is_open(const std::string &key);

  private:
    struct Own {
        ino_t socket;
        os::Fd file;
    };

    void forget_closed();

    std::mutex mutex_;
    std::map<std::string, Own> sockets_;
    size_t next_sweep_ = 64;
    os::Fd watcher_; // an epoll set, which lists a socket for as long as anyone else has it open
};

} // namespace bulkhead::sandbox::supervisor
