#include "tree.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace model {

void Tree::scan(const std::string &seen, const std::string &top, const std::string &private_directory) {
    *this = {};
    private_directory_ = private_directory;
    std::map<std::pair<dev_t, ino_t>, std::shared_ptr<Inode>> inodes;
    const auto note = [&](const std::string &path) {
        struct stat status{};
        lstat(path.c_str(), &status);
        auto &inode = inodes[{status.st_dev, status.st_ino}];
        if (S_ISLNK(status.st_mode)) {
            inode = std::make_shared<Inode>(Inode{symbolic, status.st_uid, 0777, std::filesystem::read_symlink(path)});
        } else if (!inode || S_ISDIR(status.st_mode)) {
            const Type type = S_ISDIR(status.st_mode) ? directory : file;
            inode = std::make_shared<Inode>(Inode{type, status.st_uid, status.st_mode & 0777});
        }
        names_[top + path.substr(seen.size())] = inode;
    };
    note(seen);
    for (const auto &entry : std::filesystem::recursive_directory_iterator(seen)) {
        note(entry.path());
    }
    std::ifstream table("/proc/self/mounts");
    for (std::string source, point, rest; table >> source >> point && getline(table, rest);) {
        if (is_within(point, seen)) {
            mount_points_.push_back(top + point.substr(seen.size()));
        }
    }
}

const Inode &Tree::at(std::string_view path) const {
    static const Inode none;
    const auto found = names_.find(path);
    return found != names_.end() ? *found->second : none;
}

std::vector<std::string> Tree::beneath(const std::string &path) const {
    std::vector<std::string> paths = {path};
    for (auto name = names_.lower_bound(path + "/"); name != names_.end() && is_within(name->first, path); ++name) {
        paths.push_back(name->first);
    }
    return paths;
}

bool Tree::holds_mount(std::string_view path) const {
    return std::ranges::any_of(mount_points_, [&](const std::string &point) { return is_within(point, path); });
}

std::string_view Tree::mount_of(std::string_view path) const {
    std::string_view nearest;
    for (const std::string &point : mount_points_) {
        nearest = is_within(path, point) && point.size() > nearest.size() ? point : nearest;
    }
    return nearest;
}

std::optional<std::string> Tree::follow(const std::string &link) const {
    std::string_view start = parent_of(link);
    std::string_view rest = at(link).target;
    for (; rest.starts_with("../"); rest.remove_prefix(3), start = parent_of(start)) {
        if (is_top(start)) {
            return std::nullopt;
        }
    }
    const std::string path = std::string(start) + "/" + std::string(rest);
    return (at(path).type & (file | directory)) != 0 ? std::optional(path) : std::nullopt;
}

bool Tree::permits(uid_t user, std::string_view path, int wanted) const {
    const Inode &inode = at(path);
    return user == 0 || (wanted & ~(inode.mode >> (inode.owner == user ? 6 : 0))) == 0;
}

Tree::Names Tree::take(const std::string &from, const std::string &to) {
    Names moved;
    for (const std::string &path : beneath(from)) {
        if (auto name = names_.extract(path)) {
            moved.emplace(to + path.substr(from.size()), std::move(name.mapped()));
        }
    }
    return moved;
}

void Tree::rename(const std::string &path, const std::string &target, bool exchanges) {
    Names replaced = take(target, path);
    names_.merge(take(path, target));
    if (exchanges) {
        names_.merge(replaced);
    }
}

} // namespace model
