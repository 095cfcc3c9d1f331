// What a command inherits must still work once its sandbox is made.
#pragma once

#include "sandbox/plan/mount_plan.h"

namespace bulkhead::sandbox {

// The old working directory lies beneath whatever was mounted over it. One that a view hides is left for /, with a
// note.
Result<> enter_again(const std::string &directory, const MountPlan &mounts, const std::vector<policy::View> &views,
                     std::vector<std::string> &notes);

using CanWrite = std::function<bool(const std::string &path)>;

// Makes the directories that variables name in private ones, and points TMPDIR and its kin at a directory that the
// command can write. Returns a note for each that stays unusable.
std::vector<std::string> mend_directory_variables(const policy::OwnMounts &mounts, const CanWrite &can_write);

// For `developer`: moves each cache that the command cannot write into its private /var/tmp.
void redirect_caches(const policy::OwnMounts &mounts, const CanWrite &can_write);

// Without the supervisor, a denied file is covered. A cover has its file's length and time, but not its inode, so git
// must be told to compare no more.
void let_git_pass_covers(const MountPlan &mounts);

// ssh stops at a file of its settings that belongs to neither root nor the user, as root's seem to in a user namespace.
// This mounts copies in their place.
Result<> copy_ssh_settings(const std::function<bool(const std::string &path)> &can_read);

} // namespace bulkhead::sandbox
