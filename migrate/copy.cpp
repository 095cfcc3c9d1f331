#include "migrate/copy.h"

#include "base/path.h"
#include "base/text.h"

#include <sys/sendfile.h>

#include <algorithm>
#include <array>
#include <filesystem>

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

constexpr off_t chunk_size = 16 << 20;

Result<> copy_contents(const Entry &source, const struct stat &status, const Entry &target,
                       std::atomic<uint64_t> &bytes) {
    const os::Fd in = TRY(source.open(O_RDONLY));
    const os::Fd out = TRY(target.open(O_WRONLY | O_CREAT | O_EXCL));
    for (off_t at = 0; (at = lseek(in.get(), at, SEEK_DATA)) >= 0;) {
        const off_t hole = lseek(in.get(), at, SEEK_HOLE);
        TRY(source.expect(hole, "read"));
        TRY(target.expect(lseek(out.get(), at, SEEK_SET), "write"));
        for (ssize_t sent = 1; at < hole && sent > 0; bytes += sent) {
            sent = sendfile(out.get(), in.get(), &at, std::min(hole - at, chunk_size));
            TRY(target.expect(sent, "copy to"));
        }
        at = hole;
    }
    if (errno != ENXIO) {
        return source.expect(-1, "read");
    }
    TRY(target.expect(ftruncate(out.get(), status.st_size), "write"));
    TRY(target.expect(fsync(out.get()), "write"));
    const struct stat after = TRY(source.status());
    return after.st_ino == status.st_ino && is_same_time(after.st_ctim, status.st_ctim)
               ? Result<>()
               : fail("{} changed while it was copied", quote(source.full_path));
}

// Copies a non-directory. Timestamps are set last, so a matching mtime shows that an earlier run finished the copy.
Result<> copy_leaf(const Entry &source, const struct stat &status, const Entry &target, std::atomic<uint64_t> &bytes) {
    if (const auto there = target.status();
        there && there->st_mode == status.st_mode && there->st_size == status.st_size &&
        is_same_time(there->st_mtim, status.st_mtim) && there->st_ctim.tv_sec >= status.st_ctim.tv_sec) {
        return {};
    }
    TRY(target.remove_tree());
    if (S_ISREG(status.st_mode)) {
        TRY(copy_contents(source, status, target, bytes));
    } else if (S_ISLNK(status.st_mode)) {
        TRY(target.expect(symlinkat(TRY(source.link_target()).c_str(), target.directory, target.name.c_str()), "make"));
    } else {
        TRY(target.expect(
            mknodat(target.directory, target.name.c_str(), (status.st_mode & S_IFMT) | 0600, status.st_rdev), "make"));
    }
    return target.set_metadata(status, TRY(source.attributes()));
}

Result<> make_directory(const Entry &target) {
    return target.expect(mkdirat(target.directory, target.name.c_str(), 0700) == 0 || errno == EEXIST ? 0 : -1, "make");
}

Result<os::Fd> open_writable_directory(const Entry &target) {
    if (const auto there = target.status(); !there || !S_ISDIR(there->st_mode)) {
        TRY(target.remove_tree());
        TRY(make_directory(target));
    }
    TRY(target.expect(fchmodat(target.directory, target.name.c_str(), 0700, AT_SYMLINK_NOFOLLOW), "enter"));
    return target.open(O_DIRECTORY);
}

Result<> copy_linked(const Copier &copier, const Entry &source, const struct stat &status, const Entry &target) {
    static std::array<std::mutex, 64> locks;
    const std::scoped_lock lock(locks.at(status.st_ino % locks.size()));
    TRY(make_directory(copier.links));
    const os::Fd links = TRY(copier.links.open(O_DIRECTORY));
    const Entry kept{links.get(), fmt::format("{}-{}-{}", status.st_nlink, status.st_dev, status.st_ino),
                     target.full_path};
    TRY(copy_leaf(source, status, kept, copier.bytes));
    TRY(target.remove_tree());
    return target.expect(linkat(kept.directory, kept.name.c_str(), target.directory, target.name.c_str(), 0), "link");
}

// Whether a copied symlink keeps its meaning only under the view that shows the new sessions at the old path.
bool needs_view(const std::string &link, const std::string &target, const std::string &sessions) {
    const std::string resolved = (std::filesystem::path(parent_of(link)) / target).lexically_normal();
    return is_within(resolved, sessions) == target.starts_with('/');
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

Result<> Copier::copy(const Entry &source, const Entry &target, int depth) const {
    const struct stat status = TRY(source.status());
    if (!S_ISDIR(status.st_mode)) {
        TRY(status.st_nlink > 1 ? copy_linked(*this, source, status, target)
                                : copy_leaf(source, status, target, bytes));
        if (S_ISLNK(status.st_mode) && needs_view(source.full_path, TRY(source.link_target()), sessions)) {
            losses.add("meaning of a symlink outside `run` and the gateway", target.full_path);
        }
        return losses.compare(source, status, target);
    }
    if (depth > max_depth) {
        return fail("{}... is more than {} directories deep", quote(source.full_path.substr(0, 200)), max_depth);
    }
    const os::Fd from = TRY(source.open(O_DIRECTORY));
    const os::Fd to = TRY(open_writable_directory(target));
    const std::vector<std::string> names = TRY(os::names_in(from.get()));
    for (const std::string &name : TRY(os::names_in(to.get()))) {
        if (!std::ranges::binary_search(names, name)) {
            TRY(target.child(to, name).remove_tree());
        }
    }
    for (const std::string &name : names) {
        TRY(copy(source.child(from, name), target.child(to, name), depth + 1));
    }
    TRY(target.set_metadata(status, TRY(source.attributes())));
    return losses.compare(source, status, target);
}

// Each name in `links` begins with the source's link count. That name itself adds one to the copy's count.
Result<> Copier::count_split_links() const {
    const auto opened = links.open(O_DIRECTORY);
    for (const std::string &name : opened ? TRY(os::names_in(opened->get())) : std::vector<std::string>()) {
        if (const struct stat status = TRY(links.child(*opened, name).status());
            status.st_nlink <= strtoul(name.c_str(), nullptr, 10)) {
            losses.add("hard links to files outside the project",
                       fmt::format("inode {} in {}", status.st_ino, parent_of(links.full_path)));
        }
    }
    return {};
}

} // namespace bulkhead::migrate
