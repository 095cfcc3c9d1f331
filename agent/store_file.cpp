#include "agent/store_file.h"

#include "base/path.h"
#include "base/text.h"
#include "denials/denial.h"

#include <sys/stat.h>

namespace bulkhead::daemon {

// A store names every project's paths. Only a setgid state directory lets its group read it.
bool StoreFile::make_if_missing() const {
    struct stat status{};
    if (stat(path_.c_str(), &status) == 0) {
        return false;
    }
    const std::string directory(parent_of(path_));
    mkdir(directory.c_str(), 0700);
    const bool is_shared = stat(directory.c_str(), &status) == 0 && (status.st_mode & S_ISGID) != 0;
    if (mknod(path_.c_str(), S_IFREG | 0600, 0) == 0 && is_shared) {
        chmod(path_.c_str(), 0640);
    }
    return true;
}

// Returns the end of the error message, which says where the file now is.
std::string StoreFile::set_aside() const {
    const std::string aside = fmt::format("{}.damaged-{}", path_, denials::now().time_since_epoch().count());
    for (const char *suffix : {"", "-wal", "-shm"}) {
        rename((path_ + suffix).c_str(), (aside + suffix).c_str());
    }
    return fmt::format("; it is kept as {}, from which `sqlite3 FILE .recover` can save rows", quote(aside));
}

void StoreFile::set_retention(const policy::Retention &retention) {
    const std::scoped_lock lock(mutex_);
    retention_ = retention;
}

policy::Retention StoreFile::retention() const {
    const std::scoped_lock lock(mutex_);
    return retention_;
}

void StoreFile::set_outcome(const Result<> &outcome) {
    std::string error =
        outcome ? "" : fmt::format("{} are not stored in {}: {}", contents_, quote(path_), outcome.error().message);
    error += is_damage(outcome) ? set_aside() : "";
    std::unique_lock lock(mutex_);
    const bool is_new = std::exchange(error_, error) != error;
    lock.unlock();
    if (is_new && !outcome) {
        notice_(error);
    }
}

std::string StoreFile::error() const {
    const std::scoped_lock lock(mutex_);
    return error_;
}

} // namespace bulkhead::daemon
