// Serves a directory or a file as a zip, without symlinks or special files.
#pragma once

#include "gateway/descent.h"

namespace bulkhead::gateway {

// A zip ends with a directory of all its entries, which is in memory until then. So the archives that one project is
// being sent may have this many entries together. An entry counts once more for each 128 bytes of its name.
inline constexpr size_t max_archive_entries = 250'000;
inline constexpr size_t archive_entries_per_block = 100; // in which they are counted

// As Slots::take(), for the caller's project.
using TakeSlot = std::function<http::Lease(size_t quota, size_t room)>;

// What cannot be read is left out, and is named in the log and in a last entry beside `top`.
http::Response answer_archive(const http::Request &request, Transfer transfer, Opened top, TakeSlot take_block);

} // namespace bulkhead::gateway
