// Calls on storage that may hang. A mount is *stalled* while a call on it has outlasted the deadline and not returned.
// Further calls on it fail at once with ETIMEDOUT, and the stall ends by itself when that call returns.
//
// A daemon runs such work through with_io_timeout(). A command that will soon execute or exit can have no thread
// that hangs, so it calls probe_remote_mounts() first.
#pragma once

#include "base/result.h"

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

namespace bulkhead::os {

inline constexpr auto storage_deadline = std::chrono::milliseconds(750);

enum class Touch { name, contents }; // the name of a mount point can be looked up while the mount hangs

namespace detail {
Result<const std::string *> begin_call(const std::string &path, Touch touch);
void end_call();
bool run_on_worker(std::function<void()> job, std::chrono::milliseconds deadline); // false after a stall
} // namespace detail

// Makes `call(path)`, which returns a Result. If its worker is abandoned meanwhile, it unwinds instead of returning.
template <typename Call>
auto blocking_call(const std::string &path, Touch touch, const Call &call) -> decltype(call(path)) {
    auto result = call(*TRY(detail::begin_call(path, touch)));
    detail::end_call();
    return result;
}

// An abandoned worker outlives its caller's stack. So it runs a function that captures nothing, on its own copy of each
// argument. Large arguments are Shared, and a pointer may lead only to a type that declares itself safe for that.
template <typename T>
concept WorkerArgument =
    !std::is_same_v<T, std::string_view> && (!std::is_pointer_v<T> || std::remove_pointer_t<T>::outlives_workers);
template <typename T>
concept Stage = std::is_empty_v<T> || std::is_function_v<std::remove_pointer_t<T>>;

// Returns `stage(arguments...)` from a worker thread, or none if one of its calls stalls. The worker has its own table
// of descriptors, so one that hangs keeps no lock or socket of a killed process.
template <Stage Function, WorkerArgument... Arguments>
auto try_with_io_timeout(std::chrono::milliseconds deadline, Function stage, const Arguments &...arguments) {
    using Outcome = std::optional<decltype(stage(arguments...))>;
    const auto outcome = std::make_shared<Outcome>();
    const bool is_done = detail::run_on_worker([=] { outcome->emplace(stage(arguments...)); }, deadline);
    return is_done ? std::move(*outcome) : Outcome();
}

// Runs the stage again after each stall. A server that hangs often has many mounts, so those get less time.
template <Stage Function, WorkerArgument... Arguments>
auto with_io_timeout(Function stage, const Arguments &...arguments) {
    for (auto deadline = storage_deadline;; deadline = storage_deadline / 4) {
        if (auto outcome = try_with_io_timeout(deadline, stage, arguments...)) {
            return std::move(*outcome);
        }
    }
}

void share_with_workers(int fd);
// Has a thread that waits for a worker call this now and then, for as long as the worker's calls return.
void while_workers_advance(std::function<void()> call);

// Asks each network or FUSE mount from another process, and takes those that do not answer in time for stalled.
void probe_remote_mounts();
// Has calls on that path wait for its mount after all, whatever the probe found.
void wait_for_mount(std::string_view path);

// In order. Each is a mount point, or a path where only a part of a mount is known to hang.
std::vector<std::string> stalled_places();

} // namespace bulkhead::os
