// Whether a file's mode and ACL admit a local caller. The gateway opens files with its own groups, and has no privilege
// to take on the caller's, so the kernel cannot answer that.
#pragma once

#include "gateway/local_user.h"

namespace bulkhead::gateway {

// `wanted` is R_OK or X_OK. O_PATH will do for `file`. Capabilities do not count.
Result<bool> unix_allows(const LocalUser &user, int file, unsigned wanted);

} // namespace bulkhead::gateway
