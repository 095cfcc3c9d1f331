#include "agent/server/launch_log.h"

#include "base/text.h"

namespace bulkhead::daemon {
namespace {

constexpr unsigned lines_per_minute = 100;
constexpr size_t max_line_size = 1024;

} // namespace

void LaunchLog::add(const Caller &caller, std::string_view line) {
    if (const auto now = std::chrono::steady_clock::now(); now >= window_end_) {
        window_end_ = now + std::chrono::minutes(1);
        lines_in_window_.clear();
    }
    const uid_t uid = caller.credentials.uid;
    const unsigned count = ++lines_in_window_[uid];
    if (count <= lines_per_minute) {
        notice_(fmt::format("run by user {}, pid {}: {}", uid, caller.pid, quote(line.substr(0, max_line_size))));
    } else if (count == lines_per_minute + 1) {
        notice_(fmt::format("run by user {}: further lines of this minute are left out", uid));
    }
}

} // namespace bulkhead::daemon
