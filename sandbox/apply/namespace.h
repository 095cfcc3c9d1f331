// The mount namespace of the mounts layer, and the calls of the new mount API.
#pragma once

#include "base/fd.h"

#include <cstdint>

namespace bulkhead::sandbox {

// What `attempt` returns in a child that clone(2) makes with these flags: 0 or an errno.
int errno_in_child(int flags, int (*attempt)());

// Tries in a child process: some kernels give a user namespace and then refuse everything in it.
Result<> try_mount_namespace();

// Takes a user namespace too if it must, in which the caller keeps its ids. No mount leaks out. Where a sandbox or a
// security module may interfere, a child tries first, so that a failure leaves this process as it was.
Result<> enter_mount_namespace();

// A profile that lets this executable, at its current path, have user namespaces on Ubuntu 24.04 and later.
std::string apparmor_profile();

// Each gives a detached mount. `attributes` are MOUNT_ATTR_*, which add to those that are there.
Result<os::Fd> clone_tree(const os::Fd &place, uint64_t attributes);
Result<os::Fd> new_devpts();
Result<os::Fd> new_proc(); // of the caller's PID namespace
Result<os::Fd> new_tmpfs(const char *mode, uint64_t attributes);

Result<> attach(const os::Fd &tree, const std::string &path);

} // namespace bulkhead::sandbox
