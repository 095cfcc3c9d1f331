#include "sandbox/apply/fd_rules.h"

#include "base/text.h"
#include "policy/decision/patterns.h"

#include <sys/stat.h>

namespace bulkhead::sandbox {

Result<const HeldRules::MountRoot *> HeldRules::root_of_mount(const std::string &path) {
    auto [fd, beneath] = TRY(os::open_nearest(path));
    std::string reached = path;
    for (size_t count = beneath.size(); count > 0; count--) {
        reached.resize(parent_of(reached).size());
    }
    struct statx status{};
    if (statx(fd.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) != 0) {
        return fail_errno("cannot find the mount of {}", quote(path));
    }
    if (roots_.contains(status.stx_mnt_id)) {
        return &roots_.at(status.stx_mnt_id);
    }
    if (reached != "/" && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) {
        return root_of_mount(std::string(parent_of(reached)));
    }
    return &(roots_[status.stx_mnt_id] = {std::move(reached), std::move(fd)});
}

Result<> HeldRules::add(const std::string &path, const policy::Rule &rule, bool is_private) {
    const std::string place(policy::place_of(path));
    const MountRoot &root = *TRY(root_of_mount(place));
    if (!is_within(place, root.path)) {
        return fail("the mount of {} has moved; try again", quote(place));
    }
    rules_.push_back({root.fd.get(), split(std::string_view(place).substr(root.path.size()), '/'), rule.rights,
                      rule.is_protected, rule.origin, is_private, path, rule.from_preset});
    return {};
}

} // namespace bulkhead::sandbox
