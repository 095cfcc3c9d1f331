// Makes a store of denials over 30 days, of which 100 are project p0's and under an hour old.
// Usage: fill_store STATE_DIRECTORY ROWS
#include "denials/store.h"

namespace bulkhead::denials {
namespace {

Result<> fill(const std::string &directory, int rows) {
    constexpr int matches = 100;
    constexpr size_t batch_size = 10000;
    StoreWriter store = TRY(StoreWriter::open(store_path(directory)));
    const Time end = now();
    std::vector<Denial> batch;
    for (int left = rows - 1; left >= 0; left--) {
        const Time time = end - std::chrono::microseconds(std::chrono::days(30)) / rows * left;
        const bool is_recent = time > end - std::chrono::hours(2);
        const int project = is_recent ? 1 + left % 99 : left % 100;
        batch.push_back({.time = left < matches ? end : time,
                         .last_time = left < matches ? end : time,
                         .project = fmt::format("p{}", left < matches ? 0 : project),
                         .reason = "undeclared",
                         .operation = "open",
                         .path = fmt::format("/data/shared/{}", left)});
        if (batch.size() == batch_size || left == 0) {
            TRY(store.add(batch));
            batch.clear();
        }
    }
    return {};
}

} // namespace
} // namespace bulkhead::denials

int main(int count, char **words) {
    const auto filled = count == 3 ? bulkhead::denials::fill(words[1], atoi(words[2])) : bulkhead::fail("bad usage");
    return filled ? 0 : fprintf(stderr, "fill_store: %s\n", filled.error().message.c_str());
}
