// The test's tree as Unix has it: names, owners, modes and mounts. Paths are relative to its top, which is "".
#pragma once

#include "model.h"

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>

namespace model {

enum Type : unsigned { missing = 1, file = 2, directory = 4, symbolic = 8, any = file | directory | symbolic };

struct Inode {
    Type type = missing;
    uid_t owner = 0;
    mode_t mode = 0;
    std::string target; // a symlink's, which is relative
};

class Tree {
  public:
    using Names = std::map<std::string, std::shared_ptr<Inode>, std::less<>>;

    // Reads what lies at `seen`, as the part of the tree that begins at `top`.
    void scan(const std::string &seen, const std::string &top, const std::string &private_directory);

    [[nodiscard]] const Names &names() const { return names_; }
    [[nodiscard]] const Inode &at(std::string_view path) const;
    [[nodiscard]] bool is_top(std::string_view path) const { return path == names_.begin()->first; }
    [[nodiscard]] std::vector<std::string> beneath(const std::string &path) const; // itself first

    [[nodiscard]] bool holds_mount(std::string_view path) const;
    [[nodiscard]] std::string_view mount_of(std::string_view path) const;
    [[nodiscard]] bool is_private(std::string_view path) const { return mount_of(path) == private_directory_; }

    // None if it leads out of the tree, to nothing, or to another symlink.
    [[nodiscard]] std::optional<std::string> follow(const std::string &link) const;

    // `wanted` is R_OK, W_OK and X_OK. Each user has a group of their own.
    [[nodiscard]] bool permits(uid_t user, std::string_view path, int wanted) const;

    void add(const std::string &path, Inode inode) { names_[path] = std::make_shared<Inode>(std::move(inode)); }
    void set_mode(const std::string &path, mode_t mode) { names_.at(path)->mode = mode; }
    void remove(const std::string &path) { names_.erase(path); }
    void link(const std::string &path, const std::string &target) { names_[target] = names_.at(path); }
    void rename(const std::string &path, const std::string &target, bool exchanges);

  private:
    Names take(const std::string &from, const std::string &to);

    Names names_;
    std::vector<std::string> mount_points_;
    std::string private_directory_;
};

} // namespace model
