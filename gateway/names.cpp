#include "gateway/names.h"

#include <dirent.h>

#include <algorithm>
#include <array>

namespace bulkhead::gateway {

Result<> Names::read_batch() {
    room_ += std::exchange(taken_, 0);
    size_t size = 0;
    alignas(dirent64) std::array<char, 4096> block{};
    while (!is_read_ && (size == 0 || size < room_ / 2)) {
        const ssize_t filled = getdents64(directory_, block.data(), block.size());
        if (filled < 0) {
            return fail_errno("cannot list a directory");
        }
        is_read_ = filled == 0;
        for (ssize_t at = 0; at < filled;) {
            const auto *entry = reinterpret_cast<const dirent64 *>(&block.at(at));
            if (const std::string_view name = entry->d_name; name != "." && name != "..") {
                size += sizeof(std::string) + batch_.emplace_back(name).size();
            }
            at += entry->d_reclen;
        }
    }
    taken_ = std::min(size, room_);
    room_ -= taken_;
    std::ranges::sort(batch_, std::greater());
    return {};
}

Result<std::optional<std::string>> Names::next() {
    TRY(batch_.empty() ? read_batch() : Result<>());
    std::optional<std::string> name;
    if (!batch_.empty()) {
        name = std::move(batch_.back());
        batch_.pop_back();
    }
    return name;
}

} // namespace bulkhead::gateway
