#include "migrate/losses.h"

namespace bulkhead::migrate {
namespace {

// The chattr flags that restrict what may be done with a file.
uint64_t flags_of(const Entry &entry) {
    struct statx status{};
    statx(entry.directory, entry.name.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status);
    return status.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND | STATX_ATTR_NODUMP | STATX_ATTR_VERITY);
}

bool is_sparse(const struct stat &status) {
    constexpr off_t slack = 1 << 20; // a filesystem may compress, or allocate in large pieces
    return S_ISREG(status.st_mode) && status.st_blocks * S_BLKSIZE + slack < status.st_size / 2;
}

} // namespace

Result<> Losses::compare(const Entry &source, const struct stat &status, const Entry &copy) {
    const struct stat kept = TRY(copy.status());
    for (const auto &[is_lost, what] : {std::pair{kept.st_mode != status.st_mode, "mode"},
                                        {kept.st_uid != status.st_uid || kept.st_gid != status.st_gid, "owner"},
                                        {!is_same_time(kept.st_mtim, status.st_mtim), "exact time"},
                                        {is_sparse(status) && !is_sparse(kept), "holes"},
                                        {(flags_of(source) & ~flags_of(copy)) != 0, "flags of chattr"}}) {
        if (is_lost) {
            add(what, copy.full_path);
        }
    }
    return {};
}

void Losses::add(const char *what, const std::string &path) {
    const std::scoped_lock lock(mutex_);
    Loss &loss = losses_[what];
    loss.example = loss.files++ == 0 ? path : std::min(loss.example, path);
}

std::map<std::string, Losses::Loss> Losses::all() const {
    const std::scoped_lock lock(mutex_);
    return losses_;
}

} // namespace bulkhead::migrate
