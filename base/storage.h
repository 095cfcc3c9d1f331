// Calls on storage that may hang. A mount is *stalled* while a call on it has outlasted the deadline and not returned.
// Further calls on it fail at once with ETIMEDOUT, and the stall ends by itself when that call returns.
//
// A daemon runs such work through watched(). A command that will soon execute or exit can have no thread that hangs,
// so it calls probe_remote_mounts() first.
#pragma once

#include "base/result.h"

#include <chrono>
#include <optional>
#include <vector>

namespace bulkhead::os {

inline constexpr auto storage_deadline = std::chrono::milliseconds(750);

enum class Touch { name, contents }; // the name of a mount point can be looked up while the mount hangs

namespace detail {
Result<const std::string *> begin_call(const std::string &path, Touch touch);
void end_call();
void run_on_worker(const std::function<void()> &job, std::chrono::milliseconds deadline);
} // namespace detail

// Makes `call(path)`, which returns a Result. The worker that makes it may be given up meanwhile, so the call may use
// nothing that was made outside its job.
template <typename Call>
auto on_storage(const std::string &path, Touch touch, const Call &call) -> decltype(call(path)) {
    auto result = call(*TRY(detail::begin_call(path, touch)));
    detail::end_call();
    return result;
}

// Runs the job on a worker thread, and waits for it. None if one of its calls stalls: the worker then runs no more
// of the job. It has descriptors of its own, so that one which hangs keeps no lock or socket of a killed process.
template <typename Job> auto watched_once(const Job &job, std::chrono::milliseconds deadline = storage_deadline) {
    std::optional<decltype(job())> result;
    detail::run_on_worker([&] { result.emplace(job()); }, deadline);
    return result;
}

// Starts the job again after each stall. A server that hangs often has many mounts, so those get less time.
template <typename Job> auto watched(const Job &job) {
    for (auto deadline = storage_deadline;; deadline = storage_deadline / 4) {
        if (auto result = watched_once(job, deadline)) {
            return std::move(*result);
        }
    }
}

void share_with_workers(int fd);
// Has a thread that waits for a worker call this now and then, for as long as the worker's calls return.
void while_workers_advance(std::function<void()> call);

// Asks each network or FUSE mount from another process, and takes those that do not answer in time for stalled.
void probe_remote_mounts();
// Has calls on that path wait for its mount after all, whatever the probe found.
void insist_on(std::string_view path);

// In order. Each is a mount point, or a path where only a part of a mount is known to hang.
std::vector<std::string> stalled_places();

} // namespace bulkhead::os
