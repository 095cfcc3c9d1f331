// Opens files without following symlinks, so one that is swapped in after a decision leads nowhere.
#pragma once

#include "gateway/refusals.h"
#include "gateway/unix_rights.h"
#include "policy/decision/mounts.h"

#include <sys/stat.h>

namespace bulkhead::gateway {

// An open file or directory. `place` is the path that it was opened by, which has no symlinks.
struct Opened {
    std::string place;
    os::Fd fd;
    struct statx status{};

    [[nodiscard]] bool is_directory() const { return S_ISDIR(status.stx_mode); }
};

tl::unexpected<Refusal> refusal_of(int code); // for an errno
bool exists_without_links(const std::string &path);

// With O_PATH. Unless `user` is null, Unix must let it search each directory on the path.
Checked<Opened> look_up(const std::string &place, const LocalUser *user);
Checked<Opened> look_up_beneath(const Opened &top, const std::string &place, const LocalUser *user);

// Unless `user` is null, Unix must let it read the file, or list and search the directory.
Checked<Opened> for_reading(Opened opened, const LocalUser *user);

// Where renames have taken it since it was opened. For a deleted file, where it was last.
Checked<std::string> current_path(const Opened &opened, const policy::Mounts &mounts);

} // namespace bulkhead::gateway
