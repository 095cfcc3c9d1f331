#include "migrate/compare.h"

#include "base/mounts.h"
#include "base/text.h"

#include <algorithm>

namespace bulkhead::migrate {
namespace {

struct SiteSearch {
    const policy::Owners &owners;
    std::vector<std::string> findings;
    std::map<std::pair<dev_t, ino_t>, std::pair<std::string, std::string>> linked; // its first project and path

    void record_error(const Result<> &searched) {
        if (!searched && searched.error().code != ENOENT) {
            findings.push_back(searched.error().message);
        }
    }

    Result<> find_links(const Entry &entry, const std::string &project, int depth) {
        const struct stat status = TRY(entry.status());
        if (!S_ISDIR(status.st_mode) && status.st_nlink > 1) {
            const auto &[owner, path] =
                linked.try_emplace({status.st_dev, status.st_ino}, project, entry.full_path).first->second;
            if (owner != project) {
                findings.push_back(fmt::format("{} of {}: is a hard link to {} of {}", quote(entry.full_path), project,
                                               quote(path), owner));
            }
        } else if (S_ISDIR(status.st_mode)) {
            if (depth > max_depth) {
                return fail("{}...: is too deep to search", quote(entry.full_path.substr(0, 200)));
            }
            const os::Fd opened = TRY(entry.open(O_DIRECTORY));
            for (const std::string &name : TRY(os::names_in(opened.get()))) {
                record_error(find_links(entry.child(opened, name), project, depth + 1));
            }
        }
        return {};
    }

    Result<> find_unowned(const std::string &directory) {
        for (const std::string &name : TRY(Entry{AT_FDCWD, directory}.names())) {
            if (const std::string path = child_of(directory, name); !owners.is_protected(path)) {
                // `add-root` leaves such a symlink for a new session of a migrated project.
                if (nearest(owners.roots(),
                            normal_path(Entry{AT_FDCWD, path}.link_target().value_or("")).value_or("/")) == nullptr) {
                    findings.push_back(quote(path) + ": no project owns it");
                }
            } else if (!owners.roots().contains(path)) {
                record_error(find_unowned(path));
            }
        }
        return {};
    }

    // The client cannot know that two exports of a server hold the same files.
    Result<> find_sub_exports() {
        std::vector<os::Mount> mounts = TRY(os::read_mounts());
        std::erase_if(mounts, [](const os::Mount &mount) { return mount.type != "nfs" && mount.type != "nfs4"; });
        for (const os::Mount &whole : mounts) {
            const std::string top = whole.source.substr(0, whole.source.find_last_not_of('/') + 1);
            for (const os::Mount &part : mounts) {
                const std::string path =
                    part.source.starts_with(top + "/") ? whole.point + part.source.substr(top.size()) : "";
                if (!path.empty() && part.source != whole.source && path != part.point &&
                    (owners.root_of(path) || owners.is_protected(path))) {
                    findings.push_back(fmt::format("{}: is a separate mount of {}", quote(part.point), quote(path)));
                }
            }
        }
        return {};
    }
};

} // namespace

std::vector<std::string> survey_site(const site::Site &site) {
    os::allow_many_descriptors();
    SiteSearch search{site.owners};
    PathMap<bool> parents = site.owners.partitions();
    for (const auto &[path, root] : site.owners.roots()) {
        search.record_error(
            search.find_links({AT_FDCWD, path}, root.project().empty() ? "a hidden root" : root.project(), 0));
        if (const auto parent = parent_of(path); parent.ends_with("/sessions")) {
            parents.emplace(parent, true);
        }
    }
    for (const auto &[directory, unused] : parents) {
        if (nearest(parents, parent_of(directory)) == nullptr && nearest(site.owners.roots(), directory) == nullptr) {
            search.record_error(search.find_unowned(directory));
        }
    }
    search.record_error(search.find_sub_exports());
    return search.findings;
}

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
