// The system calls that the walk makes, and what Unix asks for each.
#pragma once

#include "tree.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

namespace model {

struct Arguments {
    const char *path;
    const char *target; // the new name, or a symlink's contents
    mode_t mode;
};

inline int open_and_close(const char *path, int flags) {
    const int fd = open(path, flags, 0755);
    return fd < 0 ? fd : close(fd);
}

inline int map_executable(Arguments with) {
    const int fd = open(with.path, O_RDONLY);
    void *memory = fd < 0 ? MAP_FAILED : mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (fd >= 0) {
        close(fd);
    }
    return memory == MAP_FAILED ? -1 : munmap(memory, 1);
}

inline int inspect(Arguments with) {
    struct stat status{};
    return lstat(with.path, &status);
}

inline int set_mode(Arguments with) {
    return chmod(with.path, with.mode);
}

inline int set_times(Arguments with) {
    return utimensat(AT_FDCWD, with.path, nullptr, 0);
}

inline int exchange(Arguments with) {
    return renameat2(AT_FDCWD, with.path, AT_FDCWD, with.target, RENAME_EXCHANGE);
}

struct Call {
    const char *name;
    Action action;
    unsigned takes; // the Types that its path may have
    int (*make)(Arguments);
    int access = 0; // what it needs of the file's own mode
    Type makes = missing;

    [[nodiscard]] bool follows_symlink() const { return action > Action::inspect && action < Action::create; }
};

inline constexpr std::array calls = {
    Call{"lstat", Action::inspect, any, inspect},
    Call{"read", Action::read, file | directory, [](Arguments with) { return open_and_close(with.path, O_RDONLY); },
         R_OK},
    Call{"write", Action::write, file, [](Arguments with) { return open_and_close(with.path, O_WRONLY); }, W_OK},
    Call{"truncate", Action::write, file, [](Arguments with) { return truncate(with.path, 3); }, W_OK},
    Call{"chmod", Action::write, file | directory, set_mode},
    Call{"utimes", Action::write, file | directory, set_times, W_OK},
    Call{"mmap", Action::execute, file, map_executable, R_OK},
    Call{"unlink", Action::remove, file | symbolic, [](Arguments with) { return unlink(with.path); }},
    Call{"rmdir", Action::remove, directory, [](Arguments with) { return rmdir(with.path); }},
    Call{"create", Action::create, missing,
         [](Arguments with) { return open_and_close(with.path, O_CREAT | O_WRONLY); }, 0, file},
    Call{"mkdir", Action::create, missing, [](Arguments with) { return mkdir(with.path, 0755); }, 0, directory},
    Call{"symlink", Action::symlink, missing, [](Arguments with) { return symlink(with.target, with.path); }, 0,
         symbolic},
    Call{"link", Action::link, file, [](Arguments with) { return link(with.path, with.target); }},
    Call{"rename", Action::rename, any, [](Arguments with) { return rename(with.path, with.target); }},
    Call{"exchange", Action::exchange, any, exchange}, // last, since network filesystems lack it
};

} // namespace model
