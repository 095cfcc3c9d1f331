#include "agent/store_file.h"

#include "base/path.h"
#include "base/text.h"
#include "denials/denial.h"

#include <sys/stat.h>

namespace bulkhead::daemon {

// A store names every project's paths. Only a setgid state directory lets its group read it.
bool make_store_file(const std::string &path) {
    struct stat status{};
    if (stat(path.c_str(), &status) == 0) {
        return false;
    }
    const std::string directory(parent_of(path));
    mkdir(directory.c_str(), 0700);
    const bool is_shared = stat(directory.c_str(), &status) == 0 && (status.st_mode & S_ISGID) != 0;
    if (mknod(path.c_str(), S_IFREG | 0600, 0) == 0 && is_shared) {
        chmod(path.c_str(), 0640);
    }
    return true;
}

std::string set_store_aside(const std::string &path) {
    const std::string aside = fmt::format("{}.damaged-{}", path, denials::now().time_since_epoch().count());
    for (const char *suffix : {"", "-wal", "-shm"}) {
        rename((path + suffix).c_str(), (aside + suffix).c_str());
    }
    return fmt::format("; it is kept as {}, from which `sqlite3 FILE .recover` can save rows", quote(aside));
}

} // namespace bulkhead::daemon
