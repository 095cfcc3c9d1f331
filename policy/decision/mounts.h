// A mount table as the decision needs it: which paths show the same files.
//
// A rule holds for a file, by whichever path it is reached. So the decision goes by trails, as bpf/walk.h does.
// A trail is the path of a file from the top of one filesystem. The first stays in the file's own filesystem,
// and each further one crosses one more mount.
#pragma once

#include "base/mounts.h"
#include "base/path.h"

#include <vector>

namespace bulkhead::policy {

struct FsPath {
    std::string device, path;

    bool operator==(const FsPath &) const = default;
};

inline constexpr char covered_mark = '\0'; // in an alias, after the name of a private directory that covers it

// An absolute path that reaches a trail through one mount.
struct Alias {
    std::string path;
    std::string point;    // that mount's. Rules above it belong to another trail
    bool is_home = false; // that mount is one of os::home_mounts(), not a bind mount
};

class Mounts {
  public:
    Mounts(); // one filesystem at /
    explicit Mounts(const std::vector<os::Mount> &table);

    // Shows at `target` what `from` shows at `source`, with the mounts beneath it.
    void bind(const Mounts &from, const std::string &source, const std::string &target);
    void mount_empty(const std::string &point);

    [[nodiscard]] std::vector<FsPath> fs_paths_to(std::string_view path) const;
    [[nodiscard]] std::vector<Alias> aliases_of(const FsPath &trail) const;
    // The mount points that show something from beneath the end of the trail.
    [[nodiscard]] std::vector<std::string> points_beneath(const FsPath &trail) const;

    // Whether something inside the directory is a mount point, or the source of a bind mount.
    [[nodiscard]] bool has_mount_inside(std::string_view directory) const;

    // The paths that this table has for what `other` shows at `path`, as a container's does.
    [[nodiscard]] std::vector<std::string> paths_of(const Mounts &other, std::string_view path) const;

    [[nodiscard]] const std::string &type_at(std::string_view path) const;
    [[nodiscard]] std::vector<std::string> points() const;

  private:
    struct Tree {
        FsPath top;
        std::string type;
        bool is_home = false;
    };

    void mount(const std::string &point, Tree tree);
    [[nodiscard]] std::string alias_through(const FsPath &trail, const std::string &point, const Tree &tree) const;

    PathMap<std::vector<Tree>> stacks_; // by mount point. The last covers the others, and the mounts that they had
    std::vector<std::string> private_points_;
};

} // namespace bulkhead::policy
