#include "migrate/compare.h"

#include "base/text.h"

#include <algorithm>

namespace bulkhead::migrate {

// Both files are local, so every byte is compared: no checksum would be cheaper or surer.
Result<> Comparer::compare_contents(const Entry &source, const Entry &copy) {
    const os::Fd one = TRY(source.open(O_RDONLY));
    const os::Fd other = TRY(copy.open(O_RDONLY));
    // The source is deleted on this verdict, so the copy must be read from the disk, not from the page cache.
    errno = posix_fadvise(other.get(), 0, 0, POSIX_FADV_DONTNEED);
    TRY(copy.expect(-errno, "drop the cached pages of"));
    thread_local std::vector<char> ours(1 << 20);
    thread_local std::vector<char> theirs(1 << 20);
    const auto next_data = [](const os::Fd &file, off_t at) {
        const off_t found = lseek(file.get(), at, SEEK_DATA);
        return found < 0 && errno == ENXIO ? std::numeric_limits<off_t>::max() : std::max(found, at);
    };
    for (off_t at = 0;
         (at = std::min(next_data(one, at), next_data(other, at))) != std::numeric_limits<off_t>::max();) {
        const ssize_t size = pread(one.get(), ours.data(), ours.size(), at);
        TRY(source.expect(size, "read"));
        const ssize_t found = pread(other.get(), theirs.data(), std::max<ssize_t>(size, 1), at);
        TRY(copy.expect(found, "read"));
        if (found != size || !std::equal(ours.begin(), ours.begin() + size, theirs.begin())) {
            return fail("{}: its contents differ", quote(copy.full_path));
        }
        if (size == 0) {
            break;
        }
        at += size;
        bytes_ += size;
    }
    return {};
}

bool Comparer::has_same_links(const struct stat &source, const struct stat &copy) {
    const std::scoped_lock lock(mutex_);
    const Identity of_copy(copy.st_dev, copy.st_ino);
    return of_copy != Identity(source.st_dev, source.st_ino) && copy.st_nlink <= source.st_nlink &&
           (source.st_nlink == 1 ||
            copies_.emplace(Identity(source.st_dev, source.st_ino), of_copy).first->second == of_copy);
}

Result<> Comparer::compare(const Entry &source, const Entry &copy, int depth) {
    const struct stat wanted = TRY(source.status());
    const auto found = copy.status();
    if (!found) {
        return found.error().code == ENOENT ? fail("{}: is missing", quote(copy.full_path)) : Failure(found.error());
    }
    const auto expect = [&](bool is_same, const char *what) {
        return is_same ? Result<>() : fail("{}: its {}", quote(copy.full_path), what);
    };
    TRY(expect(wanted.st_mode == found->st_mode && wanted.st_rdev == found->st_rdev, "type or mode differs"));
    if (S_ISDIR(wanted.st_mode)) {
        TRY(expect(depth <= max_depth, "depth is past the limit"));
        const os::Fd from = TRY(source.open(O_DIRECTORY));
        const os::Fd to = TRY(copy.open(O_DIRECTORY));
        const std::vector<std::string> names = TRY(os::names_in(from.get()));
        for (const std::string &name : TRY(os::names_in(to.get()))) {
            if (!std::ranges::binary_search(names, name)) {
                return fail("{}: is not in the source", quote(copy.child(to, name).full_path));
            }
        }
        for (const std::string &name : names) {
            TRY(compare(source.child(from, name), copy.child(to, name), depth + 1));
        }
    } else {
        TRY(expect(wanted.st_size == found->st_size, "size differs"));
        if (S_ISREG(wanted.st_mode)) {
            TRY(compare_contents(source, copy));
        }
        TRY(expect(!S_ISLNK(wanted.st_mode) || TRY(source.link_target()) == TRY(copy.link_target()), "target differs"));
        TRY(expect(has_same_links(wanted, *found), "hard links differ"));
    }
    TRY(expect(wanted.st_uid == found->st_uid && wanted.st_gid == found->st_gid, "owner differs"));
    TRY(expect(is_same_time(wanted.st_mtim, found->st_mtim), "time differs"));
    const Attributes kept = TRY(copy.attributes());
    for (const auto &[key, value] : TRY(source.attributes())) {
        if (!kept.contains(key) || kept.at(key) != value) {
            return fail("{}: its attributes differ in {}", quote(copy.full_path), quote(key));
        }
    }
    return {};
}

} // namespace bulkhead::migrate
