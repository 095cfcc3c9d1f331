#include "sandbox/mounts.h"

#include "base/text.h"
#include "sandbox/namespace.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

using Kind = PlannedMount::Kind;

uint64_t attributes_of(const PlannedMount &mount) {
    return (mount.is_read_only ? MOUNT_ATTR_RDONLY : 0) | (mount.is_no_execute ? MOUNT_ATTR_NOEXEC : 0);
}

// Makes a place to mount on, and the directories that lead to it.
Result<> make_place(const os::Fd &top, const std::string &path, bool is_directory, mode_t mode) {
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
        mkdirat(top.get(), path.substr(0, end).c_str(), mode); // it may be there
    }
    if ((is_directory ? mkdirat(top.get(), path.c_str(), mode) : mknodat(top.get(), path.c_str(), S_IFREG, 0)) != 0) {
        return fail_errno("cannot make a mount point");
    }
    return {};
}

// The trees to attach, by path. They are taken before anything is covered or made read-only.
class Trees {
  public:
    static Result<PathMap<os::Fd>> prepare(const MountPlan &plan) {
        Trees trees;
        const mode_t mask = umask(0);
        Result<> result;
        for (auto mount = std::next(plan.mounts.begin()); result && mount != plan.mounts.end(); ++mount) {
            result = trees.add(plan, mount->first, mount->second);
            if (!result) {
                result = fail("{}: {}", inert(mount->first), result.error().message);
            }
        }
        umask(mask);
        TRY(std::move(result));
        TRY(trees.finish(plan));
        return std::move(trees.trees_);
    }

  private:
    Result<> add(const MountPlan &plan, const std::string &path, const PlannedMount &mount) {
        const auto &[above_path, above] = *nearest(plan.mounts, parent_of(path));
        const std::string beneath = path.substr(above_path.size());
        if (above.kind == Kind::fresh) {
            TRY(make_place(trees_.at(above_path), beneath.substr(1), mount.is_directory, 0755));
        } else if (above.kind != Kind::real) {
            TRY(make_place(covers_, cover_names_.at(above_path) + beneath, mount.is_directory, 0711));
            passable_.insert(above_path);
        }
        if (mount.kind == Kind::real) {
            trees_[path] = TRY(clone_tree(TRY(os::open_resolved(path)), attributes_of(mount)));
        } else if (mount.kind == Kind::fresh) {
            trees_[path] = TRY(new_tmpfs(mount.is_read_only ? "555" : "1777", attributes_of(mount)));
        } else {
            covers_ = covers_ ? std::move(covers_) : TRY(new_tmpfs("700", 0));
            const std::string name = std::to_string(cover_names_.size());
            TRY(make_place(covers_, cover_names_[path] = name, mount.is_directory, 0755));
        }
        return {};
    }

    // Only an attached mount can be copied. On top of the root it is in nobody's way.
    Result<> finish(const MountPlan &plan) {
        if (!covers_) {
            return {};
        }
        TRY(attach(covers_, "/"));
        for (const auto &[path, name] : cover_names_) {
            if (plan.mounts.at(path).kind == Kind::refused &&
                fchmodat(covers_.get(), name.c_str(), passable_.contains(path) ? 0111 : 0, 0) != 0) {
                return fail_errno("cannot cover {}", inert(path));
            }
            trees_[path] = TRY(clone_tree(TRY(os::open_file(name, O_PATH, covers_.get())), MOUNT_ATTR_RDONLY));
        }
        if (umount2(fmt::format("/proc/self/fd/{}", covers_.get()).c_str(), MNT_DETACH) != 0) {
            return fail_errno("cannot unmount a scratch tmpfs");
        }
        return {};
    }

    PathMap<os::Fd> trees_;
    os::Fd covers_; // one tmpfs holds them all
    PathMap<std::string> cover_names_;
    std::set<std::string> passable_;
};

} // namespace

mode_t type_on_disk(const std::string &path) {
    struct statx status{};
    const auto fd = os::open_resolved(path);
    // A type never changes, so no server need be asked.
    return fd && statx(fd->get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 &&
                   !S_ISLNK(status.stx_mode)
               ? status.stx_mode & S_IFMT
               : 0;
}

Result<> apply_mounts(const MountPlan &plan) {
    const PathMap<os::Fd> trees = TRY(Trees::prepare(plan));
    // A name cannot be renamed while any mount of the namespace sits on it, even a covered one.
    // These get covered, so they cause no EXDEV.
    for (const std::string &path : plan.protected_names) {
        TRY(attach(TRY(clone_tree(TRY(os::open_resolved(path)), 0)), path));
    }
    if (const uint64_t attributes = attributes_of(plan.mounts.at("/")); attributes != 0) {
        // A mount that arrived later would be writable.
        mount_attr change{.attr_set = attributes, .propagation = MS_PRIVATE};
        if (mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &change, sizeof(change)) != 0) {
            return fail_errno("cannot make the mounts read-only");
        }
    }
    for (const auto &[path, tree] : trees) {
        TRY(attach(tree, path));
    }
    return {};
}

bool inherits_directory() {
    return std::ranges::any_of(os::inherited_descriptors(), os::is_directory);
}

} // namespace bulkhead::sandbox
