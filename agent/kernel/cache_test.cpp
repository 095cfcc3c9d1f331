#include "agent/kernel/cache_test.h"

#include "agent/kernel/skeleton.h"

#include <sys/stat.h>

#include <filesystem>
#include <numeric>

namespace bulkhead::kernel {
namespace {

bool passes_round(bulkhead_bpf &skeleton, int top) {
    auto &variables = *skeleton.data;
    const auto changes = [&] {
        return std::accumulate(std::begin(variables.directory_changes), std::end(variables.directory_changes), 0U,
                               [](uint32_t sum, __u32 &count) { return sum + shared(count); });
    };
    const auto makes = [&](const char *name) {
        const uint32_t before = changes();
        return mkdirat(top, name, 0700) == 0 && changes() != before;
    };
    const auto moves = [&](unsigned flags) {
        const uint64_t before = shared(variables.directory_moves);
        return renameat2(top, "one", top, "other", flags) == 0 && shared(variables.directory_moves) != before;
    };
    return makes("one") && moves(0) && makes("one") && moves(RENAME_EXCHANGE) &&
           unlinkat(top, "one", AT_REMOVEDIR) == 0 && unlinkat(top, "other", AT_REMOVEDIR) == 0;
}

} // namespace

bool is_cache_outdated_by_moves(const Programs &programs, const std::string &scratch) {
    constexpr int rounds = 16; // the counts are the whole node's, so one round may pass by another process's move
    std::string path = scratch + "/bulkhead-self-test-XXXXXX";
    if (programs.skeleton().rodata->can_cache == 0 || mkdtemp(path.data()) == nullptr) {
        return false;
    }
    const auto top = os::open_file(path, O_PATH | O_DIRECTORY);
    bool passes = top.has_value();
    for (int round = 0; passes && round < rounds; round++) {
        passes = passes_round(programs.skeleton(), top->get());
    }
    std::error_code left_behind;
    std::filesystem::remove_all(path, left_behind);
    return passes;
}

} // namespace bulkhead::kernel
