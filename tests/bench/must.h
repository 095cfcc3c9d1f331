// Ends a benchmark at a system call that fails.
#pragma once

#include <err.h>

inline int must(long result) {
    if (result < 0) {
        err(1, nullptr);
    }
    return static_cast<int>(result);
}
