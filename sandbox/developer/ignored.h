// What a build or a test runs stays writable. Where git ignores such a file, `git status` would not show its change.
#pragma once

#include "sandbox/checkout/checkout.h"

namespace bulkhead::sandbox {

// One ignored file, or one ignored directory.
struct IgnoredChanges {
    std::vector<std::string> files; // a few, relative to the checkout. Those that start by themselves come first
    std::string tree;
    size_t count = 0;
};

// The files that git ignores, that can run, and that have changed since then.
std::vector<IgnoredChanges> ignored_changes(const Checkout &checkout, timespec since);

} // namespace bulkhead::sandbox
